# yaml-language-server: $schema=../schemas/inventory.schema.json
# An NXP i.MX 95. Put in its address, then delete `enabled: false`.
boards:
  imx95-1:
    type: imx95
    ssh: root@imx95-1.lab.example
    enabled: false
