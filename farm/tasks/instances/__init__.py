"""What instance masks and poses share: objects that have a box, a score and a shape."""
