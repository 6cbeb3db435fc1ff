"""`farm explain`: the layer at which an answer leaves its reference."""
