# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once an i.MX 93 or 95 is enabled in devices/. The models are yours to supply.
benchmarks:
  imx9_mobilenet_v1:
    inputs: [images/cat.png]
    preprocess: {resize: 256}   # size and type come from the model
    label_offset: 1             # its output 0 is a background class
    expect: {in_top5: 285}      # Egyptian cat
    targets:
      - board: imx93
        build: {toolchain: vela, source: ../models/mobilenet_v1_1.0_224_quant.tflite}
        backend: [cpu, npu]
      - board: imx95
        model: ../models/mobilenet_v1_1.0_224_quant_neutron.tflite   # from neutron-converter
