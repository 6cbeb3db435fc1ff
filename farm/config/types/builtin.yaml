types:
  host:
    title: This computer
    runtime: onnxruntime
    workdir: ""          # the user's cache folder
    regression: ab       # on a shared computer, only an A/B test is sure
    throttling: warn
  linux:
    title: Any Linux board
    runtime: onnxruntime
