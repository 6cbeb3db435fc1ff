"""Prepares the demo's workspace in the user's cache: ResNet-18 if it can be had, else the tiny model."""

import importlib.util
import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from ruamel.yaml import YAML

from farm.demo.starter import STARTER
from farm.errors import UsageError

WEIGHTS = ("timm/resnet18.a1_in1k", "model.safetensors", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
LABELS = ("microsoft/resnet-50", "config.json", "34c2154c194f829b11125337b98c8f5f9965ff19")
EGYPTIAN_CAT = 285

_LIBRARIES = ("onnxruntime", "onnx", "safetensors", "huggingface_hub")
_HUB_TIMEOUT = 30
_PHOTO = STARTER / "suites" / "images" / "cat.png"
# Raise this when the models or the suite are made differently, so that an old cache is not used.
_RECIPE = 1


def prepare_demo(say: Callable[[str], None]) -> tuple[Path, str]:
    """The workspace, and the title for its report."""
    if missing := [name for name in _LIBRARIES if not importlib.util.find_spec(name)]:
        raise UsageError(
            f"the demo needs {', '.join(missing)}; install the demo extra, as in `pip install '.[demo]'`"
        )
    cache = platformdirs.user_cache_path("npu-farm") / f"demo-{_RECIPE}"
    folder = cache / "resnet18"
    if not folder.exists():
        say(f"Fetching {WEIGHTS[0]} (47 MB) from Hugging Face. It is kept for next time.")
        try:
            weights, labels = _download(WEIGHTS), _download(LABELS)
        except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
            say(f"No network, or the model hub did not answer ({type(error).__name__}).")
            say("Running a tiny generated model instead, which names a photo's average colour.")
            tiny = _made_once(cache / "tiny", _write_tiny)
            return tiny, "Demo: a tiny generated model on this computer's CPU"
        say("Building the ONNX graph, and quantising it to int8.")
        _made_once(folder, lambda suites: _write_resnet(suites, weights, labels))
    return folder, "Demo: ResNet-18 on this computer's CPU"


def _download(file: tuple[str, str, str]) -> Path:
    import huggingface_hub as hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    repository, name, revision = file
    if isinstance(cached := hub.try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    # With no network this fails at once, where the download would retry for half a minute.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=revision), timeout=_HUB_TIMEOUT)
    return Path(hub.hf_hub_download(repository, name, revision=revision))


def _made_once(folder: Path, write_models: Callable[[Path], dict[str, Any]]) -> Path:
    """Made aside and then renamed, so that an interrupted demo leaves no half-made workspace."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            draft = Path(temporary, "workspace")
            for name in ("devices", "suites"):
                (draft / name).mkdir(parents=True)
            shutil.copyfile(_PHOTO, draft / "suites" / _PHOTO.name)
            YAML().dump({"boards": {"host": {"type": "host"}}}, draft / "devices" / "host.yaml")
            YAML().dump({"benchmarks": write_models(draft / "suites")}, draft / "suites" / "demo.yaml")
            if not folder.exists():
                draft.rename(folder)
    return folder


def _write_resnet(suites: Path, weights: Path, config: Path) -> dict[str, Any]:
    import onnx
    from safetensors.numpy import load_file

    from farm.demo import resnet

    onnx.save(resnet.float_model(load_file(weights)), suites / "resnet18-fp32.onnx")
    resnet.quantise(suites / "resnet18-fp32.onnx", suites / "resnet18-int8.onnx", _PHOTO)
    names = json.loads(config.read_bytes())["id2label"]
    (suites / "imagenet.txt").write_text("".join(f"{names[str(n)]}\n" for n in range(len(names))), "utf-8")
    targets = [{"board": "host", "name": name, "model": f"resnet18-{name}.onnx"} for name in ("fp32", "int8")]
    benchmark: dict[str, Any] = {
        "inputs": _PHOTO.name,
        "labels": "imagenet.txt",
        "preprocess": resnet.PREPROCESS,
    }
    benchmark |= {"softmax": True, "repeat": 30, "expect": {"top1": EGYPTIAN_CAT}, "targets": targets}
    return {"resnet18": benchmark}


def _write_tiny(suites: Path) -> dict[str, Any]:
    for name in ("colour.onnx", "colours.txt"):
        shutil.copyfile(STARTER / "suites" / "models" / name, suites / name)
    benchmark = {"inputs": _PHOTO.name, "labels": "colours.txt", "preprocess": {"std": 255}, "repeat": 30}
    return {
        "colour": benchmark
        | {"expect": {"top1": "brown"}, "targets": [{"board": "host", "model": "colour.onnx"}]}
    }
