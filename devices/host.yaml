# yaml-language-server: $schema=../schemas/inventory.schema.json
# This computer as a board, so that the workspace runs before any hardware is plugged in.
boards:
  here: {type: host}
