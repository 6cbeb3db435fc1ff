# yaml-language-server: $schema=../schemas/inventory.schema.json
# An NXP i.MX 93. Put in its address, then delete `enabled: false`.
boards:
  imx93-1:
    type: imx93
    ssh: root@imx93-1.lab.example
    enabled: false
