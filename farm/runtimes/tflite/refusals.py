"""Why the VX delegate left an operator on the CPU. It names no node, so a reason goes by operator type."""

import re
from collections.abc import Sequence

from farm.results import Layer
from farm.runtimes.common.logs import clean_log

_REFUSAL = re.compile(
    r"^(?:ERROR|WARNING): (?!Fallback unsupported op)"
    r"(.{0,200}(?:(?i:not|n't|only) support|must be const|must have the same rank).{0,200})$",
    re.MULTILINE,
)
_NO_MAPPING = re.compile(r"Fallback unsupported op (\d{1,4}) to TfLite")
_CUSTOM = "32"
# Where the delegate's word for an operator is not TensorFlow Lite's.
_WORDS = {
    "SPACE_TO_DEPTH": "space2depth",
    "DEPTH_TO_SPACE": "depth2space",
    "BATCH_TO_SPACE_ND": "batch(?:2|to)space",
    "SPACE_TO_BATCH_ND": "space2batch",
    "ARG_MAX": "arg",
    "ARG_MIN": "arg",
    "STRIDED_SLICE": "ellipsis_mask|new_axis_mask|strides_tensor",
    "MEAN": "reduce",
    "SUM": "reduce",
    "TRANSPOSE": "transpose(?! conv)",
}


def with_reasons(layers: Sequence[Layer], log: str) -> list[Layer]:
    text = clean_log(log)
    refusals = list(dict.fromkeys(_REFUSAL.findall(text)))
    unmapped = sorted(set(_NO_MAPPING.findall(text)), key=int)
    left = {layer.op for layer in layers if layer.on == "cpu" and layer.op}
    named = {op: [words for words in refusals if _is_about(words, op)] for op in left}
    # What names no operator, such as an input's type, may be about any of the rest.
    general = [words for words in refusals if not any(words in own for own in named.values())]
    if builtins := [code for code in unmapped if code != _CUSTOM]:
        general.append(f"the delegate lacks the built-in operators numbered {', '.join(builtins)}")
    reasons = {}
    for op in left:
        if named[op]:
            reasons[op] = "; ".join(named[op])
        elif _CUSTOM in unmapped and not op.isupper() and " " not in op:
            reasons[op] = "the delegate takes no custom operator"
        elif general:
            reasons[op] = "perhaps: " + "; ".join(general)
    return [
        layer.model_copy(update={"reason": reasons.get(layer.op or "")}) if layer.on == "cpu" else layer
        for layer in layers
    ]


def _is_about(refusal: str, op: str) -> bool:
    word = _WORDS.get(op) or "[_ ]?".join(map(re.escape, op.split("_")))
    return bool(re.search(rf"\b(?:{word})\b", refusal, re.IGNORECASE))
