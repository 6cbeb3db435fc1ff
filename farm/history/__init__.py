"""The stored runs, and the statistics on them."""
