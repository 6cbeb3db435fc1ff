# yaml-language-server: $schema=../schemas/inventory.schema.json
# NVIDIA Jetsons. Put in the address, then delete `enabled: false`.
boards:
  jetson-1:
    type: jetson
    ssh: nvidia@jetson-1.lab.example
    # meter: {rails: /sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label}   # the module's own INA3221
    enabled: false
