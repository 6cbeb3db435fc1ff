types:
  sh506:
    title: EEASYTECH SH506
    aliases: [eeasytech-sh506]
    runtime: paddle_demo
    backend: npu
    chip: sh506
    compiled_for: []
    workdir: /var/tmp/npu-farm  # beside /var/tmp/test, which the vendor's scripts wipe
    limits: {cache_size: 256MB}
