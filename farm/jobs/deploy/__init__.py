"""`farm deploy`: ship the bytes that passed."""
