"""A shell over adb."""
