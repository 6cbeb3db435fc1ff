"""Verified copies to and from a board."""
