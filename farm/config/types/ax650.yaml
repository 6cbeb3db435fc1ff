types:
  ax650:
    title: AXera AX650
    aliases: [ax650n, ax650a, axera-ax650, m4n-dock]
    runtime: ax_run_model
    backend: npu
    chip: ax650
    tools:
      ax_run_model: [ax_run_model, /opt/bin/ax_run_model]
      ax_sample: [sample_npu_classification, /opt/bin/sample_npu_classification, ax_classification, /opt/bin/ax_classification]
    npu_device: /dev/npu
    probes: {driver: "sed -n 's/^Ax_Version *//p' /proc/ax_proc/version"}
    limits: {cache_size: 1GB}
