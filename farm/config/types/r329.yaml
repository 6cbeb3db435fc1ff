types:
  r329:
    title: Allwinner R329
    aliases: [allwinner-r329, maixsense, maix-iia]
    runtime: zhouyi
    backend: npu
    chip: r329
    compiled_for: [Z1_0701, Z1_0600]
    workdir: /root/npu-farm  # /tmp would come out of 256 MiB of memory
    tools: {zhouyi: [zhouyi, /root/maix_sense/zhouyi, /root/zhouyi]}
    npu_device: /dev/aipu
    probes:
      driver: >-
        cat /sys/module/aipu/version 2>/dev/null || dmesg | sed -n 's/.*KMD version: //p' | tail -n 1
    limits: {cache_size: 256MB}
