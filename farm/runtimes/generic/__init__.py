"""Runtimes that work on any board with a shell."""
