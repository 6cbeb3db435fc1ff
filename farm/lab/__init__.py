"""A board in use: its lease, conditions, power and health."""
