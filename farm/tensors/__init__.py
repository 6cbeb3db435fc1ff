"""A user's files to a model's input tensors, and output tensors to summaries and distances."""
