# As the manual of release 0.2 gave them. Users have these in their suites.
benchmarks:
  hailo:
    targets:
      - board: linux
        runtime: command
        backend: npu
        model: resnet50.hef
        command: hailortcli benchmark {model}
        parse:
          mean: 'Latency \(hw\) += ([\d.]+) ms'
          npu: 'FPS +\(hw_only\) +='
          metrics:
            throughput: '\(streaming\) += ([\d.]+)'
            power: '\(average\) += ([\d.]+) W'    # leave out for a module that cannot measure it
  jetson:
    timeout: 20m
    targets:
      - board: linux
        runtime: command
        backend: npu
        model: resnet50.onnx
        command: >-
          /usr/src/tensorrt/bin/trtexec --onnx={model} --int8 --useDLACore=0 --allowGPUFallback
          --warmUp=200 --duration=0 --iterations={repeat}
        parse:
          min: '\] Latency: min = ([\d.]+) ms'
          max: '\] Latency: .*max = ([\d.]+) ms'
          mean: '\] Latency: .*mean = ([\d.]+) ms'
          npu: '\[DlaLayer\]'
          gpu: '\[GpuLayer\]|^&&&& PASSED(?!.*--useDLACore)'
          metrics:
            throughput: 'Throughput: ([\d.]+) qps'
