# The figures are scripted, not a board's.
benchmarks:
  net:
    task: detect
    model: model.txt
    inputs: [photo.png]
    sweep: {threads: [1, 2]}
    command: "cat {model}; : {input}"
    parse:
      mean: 'took (\S+) ms'
      npu: npu
      box: '(?P<label>\w+) (?P<score>\S+) at (?P<x0>\d+) (?P<y0>\d+) (?P<x1>\d+) (?P<y1>\d+)'
      metrics:
        peak_memory: 'used (\d+) MiB'
        frames: {pattern: '(\d+) fps', unit: fps, better: higher}
    expect:
      objects: [{label: cat, box: [2, 2, 12, 12]}]
      metrics: {frames: {min: 20}}
    targets: [b]
