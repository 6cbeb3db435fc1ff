# yaml-language-server: $schema=../schemas/suite.schema.json
# A tiny generated detector that finds coloured blocks. It needs ONNX Runtime, from the `demo` extra.
# For a real YOLOv8 or YOLO11, change the photo, the labels, the objects and the model.
benchmarks:
  blocks:
    task: detect
    inputs: [images/blocks.png]
    labels: models/blocks.txt
    preprocess: {std: 255, letterbox: 114}
    detect: {decoder: yolov8, score: 0.25, iou: 0.45}
    expect:
      objects:
        - {label: red block, box: [30, 110, 130, 180]}   # x0, y0, x1, y1 in the photo's pixels
        - {label: green block, count: 1}
      # accuracy: {dataset: coco/instances.json, images: coco/images, min_map: 30%}   # needs the `coco` extra
    targets:
      - {board: host, model: models/blocks.onnx}
