"""A shell over a serial console."""
