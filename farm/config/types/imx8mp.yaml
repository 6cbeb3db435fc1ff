types:
  imx8mp:
    title: NXP i.MX 8M Plus
    aliases: [imx8mplus, nxp-imx8mp, nxp-imx8mplus, imx8mp-evk]
    runtime: benchmark_model
    backend: npu
    chip: imx8mp
    compiled_for: []  # its delegate compiles a plain model on the board
    tools:
      benchmark_model: [/usr/bin/tensorflow-lite-*/examples/benchmark_model, benchmark_model]
      label_image: [/usr/bin/tensorflow-lite-*/examples/label_image, label_image]
    npu_device: /dev/galcore
    sensors: {temperature: /sys/class/thermal/thermal_zone0/temp}
    probes: {driver: head -n 1 /sys/kernel/debug/gc/version}
    limits: {cache_size: 512MB}
