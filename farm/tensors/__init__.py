"""Photo to input tensor, and output tensor to top-k and agreement."""
