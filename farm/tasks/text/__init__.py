"""Text recognition: a line of text, read from a photo by a CTC model."""
