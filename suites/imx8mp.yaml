# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once an i.MX 8M Plus is enabled in devices/. The model is yours to supply.
benchmarks:
  imx8mp_mobilenet_v1:
    inputs: [images/cat.png]
    preprocess: {resize: 256}   # size and type come from the model
    label_offset: 1             # its output 0 is a background class
    expect: {in_top5: 285}      # Egyptian cat
    targets:
      - board: imx8mp
        model: ../models/mobilenet_v1_1.0_224_quant.tflite
        backend: [cpu, npu]
        expect: {placement: npu}
