"""The pull-request gate."""
