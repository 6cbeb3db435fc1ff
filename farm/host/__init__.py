"""This computer: its processes, its files and its user."""
