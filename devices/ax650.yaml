# yaml-language-server: $schema=../schemas/inventory.schema.json
# An AXera AX650. Put in its address, then delete `enabled: false`.
boards:
  ax-1:
    type: ax650
    ssh: root@ax-1.lab.example
    enabled: false
