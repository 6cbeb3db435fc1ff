"""Tools that are described as data: each YAML file here is a command, or the patterns for a log."""
