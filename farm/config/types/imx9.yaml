x-imx9: &imx9
  runtime: benchmark_model
  backend: npu
  tools:
    benchmark_model: [/usr/bin/tensorflow-lite-*/examples/benchmark_model, benchmark_model]
    label_image: [/usr/bin/tensorflow-lite-*/examples/label_image, label_image]
  limits: {cache_size: 512MB}

# These drivers come with the kernel, whose version is recorded anyway. The NPU's firmware changes apart from it.
types:
  imx93:
    <<: *imx9
    title: NXP i.MX 93
    aliases: [nxp-imx93, imx93-evk]
    chip: imx93
    compiled_for: [Ethos-U]
    delegate: ethosu
    npu_device: /dev/ethosu0
    probes:
      driver: sha256sum /lib/firmware/ethosu_firmware | sed 's/^\(.\{12\}\).*/firmware \1/'
  imx95:
    <<: *imx9
    title: NXP i.MX 95
    aliases: [nxp-imx95, imx95-evk]
    chip: imx95
    compiled_for: [Neutron]
    delegate: neutron
    npu_device: /dev/neutron0
    probes:
      driver: sha256sum /lib/firmware/NeutronFirmware.elf | sed 's/^\(.\{12\}\).*/firmware \1/'
