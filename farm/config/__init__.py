"""Inventory and suite files, read into validated values that remember their file and line."""
