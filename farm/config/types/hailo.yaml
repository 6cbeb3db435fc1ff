types:
  hailo:
    title: A Linux board with a Hailo module
    aliases: [hailo8, hailo8l, hailo10h]
    runtime: hailortcli  # which makes the NPU the default backend
    tools: {hailortcli: hailortcli}
    npu_device: /sys/bus/pci/drivers/hailo*/0*  # the module that the driver has taken
    probes:
      # The speed of the PCIe link can halve a model's throughput.
      driver: >-
        echo $(cat /sys/module/hailo*/version /sys/bus/pci/drivers/hailo*/0*/current_link_speed 2>/dev/null)
