types:
  jetson:
    title: NVIDIA Jetson
    aliases: [nvidia-jetson, jetson-orin, jetson-xavier]
    runtime: trtexec  # which makes the GPU the default backend
    workdir: /var/tmp/npu-farm  # /tmp is emptied at boot, and an engine takes minutes to build
    tools: {trtexec: [/usr/src/tensorrt/bin/trtexec, trtexec]}
    probes:
      driver: >-
        sed -n 's/^# R\([0-9]*\) .*REVISION: \([0-9.]*\).*/L4T \1.\2/p' /etc/nv_tegra_release
    limits: {cache_size: 4GB}
