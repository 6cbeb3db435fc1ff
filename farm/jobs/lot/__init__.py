"""The acceptance tests of one delivery."""
