types:
  csk6:
    title: ListenAI CSK6
    aliases: [csk6002, csk6011a, csk6012, listenai-csk6]
    runtime: console
    backend: npu
    chip: csk6
    compiled_for: [venus]
    shell: false
    tools: {cskburn: cskburn}  # on the host
    limits: {model_size: 8MB, memories: {shared_memory: 640KB, psram: 8MB}}
