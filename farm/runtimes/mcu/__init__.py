"""Firmware on microcontrollers."""
