# yaml-language-server: $schema=../schemas/inventory.schema.json
# An Allwinner R329. Keep one of the two links, put in its address, then delete `enabled: false`.
boards:
  r329-1:
    type: r329
    ssh: {host: r329-1.lab.example, user: root, legacy: true}   # Tina's dropbear needs `legacy`
    # serial: /dev/serial/by-id/usb-r329-1                      # alone, it runs the commands too
    enabled: false
