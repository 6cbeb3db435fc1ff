# yaml-language-server: $schema=../schemas/inventory.schema.json
# A ListenAI CSK6. Put in its serial port, then delete `enabled: false`.
boards:
  csk-1:
    type: csk6
    serial: /dev/serial/by-id/usb-csk-1
    # tools: {cskburn: /opt/bin/cskburn}   # if it is not on PATH
    enabled: false
