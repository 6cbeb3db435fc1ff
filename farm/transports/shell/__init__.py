"""One shell protocol, whatever carries it."""
