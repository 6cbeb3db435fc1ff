types:
  host:
    title: This computer
    runtime: onnxruntime
    workdir: ""          # the user's cache folder
    regression: warn     # a shared computer is too noisy for a gate
    throttling: warn
  linux:
    title: Any Linux or Android board
    aliases: [android]
    runtime: onnxruntime
