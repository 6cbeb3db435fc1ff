"""Model files, read by their content: one module a format. `inspect` is the way in."""
