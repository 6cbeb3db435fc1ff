"""The acceptance test of one unit."""
