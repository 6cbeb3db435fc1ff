# yaml-language-server: $schema=../schemas/inventory.schema.json
# Rockchip boards. Any of them takes ssh or adb. Put in the address, then delete `enabled: false`.
boards:
  rk3588-1:
    type: rk3588
    ssh: root@rk3588-1.lab.example
    # tools: {rknn_benchmark: /opt/rknn/rknn_benchmark}   # if it is not on PATH
    tags: [rockchip]
    enabled: false
  rk3576-1:
    type: rk3576
    ssh: root@rk3576-1.lab.example
    tags: [rockchip]
    enabled: false
  rk3568-1:
    type: rk3568
    ssh: root@rk3568-1.lab.example
    tags: [rockchip]
    enabled: false
  rk3566-1:
    type: rk3566
    adb: 0123456702   # as `adb devices` prints it
    tags: [rockchip]
    enabled: false
