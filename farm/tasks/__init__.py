"""What a model is for: its feeds, the meaning of its outputs, and the checks on them."""
