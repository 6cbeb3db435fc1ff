# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once an R329 is enabled in devices/. The model is yours to supply.
benchmarks:
  r329_mobilenet_v2:
    inputs: [images/cat.png]
    preprocess: {size: 224}
    expect: {in_top5: 285}      # Egyptian cat
    targets:
      - board: r329
        model: ../models/aipu.bin
        output: {dtype: int8}   # uint8 if the model ends in a softmax
        label_offset: 1         # 0 if it has 1000 outputs, not 1001
