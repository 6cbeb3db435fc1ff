# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once an SH506 is enabled in devices/. The demo, its libraries and the models are yours to supply.
benchmarks:
  sh506_mobilenet_v1:
    inputs: [images/cat.png]
    preprocess: {size: 224}
    files: [../paddle/demo, ../paddle/lib]
    expect: {in_top5: 285}   # Egyptian cat
    targets:                 # .nb files suit a light demo; give a full-API one the model's folder
      - {board: sh506, backend: npu, model: ../models/mobilenet_v1_eeasytech.nb}
      - {board: sh506, backend: cpu, model: ../models/mobilenet_v1_arm.nb}
