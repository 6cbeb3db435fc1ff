x-rockchip: &rockchip
  runtime: rknn_benchmark
  backend: npu
  tools: {rknn_benchmark: [rknn_benchmark, "*/rknn_benchmark"]}  # the second is in a pushed folder
  # The device that the driver has taken. Its node is one of several /dev/dri/renderD*, or /dev/rknpu.
  npu_device: /sys/bus/platform/drivers/RKNPU/*.npu
  sensors:
    npu_clock: /sys/class/devfreq/*.npu/cur_freq
    npu_load: /sys/kernel/debug/rknpu/load
  probes:
    driver: >-
      cat /sys/kernel/debug/rknpu/version /proc/rknpu/version /sys/module/rknpu/version 2>/dev/null
      | sed -n '1s/^[^0-9]*//p'
  limits: {cache_size: 512MB}

types:
  rk3588:
    <<: *rockchip
    title: Rockchip RK3588
    aliases: [rk3588s, rockchip-rk3588]
    chip: rk3588
    compiled_for: [rk3588]
  rk3576:
    <<: *rockchip
    title: Rockchip RK3576
    aliases: [rockchip-rk3576]
    chip: rk3576
    compiled_for: [rk3576]
  rk3568:
    <<: *rockchip
    title: Rockchip RK3568
    aliases: [rockchip-rk3568]
    chip: rk3568
    compiled_for: [rk3568, rk3566]  # the two have the same NPU
  rk3566:
    <<: *rockchip
    title: Rockchip RK3566
    aliases: [rockchip-rk3566]
    chip: rk3566
    compiled_for: [rk3566, rk3568]
