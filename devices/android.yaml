# yaml-language-server: $schema=../schemas/inventory.schema.json
# Android phones and boards. Put in the address, then delete `enabled: false`.
boards:
  android-1:
    type: android
    adb: 0123456703   # as `adb devices` prints it
    enabled: false
