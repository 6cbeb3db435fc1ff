"""The rows and columns of the table."""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

# Outcomes, as exit codes. For `diff` and `lot`, which always exit 0, they stand for the verdict.
PASSES, FAILS, OPEN = 0, 1, 3
WARNS = "warns"  # it passes, and the page is not green


@dataclass(frozen=True)
class Damage:
    name: str
    of: str  # answer, figure or run
    harm: Callable  # edits a `Launch`
    right: int = FAILS
    but: Mapping = field(default_factory=dict)  # other outcomes, by column; None where it cannot happen
    keys: Mapping = field(default_factory=dict)  # of the suite, for its healthy twin too
    carrier: str = "model"  # the file whose change brings it: model, weights, module or ignored
    samples: int = 5  # the times that each launch prints
    metric: tuple | None = None  # the name and healthy value of one that the tool gives only in this row


@dataclass(frozen=True)
class Column:
    name: str
    job: str  # its folder under farm/jobs
    play: Callable  # takes a `Lab`, and returns the outcome that each form of the verdict tells
    meets_every_task: bool  # False where another column of its job judges answers in the same way
    rows: Collection | None  # the damage that applies, if not all does


DAMAGE: dict[str, Damage] = {}
COLUMNS: dict[str, Column] = {}


def damage(name, of, harm, right=FAILS, **more):
    DAMAGE[name] = Damage(name, of, harm, right, **more)


def column(job, meets_every_task=True, rows=None):
    def register(play):
        COLUMNS[play.__name__] = Column(play.__name__, job, play, meets_every_task, rows)
        return play

    return register


def modules(package):
    folder = Path(import_module(package).__file__).parent
    names = (module.name for module in pkgutil.iter_modules([str(folder)]))
    return {name: import_module(f"{package}.{name}") for name in names if not name.startswith("test_")}
