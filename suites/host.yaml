# yaml-language-server: $schema=../schemas/suite.schema.json
# A tiny generated model that names a photo's average colour. It needs ONNX Runtime, from the `demo` extra.
benchmarks:
  colour:
    inputs: [images/cat.png]
    labels: models/colours.txt
    preprocess: {size: 64, order: rgb, layout: nchw, dtype: float32, std: 255}
    warmup: 3
    repeat: 20
    expect: {top1: brown, max_ms: 50}
    targets:
      - {board: host, model: models/colour.onnx}
