"""For each task, a real ONNX model that reads flat colours, and a labelled set painted in them."""

import json
from itertools import product

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image, ImageDraw

from tests.support import write

BLACK, GREY = (0, 0, 0), (128, 128, 128)
CLASSES = {"background": BLACK, "person": (255, 0, 0), "car": (0, 255, 0), "dog": (0, 0, 255)}
LETTERS = dict(zip("AB123 ", [one for one in product((0, 255), repeat=3) if len(set(one)) > 1], strict=True))
POINTS = [one for one in product((0, 128, 255), repeat=3) if one != BLACK][:17]
CENTRED = {"mean": 127.5, "std": 127.5}
SIDE = 64


def save_model(path, colours, size, nodes, shape, metadata=None, more=(), **constants):
    """Each pixel's logits `near` say which colour it is nearest to. `nodes` lead to `y`, and to `more`."""
    centres = np.float32(colours) / 127.5 - 1
    constants |= {"weights": 20 * centres[..., None, None], "biases": -10 * np.square(centres).sum(1)}
    nodes = [("Conv", ["x", "weights", "biases"], "near", {}), *nodes]
    graph = helper.make_graph(
        [helper.make_node(op, ins, [out], **attributes) for op, ins, out, attributes in nodes],
        "painted",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, *size])],
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, one)
            for name, one in [("y", shape), *more]
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    helper.set_model_props(model, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def saved(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path)
    return path


def coco(path, images, annotations, categories):
    listed = [{"id": id_, "name": name} for id_, name in categories.items()]
    return write(path, json.dumps({"images": images, "annotations": annotations, "categories": listed}))


def scene(number, scale=1):
    """A class map of 64 by 48 cells: a person, and a car or a dog."""
    classes, top = np.zeros((48, SIDE), np.uint8), 2 + number % 12
    classes[top : top + 24, 4 + number % 7 : 26] = 1
    classes[26:44, 34 : 50 + number % 11] = 2 + number % 2
    return classes.repeat(scale, 0).repeat(scale, 1)


def segment(folder, count=4, scale=1):
    colours = np.uint8(list(CLASSES.values()))
    for number in range(count):
        saved(colours[scene(number, scale)], folder / f"photos/{number}.png")
        saved(scene(number, scale), folder / f"masks/{number}.png")
    nodes = [("Identity", ["near"], "y", {})]
    return {
        "task": "segment",
        "model": save_model(folder / "deeplab.onnx", colours, (48, SIDE), nodes, [1, 4, 48, SIDE]),
        "labels": write(folder / "voc21.txt", "\n".join(CLASSES)),
        "inputs": [saved(colours[scene(0, scale)], folder / "street.png")],
        "preprocess": CENTRED,
        "expect": {"accuracy": {"dataset": folder / "masks", "images": folder / "photos"}},
    }


def masks(folder, count=4, scale=1, clutter=0):
    """A YOLO whose best box is the person. `clutter` adds faint boxes, and as many cars that are missed."""
    benchmark, images, objects = segment(folder, count, scale), [], []
    for number in range(count):
        images.append(
            {"id": number, "file_name": f"{number}.png", "width": SIDE * scale, "height": 48 * scale}
        )
        rows, columns = np.nonzero(scene(number) == 1)
        x0, y0, x1, y1 = (int(side) * scale for side in (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
        corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        outline = np.linspace(corners, np.roll(corners, -1, 0), 8, axis=1).round(2).ravel().tolist()
        person = {"image_id": number, "bbox": [x0, y0, x1 - x0, y1 - y0], "segmentation": [outline]}
        objects += [person | {"category_id": 1}] + [person | {"category_id": 2}] * clutter
    table = np.zeros((64, 4 + 3 + 4), np.float32)  # a box, the classes, and a weight for each colour
    table[:, :4] = np.random.default_rng(0).uniform(8, 40, (64, 4))
    table[:, 7:9], table[0, :5], table[1:, 5] = (-1, 1), (32, 24, 64, 48, 0.9), 0.01 * bool(clutter)
    nodes = [("Identity", ["near"], "y", {}), ("Identity", ["table"], "boxes", {})]
    shapes = {"shape": [1, 4, 48, SIDE], "more": [("boxes", [1, 11, 64])], "table": table.T[None]}
    labelled = coco(folder / "instances.json", images, objects, {1: "person", 2: "car"})
    return benchmark | {
        "model": save_model(folder / "yolo.onnx", list(CLASSES.values()), (48, SIDE), nodes, **shapes),
        "expect": {"accuracy": {"dataset": labelled, "images": folder / "photos"}},
    }


def body(number):
    """17 points, no two within 4 pixels."""
    places = np.random.default_rng(number).permutation(list(product(range(8, 60, 6), range(6, 44, 6))))
    return places[:17]


def pose(folder, count=4):
    images, people = [], []
    for number in range(count):
        pixels, points = np.zeros((48, SIDE, 3), np.uint8), body(number)
        pixels[points[:, 1], points[:, 0]] = POINTS
        saved(pixels, folder / f"photos/{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": SIDE, "height": 48})
        keypoints = np.c_[points, np.full(17, 2)].ravel().tolist()
        people.append({"image_id": number, "category_id": 1, "bbox": [8, 6, 48, 36], "keypoints": keypoints})
    nodes = [("Softmax", ["near"], "all", {"axis": 1}), ("Gather", ["all", "points"], "y", {"axis": 1})]
    model = save_model(
        folder / "posenet.onnx",
        [*POINTS, BLACK],
        (SIDE, SIDE),
        nodes,
        [1, 17, SIDE, SIDE],
        points=np.arange(17),
    )
    labelled = coco(folder / "keypoints.json", images, people, {1: "person"})
    return {
        "task": "pose",
        "model": model,
        "inputs": [saved(Image.open(folder / "photos/0.png"), folder / "runner.png")],
        "preprocess": CENTRED | {"letterbox": 0},
        "expect": {"accuracy": {"dataset": labelled, "images": folder / "photos"}},
    }


def line_of(text):
    """Each letter is a bar two steps wide, with a step of grey after it."""
    image = Image.new("RGB", (24 * len(text), 32), GREY)
    for at, letter in enumerate(text):
        ImageDraw.Draw(image).rectangle((24 * at, 0, 24 * at + 15, 31), LETTERS[letter])
    return image


def text(folder, count=4, metadata=None):
    lines = ["AAB 11", "B2 3", "1233A", "3 B 1"]
    for number in range(count):
        saved(line_of(f"{lines[number % 4]}{'AB'[number % 2]}"), folder / f"lines/{number}.png")
    listed = "".join(
        f"lines/{number}.png\t{lines[number % 4]}{'AB'[number % 2]}\n" for number in range(count)
    )
    nodes = [
        ("AveragePool", ["near"], "steps", {"kernel_shape": [32, 8], "strides": [32, 8]}),
        ("Squeeze", ["steps", "height"], "flat", {}),
        ("Transpose", ["flat"], "y", {"perm": [0, 2, 1]}),
    ]
    colours = [colour[::-1] for colour in (GREY, *LETTERS.values())]
    model = save_model(
        folder / "ppocr_rec.onnx", colours, (32, None), nodes, [1, None, 7], metadata, height=[2]
    )
    return {
        "task": "text",
        "model": model,
        "labels": write(folder / "en_dict.txt", "\n".join("AB123") + "\n"),
        "inputs": [saved(line_of("AB 123"), folder / "plate.png")],
        "preprocess": CENTRED | {"size": [32, 320], "order": "bgr"},
        "expect": {"accuracy": {"dataset": write(folder / "labels.txt", listed)}},
    }


def embed(folder, count=6):
    """A group is a colour, and each of its photos is a little off it."""
    random, colours = np.random.default_rng(0), list(CLASSES.values())[1:]
    for number in range(count):
        colour = np.clip(colours[number % 3] + random.normal(0, 12, 3), 0, 255)
        saved(np.full((16, 16, 3), colour, np.uint8), folder / f"faces/{number}.png")
    listed = "".join(f"faces/{number}.png group{number % 3}\n" for number in range(count))
    nodes = [("Softmax", ["near"], "all", {"axis": 1}), ("GlobalAveragePool", ["all"], "y", {})]
    return {
        "task": "embed",
        "model": save_model(folder / "facenet.onnx", POINTS, (16, 16), nodes, [1, 17, 1, 1]),
        "inputs": [folder / "faces/0.png"],
        "preprocess": CENTRED,
        "expect": {"accuracy": {"dataset": write(folder / "groups.txt", listed)}},
    }


def sentences(folder):
    """A model that looks up a vector for each token. Its padding would put every sentence in one place."""
    table = np.float32([[9, 9, 9], *np.eye(3)])
    ends = [
        helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask")
    ]
    tokens = helper.make_tensor_value_info("tokens", onnx.TensorProto.FLOAT, ["batch", "length", 3])
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])]
    graph = helper.make_graph(nodes, "lookup", ends, [tokens], [numpy_helper.from_array(table, "table")])
    write(folder / "groups.txt", "".join(f"{number}.npz {number % 3}\n" for number in range(6)))
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7),
        folder / "minilm.onnx",
    )
    for number in range(6):
        ids = np.array([[number % 3 + 1] * (1 + number // 3 * 6) + [0] * (7 - number // 3 * 6)])
        np.savez(folder / f"{number}.npz", input_ids=ids, attention_mask=np.sign(ids))


# Each kind of answer's benchmark, and its first metric.
PAINTED = {
    "segment": (segment, "miou"),
    "masks": (masks, "mask_map"),
    "pose": (pose, "keypoint_map"),
    "text": (text, "cer"),
    "embed": (embed, "recall_at_1"),
}
