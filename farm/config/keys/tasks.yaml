TaskSettings:
  task: What the outputs mean, such as `classify`, `detect` or `tensor`. By default it follows from the other keys and the model
  task_options: The task's own settings
  inputs: One entry for each inference. A folder stands for the files in it
  shapes: The shape of each input that has dynamic dimensions, by its name
  preprocess: How a file becomes the model's input
  output: How to read the output that holds the answer
  labels: A file that names the model's classes
  label_offset: A class is the output's index minus this
  softmax: Show a classifier's scores as probabilities
  detect: How a detector's outputs become boxes
AnswerExpectations:
  score: Limits on the highest score, for all inputs or in a map by input name
  accuracy: A labelled set, and limits on its scores
  reference: A model or saved answers that the case must agree with
ExpectedClasses:
  top1: The index or label that must be first. A map gives one for each input's name
  in_top5: Classes that must each be among the first five
ExpectedObjects:
  objects: Objects that must be found, or a map of such lists by input name. An empty list expects no box at all
ExpectedObject:
  label: A name or an index. A bare word means this
  box: x0, y0, x1, y1 in the photo's pixels. By default anywhere. Two expected boxes need two found ones
  count: The least number
  iou: How far a found box must overlap `box`
Bounds:
  min: The least that it may be
  max: The most that it may be
ScoreLimits:
  label: The class whose score is limited. By default the best
NamedFiles:
  name: The input's name in expectations and reports
  files: A file for each of the model's inputs, by the input's name
Function:
  file: A Python file
  name: A function in it
Preprocess:
  size: One number, or height and width
  resize: Scale the short side to this, then crop the centre to `size`. By default the photo is stretched
  letterbox: Keep the whole photo and its aspect ratio, and pad the rest with this grey
  interpolation: "`bilinear`, `bicubic` or `nearest`"
  order: "`rgb`, `bgr` or `gray`. By default `rgb`"
  layout: "`nchw` or `nhwc`. By default `nhwc` for uint8, else `nchw`"
  dtype: "By default `float32`. An integer type is quantised: round(value / `scale`) + `zero_point`"
  mean: Subtracted from the pixels, in 0 to 255 units. One number, or one for each channel in the order given
  std: Divides the pixels after that
  scale: The input's quantisation step
  zero_point: The integer that stands for 0
  sample_rate: The rate in Hz that a WAV must have
  function: "`FILE.py:NAME`, which makes the input from a file"
Letterbox:
  pad: The grey of the padding. AXera's samples pad with 0
  rounding: "Of the scaled size: `nearest`, `down` as in AXera's samples, or `up` as in PaddleOCR"
  fit: "`whole`, or `height` to fill the height and squeeze a photo that is too wide"
  centre: "`false` puts the photo at the top left"
Output:
  tensor: The name or position of the output with the answer. By default the first
  shape: Its shape, if the tool saves bare bytes
  dtype: Its type, if the tool's differs from the model file's
  scale: Its quantisation step
  zero_point: The integer that stands for 0
Detect:
  decoder: "`yolov5`, `yolov8`, `yolox`, `ssd`, `detr`, `rows` or `FILE.py:NAME`"
  score: The least score of a box
  iou: The overlap above which NMS removes the weaker of two boxes
  nms: "`any_class` lets a box remove one of another class, as AXera's samples do"
  max_boxes: For one photo
  classes: How many the model has. Later channels, such as masks, are left out
  outputs: "The names or positions of those to decode. For `ssd`: boxes, classes, scores, count. For `detr`: classes, boxes"
  layout: "`nchw` if the channels come first, as in `[1,84,8400]`; else `nhwc`"
  coordinates: "`pixels` or `fractions` of the input, or `photo` if the model maps them back itself"
  scores: "`logits`, `probabilities`, or `softmax` for DETR with its last class of \"no object\""
  end_to_end: "`true` if the columns start with x0, y0, x1, y1, score and class"
  anchors: "For split YOLOv5 heads, which do not hold them: widths and heights for each head, finest first. By default COCO's, so set them for a model that was trained with others"
Reference:
  model: A float `.onnx` or `.tflite`, run on the host. Needs the `demo` or `litert` extra
  golden: Saved `.npy`, `.npz` or raw tensors instead, in the order of the inputs and then of their outputs. For decoded answers, also a `.json` file with a case's `inputs` from `farm run --json`
  runtime: A vendor's simulator instead. Without `model` it runs the target's
  tool: The path of that runtime's program
  options: That runtime's own settings
  preprocess: The reference's own recipe
  output: How to read the reference's output
  label_offset: The reference's own, if it differs
  detect: The reference's own settings. Of the keys that are worked out from the outputs, it inherits only `classes`
  task_options: The reference's own, over the case's
  exact: "`true` allows no difference at all"
  min_cosine: For raw outputs. `max_error` applies too, since a cosine cannot see a wrong scale
  max_error: The relative L2 error of raw outputs. For boxes, the difference between two matching scores, by default 0.25
  min_match: The share of a decoded answer, such as its boxes, that must match
Accuracy:
  dataset: The set, in a form that the task reads
  images: The folder of its photos, if they are elsewhere
  function: "`FILE.py:NAME`, which scores the set in place of the task"
  min_top1: The least top-1 accuracy
  min_top5: The least top-5 accuracy
  min_map: The least mAP, over IoU 0.5 to 0.95
  min_map50: The least mAP at an IoU of 0.5
  max_drop: How much worse the first metric may be than the reference's, on the same inputs
  limit: Use this many inputs, spread evenly over the set
