# The log of NVIDIA's trtexec. `Latency` covers the transfers to and from the device, and the work on it.
parse:
  min: '(?:^|\] )Latency: min = ([\d.]+) ms'
  max: '(?:^|\] )Latency: .*max = ([\d.]+) ms'
  mean: '(?:^|\] )Latency: .*mean = ([\d.]+) ms'
  median: '(?:^|\] )Latency: .*median = ([\d.]+) ms'
  p90: '(?:^|\] )Latency: .*percentile\(90%\) = ([\d.]+) ms'
  p99: '(?:^|\] )Latency: .*percentile\(99%\) = ([\d.]+) ms'
  # The heading for the DLA's layers is printed even when it has none.
  npu: '\[DlaLayer\]'
  gpu: '\[GpuLayer\]|^&&&& PASSED.* # (?!.*--useDLACore)'
  # A crash prints no FAILED.
  error: '^&&&& FAILED|\[E\] \w+ set ?up failed|^&&&& RUNNING(?![\s\S]*&&&& PASSED)'
  metrics:
    throughput: 'Throughput: ([\d.]+) qps'
count: 'Timing trace has (\d+) queries'
versions:
  tool: '\[I\] TensorRT version: ([\d.]+)\s'
  power mode: '^NV Power Mode: (.+)'
facts:
  p95 ms: '(?:^|\] )Latency: .*percentile\(95%\) = ([\d.]+) ms'
  batch: '^&&&& .* --batch=(\d+)'
  # The work on the device alone, without the transfers.
  compute min ms: 'GPU Compute Time: min = ([\d.]+) ms'
  compute max ms: 'GPU Compute Time: .*max = ([\d.]+) ms'
  compute mean ms: 'GPU Compute Time: .*mean = ([\d.]+) ms'
  compute median ms: 'GPU Compute Time: .*median = ([\d.]+) ms'
