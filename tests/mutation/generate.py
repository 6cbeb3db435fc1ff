"""Prints cosmic-ray's mutants of the files that decide verdicts, as JSON. Runs in a venv of its own."""

import json
import re
from contextlib import suppress
from itertools import count
from pathlib import Path

from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

FILES = (
    "farm/results/checks.py",
    "farm/results/case.py",
    "farm/results/run.py",
    "farm/results/differences.py",
    "farm/runner/checks.py",
    "farm/runner/expectations.py",
    "farm/history/comparison.py",
    "farm/jobs/accept/unit_checks.py",
)
# One likely slip for each operator, and not every other operator in its place.
SLIPS = re.compile(
    r"AddNot|Replace(True|False|And|Or|Break|Continue)With|ZeroIteration|Delete_Not|NumberReplacer"
    r"|Comparison.*_(Eq_NotEq|NotEq_Eq|Is_IsNot|IsNot_Is|Lt_Gt|Gt_Lt|LtE_Lt|GtE_Gt|Lt_LtE|Gt_GtE|LtE_GtE|GtE_LtE)$"
    r"|Binary.*_(Add_Sub|Sub_Add|Sub_BitAnd|Mul_Div|Div_Mul|BitAnd_BitOr)$"
)


def mutants(file):
    source = Path(file).read_text()
    for name in filter(SLIPS.search, operator_names()):
        for occurrence in count():
            if (mutated := mutate_code(source, get_operator(name)(), occurrence)) is None:
                break
            with suppress(SyntaxError):  # as from a `not` before a walrus
                compile(mutated, file, "exec")
                yield {"file": file, "source": mutated}


if __name__ == "__main__":
    print(json.dumps([mutant for file in FILES for mutant in mutants(file)]))
