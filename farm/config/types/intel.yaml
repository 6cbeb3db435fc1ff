types:
  intel:
    title: An Intel computer with OpenVINO
    aliases: [intel-npu, core-ultra]
    runtime: openvino
    backend: npu
    npu_device: /dev/accel/accel*
    probes: {driver: cat /sys/module/intel_vpu/version}
