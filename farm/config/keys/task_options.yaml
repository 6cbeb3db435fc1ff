SegmentOptions:
  decoder: "`logits`, `class_map`, `mask` or `yolo`. By default the outputs decide"
  layout: "`nchw` or `nhwc`, for a map whose sides do not show it"
  threshold: The probability over which a one-channel mask marks its object
  mask_values: The class, or `ignore`, of each grey or colour in a folder of masks
PoseOptions:
  decoder: "`movenet`, `heatmaps` or `yolo`. By default the outputs decide"
  layout: "`nchw` or `nhwc`, for heatmaps whose sides do not show it"
  points: How many a person has. YOLO needs it for split maps of other than 17, and for points with no score
  sigmas: How far each point may stray, for OKS. By default COCO's for 17 points, and else 1 over their number, as in Ultralytics
TextOptions:
  blank: "`first` or `last`: which class is the blank"
ExpectedText:
  text: The text that must be read, or a map of texts by input name
EmbedOptions:
  pooling: "`mean`, `first` or `last`: how a vector for each token becomes one. Required where the model has no attention mask"
