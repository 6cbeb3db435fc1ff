types:
  android:
    title: An Android phone or board
    runtime: benchmark_model
    delegate: nnapi
    workdir: /data/local/tmp/npu-farm  # the one place from which the shell's user may start programs
    tools:
      benchmark_model: [benchmark_model, android_*_benchmark_model, /data/local/tmp/benchmark_model]
    sensors: {dumpsys: true}
    probes:
      unit_id: getprop ro.serialno
      driver: getprop ro.vendor.build.fingerprint  # the GPU's and the NPU's drivers come with the vendor's image
    limits: {cache_size: 1GB}
