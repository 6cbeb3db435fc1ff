"""Object detection: outputs to boxes, and boxes against expectations, a reference and a labelled set."""
