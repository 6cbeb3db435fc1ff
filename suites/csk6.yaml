# yaml-language-server: $schema=../schemas/suite.schema.json
# Runs once a CSK6 is enabled in devices/. The firmware and the model are yours to supply.
benchmarks:
  csk6_resnet18:
    expect: {top1: 0}   # the class of the image that is built into the firmware
    targets:
      - board: csk6
        model: ../models/model.bin
        options:
          firmware: ../firmware/zephyr.bin
          model_address: 0x500000   # wherever your firmware reads the model
        # parse: {sample: 'forward took ([\d.]+) ms'}   # if it prints a time
