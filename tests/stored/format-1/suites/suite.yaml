# The figures are scripted, not a board's.
acceptance: {versions: {driver: "1.*"}}
benchmarks:
  net:
    model: model.txt
    threads: 2
    command: cat {model} | grep {backend}
    parse: {mean: 'took (\S+) ms', topk: 'class (?P<index>\d+) (?P<score>\S+)', npu: npu}
    expect: {top1: 3, max_ms: {npu: 9}, min_speedup: 2}
    targets: [{board: nightly, backend: [cpu, npu]}]
