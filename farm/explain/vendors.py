"""Compiled models, whose layers only the vendor's own tools can see."""

import io
import shlex
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farm.config.build import Build
from farm.config.case import Case
from farm.explain import rknn_analysis
from farm.explain.graph import CannotLook, load_graph
from farm.explain.tables import explain_table
from farm.formats.info import ModelInfo
from farm.host.process import HostTimeout
from farm.results.explanations import Explanation
from farm.text import exit_text, printable
from farm.toolchains.base import Recipe, Toolchain, run_line, with_prefix
from farm.toolchains.installed import find_installed
from farm.toolchains.registry import find_toolchain
from farm.toolchains.rknn import Rknn

ANALYSED_BY = ("rknn", "pulsar2")  # the toolchains whose analysis is run
_OF_THE_SOURCE = "`farm explain SOURCE --against FLOAT` judges the .tflite that it was compiled from"
_BUILD_IT = "give the target `build:` and run `farm explain CASE`, or give `farm explain` its"
# By the format, or by what a .tflite was compiled for.
_OFFERS = {
    "rknn": f"rknn-toolkit2's accuracy_analysis does: {_BUILD_IT} error_analysis.txt",
    "axmodel": f"Pulsar2's precision_analysis does: {_BUILD_IT} precision_analysis_table.txt",
    "aipu": "Zhouyi's optimiser can dump each layer and its cosine to the float model; see its configuration",
    "paddle": "Paddle Lite prints each operator's output when it is built with --with_precision_profile=ON",
    "thinker": "`tpacker -d True` packs a model that dumps each layer's output in Thinker's simulator",
    "hef": "Hailo's Dataflow Compiler gives each layer's noise, with `hailo analyze-noise`",
    "tensorrt": "NVIDIA's Polygraphy compares each layer of the source model, with `--trt-outputs mark all`",
    "Ethos-U": f"Vela fuses the NPU's layers into one operator; {_OF_THE_SOURCE}",
    "Neutron NPU": f"NXP's converter fuses the NPU's layers into one operator; {_OF_THE_SOURCE}",
    "Edge TPU": f"edgetpu_compiler can stop at a tensor, with --intermediate_tensors; {_OF_THE_SOURCE}",
}


def is_compiled(info: ModelInfo) -> bool:
    return info.format not in ("onnx", "tflite") or (info.format == "tflite" and bool(info.target))


def no_way_inside(info: ModelInfo) -> CannotLook:
    kind = info.target if info.format == "tflite" else info.format
    offer = _OFFERS.get(kind or "", "ask its vendor's tools for a dump of each layer")
    return CannotLook(f"a compiled {kind} model does not show its layers", advice=offer)


@dataclass(frozen=True)
class VendorAnalysis:
    """Builds a case's model once more, on the host, with the compiler's own analysis of each layer."""

    case: Case
    build: Build
    cache: Path  # of the builds
    seconds: float
    cancel: threading.Event | None
    keep_log: Callable[[bytes], None]

    def run(self, inputs: Callable[[], Sequence[bytes]]) -> Explanation:
        """`inputs` gives an .npy file for each of the model's, in NHWC. Pulsar2 uses its calibration data."""
        toolchain = find_toolchain(self.build, self.case)
        tool = find_installed(toolchain, self.cache, self.cancel).tool
        if isinstance(toolchain, Rknn):
            return explain_table(
                self._table(toolchain, _rknn(toolchain, tool, inputs())), node_name=self._node_name()
            )
        recipe = toolchain.recipe(tool)
        flags = " --quant.precision_analysis 1 --quant.precision_analysis_method PerLayer"
        table = "out/quant/debug/precision_analysis_table.txt"
        return explain_table(self._table(toolchain, Recipe(recipe.stage, recipe.command + flags, table)))

    def _table(self, toolchain: Toolchain, recipe: Recipe) -> str:
        """Old releases of Pulsar2 only print it."""
        log = io.BytesIO()
        with tempfile.TemporaryDirectory(prefix="work-", dir=self.cache, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            folder.chmod(self.cache.stat().st_mode)  # a container's user may not be ours
            recipe.stage.write(folder)
            line = with_prefix(self.build.prefix, recipe.command, folder, self.build.folder)
            try:
                status = run_line(line, self.build, folder, log, self.seconds, self.cancel)
            except HostTimeout:
                late = f"the analysis of {toolchain.name} was still running after {self.seconds:.0f} s"
                raise CannotLook(late, advice="`farm explain CASE` allows it build.timeout") from None
            finally:
                self.keep_log(log.getvalue())
            if (table := folder / recipe.output).is_file():
                return table.read_text(encoding="utf-8", errors="replace")
        said = printable(log.getvalue().decode(errors="replace"))
        if "Precision Table" in said:
            return said
        why = toolchain.read(said).failure or said.strip().rpartition("\n")[2]
        raise CannotLook(
            f"the analysis of {toolchain.name} {exit_text(status)}, and wrote no table: {why[:300]}"
        )

    def _node_name(self) -> Callable[[str], str]:
        """The toolkit names a row after its tensor, and may add an ending of its own."""
        writers = {}
        with suppress(CannotLook):
            writers = load_graph(self.build.source).writers if self.build.source else {}

        def name(row: str) -> str:
            tensors = (row.removesuffix(ending) for ending in ("", "-rs", "_int8", "_mm"))
            return next((writers[tensor].name for tensor in tensors if tensor in writers), row)

        return name


def _rknn(toolchain: Rknn, tool: str, inputs: Sequence[bytes]) -> Recipe:
    """Unlike its simulator, the analysis wants an ONNX model's inputs in NCHW."""
    stage, source = toolchain.staged(), toolchain.source_info()
    stage.files["analyse.py"] = Path(rknn_analysis.__file__)
    names = [f"inputs/{position}.npy" for position in range(len(inputs))]
    for name, data in zip(names, inputs, strict=True):
        array, saved = np.load(io.BytesIO(data)), io.BytesIO()
        is_turned = array.ndim == 4 and not (source and source.format == "tflite")
        np.save(saved, array.transpose(0, 3, 1, 2).copy() if is_turned else array)
        stage.files[name] = saved.getvalue()
    return Recipe(stage, shlex.join([tool, "analyse.py", "analysis", *names]), "analysis/error_analysis.txt")
