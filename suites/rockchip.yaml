# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once a Rockchip board is enabled in devices/. The model is yours to supply.
benchmarks:
  rockchip_resnet18:
    inputs: [images/cat.png]
    expect: {in_top5: 285}      # Egyptian cat
    preprocess: {resize: 256, mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
    targets:
      - board: rockchip         # a tag: the model is compiled for each chip
        build:
          toolchain: rknn
          source: ../models/resnet18.onnx
          calibration: images   # without it the model is fp16
          # tool: ~/rknn/bin/python   # a Python that has rknn-toolkit2, if python3 does not
