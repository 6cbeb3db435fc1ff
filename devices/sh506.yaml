# yaml-language-server: $schema=../schemas/inventory.schema.json
# An EEASYTECH SH506. Put in the serial number that `adb devices` prints, then delete `enabled: false`.
boards:
  sh-1:
    type: sh506
    adb: 0123456701
    enabled: false
