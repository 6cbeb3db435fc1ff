# yaml-language-server: $schema=../schemas/inventory.schema.json
# Boards with a Hailo module. Put in the address, then delete `enabled: false`.
boards:
  hailo-1:
    type: hailo
    ssh: pi@hailo-1.lab.example
    enabled: false
