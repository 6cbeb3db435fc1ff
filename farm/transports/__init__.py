"""Run a command on a board and move bytes to and from it. Nothing here knows about models."""
