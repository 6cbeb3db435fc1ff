"""The tables of per-layer similarity that rknn-toolkit2 and Pulsar2 write."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from farm.explain.findings import (
    FAULTY_DB,
    SPREAD_BY_QUANTISING,
    Measured,
    badly_quantised,
    explained,
    other_suspects,
    spread,
)
from farm.explain.graph import CannotLook
from farm.results.explanations import Explanation
from farm.text import strip_ansi

_NUMBER = re.compile(r"-?(?:\d{1,20}(?:\.\d{1,30})?(?:e[-+]?\d{1,3})?|nan|inf)", re.IGNORECASE)
_RKNN_CONVERSION = "exDataConvert"
_KEEP_IN_FLOAT = {
    "rknn-toolkit2": "In rknn-toolkit2 that is done with hybrid_quantization_step1 and step2.",
    "Pulsar2": "In Pulsar2 that is an entry of quant.layer_configs, with data_type U16.",
}


def explain_table(
    text: str, *, differs: bool | None = None, node_name: Callable[[str], str] = str
) -> Explanation:
    """`node_name` gives the source model's name for the node that writes a tensor.

    Where `differs` is not known, the table's last row tells whether the outputs do.
    """
    lines = strip_ansi(text).splitlines()
    vendor, layers = "Pulsar2", list(_pulsar2_rows(lines))
    if not layers:
        vendor, layers = (
            "rknn-toolkit2",
            [replace(row, name=node_name(row.name)) for row in _rknn_rows(lines)],
        )
    if all(layer.local_db is None and layer.whole_db is None for layer in layers):
        raise CannotLook(
            "it holds no table of layers",
            advice="give rknn-toolkit2's error_analysis.txt, or Pulsar2's precision_analysis_table.txt",
        )
    output_db = layers[-1].whole_db
    found = _verdict(layers, output_db is not None and output_db < FAULTY_DB if differs is None else differs)
    advice = [*found.advice, _KEEP_IN_FLOAT[vendor]] if found.cause in ("layer", "spread") else found.advice
    notes = [*found.notes, f"The figures come from {vendor}'s cosines, which cannot show a wrong scale."]
    compared = f"the quantised model against its source, by {vendor}'s own analysis"
    return found.model_copy(
        update={"advice": advice, "notes": notes, "compared": compared, "output_db": output_db}
    )


def _verdict(layers: Sequence[Measured], differs: bool) -> Explanation:
    if all(layer.local_db is None for layer in layers):
        if differs:
            found = spread(
                layers, "Set precision_analysis_method to PerLayer, which judges each layer alone."
            )
            summary = found.summary.replace("no single layer is at fault", "no layer was run alone")
            return found.model_copy(update={"summary": summary})
    elif accused := [layer for layer in layers if layer.local < FAULTY_DB]:
        at = min(range(len(layers)), key=lambda at: layers[at].local)
        # These tools quantise a layer's inputs too, so one bad range also spoils the layers after it.
        while at and layers[at - 1].local < FAULTY_DB:
            at -= 1
        found = badly_quantised(layers, layers[at])
        return found.model_copy(update={"notes": other_suspects(accused, layers[at])})
    elif differs:
        return spread(layers, *SPREAD_BY_QUANTISING)
    return explained(layers, None, None, "the table shows no layer at fault")


def _decibels(cosine: str) -> float | None:
    """The ratio that is left once the scale is fitted. A printed 1.000 is only as good as its digits."""
    if not _NUMBER.fullmatch(cosine) or not math.isfinite(value := float(cosine)):
        return None
    least_gap = 10.0 ** -min(max(len(cosine.partition(".")[2]), 5), 10)
    return round(-10 * math.log10(max(1 - min(max(value, 0), 1) ** 2, least_gap)), 2) + 0.0


def _rknn_rows(lines: Sequence[str]) -> Iterator[Measured]:
    """A row with no figures is fused into the next, and gives it its name."""
    header = next((at for at, line in enumerate(lines) if line.startswith("layer_name")), len(lines))
    fused: tuple[str, str] | None = None
    waiting_input: str | None = None
    for line in lines[header + 1 :]:
        words = line.split()
        figures: list[str] = []
        while len(words) > 1 and (words[-1] == "|" or _NUMBER.fullmatch(words[-1])):
            if len(words) == 2 and words[0].startswith("["):  # a tensor may be named by a number
                break
            figures.insert(0, words.pop())
        op = words.pop(0).strip("[]") if words and words[0].startswith("[") else ""
        name = " ".join(words)
        cosines = [one for one, after in pairwise(figures) if after == "|"] or figures
        if len(cosines) < 2:
            fused = fused or ((name, op) if op and not figures else None)
        elif op == "Input":
            waiting_input = name
        else:
            if op == _RKNN_CONVERSION and waiting_input and name.startswith(waiting_input):
                name, op = waiting_input, "Input"
            yield Measured(
                *(fused or (name, op)), local_db=_decibels(cosines[1]), whole_db=_decibels(cosines[0])
            )
            fused = None


def _pulsar2_rows(lines: Sequence[str]) -> Iterator[Measured]:
    """A cell that is too long for the terminal runs on in the next line."""
    columns: list[str] = []
    rows: list[list[str]] = []
    is_local = False
    for line in lines:
        if "Precision Table" in line:
            columns, rows, is_local = [], [], "EndToEnd" not in line
        cells = [cell.strip() for cell in re.split("[│┃]", line)[1:-1]]
        if "┃" in line and "Operator" in cells:
            columns = [cell.partition(" ")[0] for cell in cells]
        elif "│" in line and "Cosin" in columns and len(cells) == len(columns):
            if cells[columns.index("Cosin")] or not rows:
                rows.append(cells)
            else:
                rows[-1] = [old + more for old, more in zip(rows[-1], cells, strict=True)]
        elif "└" in line and rows:
            break
    for row in (dict(zip(columns, cells, strict=True)) for cells in rows):
        db, op = _decibels(row["Cosin"]), re.sub("^Ax(Quantized)?", "", row.get("Type", ""))
        yield Measured(row["Operator"], op, db if is_local else None, None if is_local else db)
