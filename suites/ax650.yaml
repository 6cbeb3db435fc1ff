# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once an AX650 is enabled in devices/. The model is in /opt/data/npu/models on the vendor's image.
benchmarks:
  ax650_mobilenet_v2:
    inputs: [images/cat.png]
    preprocess: {resize: 256, order: bgr}   # size and type come from the model
    softmax: true
    expect: {in_top5: 285}                  # Egyptian cat
    targets:
      - {board: ax650, model: ../models/mobilenetv2.axmodel}
