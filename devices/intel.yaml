# yaml-language-server: $schema=../schemas/inventory.schema.json
# Intel computers with an NPU. Put in the address, then delete `enabled: false`.
boards:
  intel-1:
    type: intel
    ssh: lab@intel-1.lab.example
    # tools: {openvino: /opt/openvino/bin/python}   # a Python that has OpenVINO, if python3 does not
    enabled: false
