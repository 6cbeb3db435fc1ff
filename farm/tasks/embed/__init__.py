"""Embeddings: a direction for each input, and whether inputs that belong together lie together."""
