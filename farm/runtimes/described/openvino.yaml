# The log of OpenVINO's benchmark_app. It prints microseconds when the average is under a millisecond.
parse:
  min: ' Min: +([\d.]+) (?P<unit>ms|us)'
  max: ' Max: +([\d.]+) (?P<unit>ms|us)'
  mean: ' Average: +([\d.]+) (?P<unit>ms|us)'
  median: ' Median: +([\d.]+) (?P<unit>ms|us)'
  p90: ' 90 percentile: +([\d.]+) (?P<unit>ms|us)'
  p99: ' 99 percentile: +([\d.]+) (?P<unit>ms|us)'
  npu: 'Execution Devices:.*NPU'
  gpu: 'Execution Devices:.*GPU'
  error: '\[ ERROR \]'
  metrics:
    throughput: 'Throughput: +([\d.]+) FPS'
cpu: 'Execution Devices:.*CPU'
count: 'Count: +(\d+) iterations'
first_inference_ms: 'First inference took ([\d.]+) ms'
load_ms: 'Compile model took ([\d.]+) ms'
versions:
  tool: 'OpenVINO:\n.*Build \.+ ([\d.]+)-'
