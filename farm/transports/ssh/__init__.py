"""A shell over ssh."""
