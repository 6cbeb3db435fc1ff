types:
  ax650:
    title: AXera AX650
    aliases: [ax650n, ax650a, axera-ax650, m4n-dock]
    runtime: ax_run_model
    backend: npu
    chip: ax650
    compiled_for: [AX650, M76H]  # the M76H has the AX650's operators and NPU modes
    tools:
      ax_run_model: [ax_run_model, /opt/bin/ax_run_model]
      ax_sample: [sample_npu_classification, /opt/bin/sample_npu_classification, ax_classification, /opt/bin/ax_classification]
    npu_device: /dev/npu
    sensors: {npu_load: /proc/ax_proc/npu/top}
    probes: {driver: "sed -n 's/^Ax_Version *//p' /proc/ax_proc/version"}
    limits: {cache_size: 1GB}
