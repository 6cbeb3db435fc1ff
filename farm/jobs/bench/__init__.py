"""Models timed with no workspace."""
