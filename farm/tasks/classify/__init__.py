"""Classes: top-k, and accuracy on a labelled set."""
