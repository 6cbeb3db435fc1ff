# yaml-language-server: $schema=../schemas/inventory.schema.json
# An NXP i.MX 8M Plus. Put in its address, then delete `enabled: false`.
boards:
  imx-1:
    type: imx8mp
    ssh: root@imx-1.lab.example
    # serial: /dev/serial/by-id/usb-imx-1   # optional: the console is then recorded during runs
    enabled: false
