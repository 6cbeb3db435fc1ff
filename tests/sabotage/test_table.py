"""Every cell of the table, and the healthy twin of each."""

from pathlib import Path

import pytest

import farm.jobs
from farm.tasks.registry import BUILT_IN_TASKS
from tests.sabotage.lab import Lab
from tests.sabotage.table import COLUMNS, DAMAGE, PASSES, WARNS, modules

modules("tests.sabotage")
SPECIMENS = modules("tests.sabotage.specimens")
# These judge no answer by its meaning, but ask for the same bytes.
EXACT = ("soak", "like")


def cells():
    """Damage to an answer meets every task. For the rest, the tasks take turns."""
    tasks = sorted(BUILT_IN_TASKS & SPECIMENS.keys())
    for column in COLUMNS.values():
        for turn, damage in enumerate(DAMAGE.values()):
            right = (
                damage.but.get(column.name, damage.right) if damage.name in (column.rows or DAMAGE) else None
            )
            for task in (
                SPECIMENS if damage.of == "answer" and column.meets_every_task else [tasks[turn % len(tasks)]]
            ):
                is_harmless = (
                    damage.name in getattr(SPECIMENS[task], "HARMLESS", ()) and column.name not in EXACT
                )
                if right is not None and damage.name in getattr(SPECIMENS[task], "ROWS", DAMAGE):
                    yield column.name, task, damage.name, PASSES if is_harmless else right


def twins():
    """Rows that are set up alike share a twin."""
    found = {}
    for column, task, name, _ in CELLS:
        damage = DAMAGE[name]
        found.setdefault(
            (column, task, repr((damage.keys, damage.carrier, damage.metric, damage.samples))),
            (column, task, name),
        )
    return found.values()


CELLS = list(cells())


@pytest.fixture
def play(tmp_path, monkeypatch):
    def outcomes(column, task, damage, is_twin):
        specimen = SPECIMENS[task]
        lab = Lab(
            tmp_path / "lab", monkeypatch, getattr(specimen, "TASK", task), specimen, DAMAGE[damage], is_twin
        )
        # pytest is the slower half of a command, and sees only a status. One task's cells go through it.
        if task != "classify":
            lab.leave_out_pytest()
        return COLUMNS[column].play(lab), lab

    return outcomes


@pytest.mark.parametrize(("column", "task", "damage", "right"), CELLS)
def test_damage(play, column, task, damage, right):
    forms, lab = play(column, task, damage, is_twin=False)
    assert forms == dict.fromkeys(forms, PASSES if right == WARNS else right), lab.said.getvalue()
    assert right != WARNS or lab.tone == "warn", lab.said.getvalue()


@pytest.mark.parametrize(("column", "task", "damage"), list(twins()))
def test_healthy_twin(play, column, task, damage):
    forms, lab = play(column, task, damage, is_twin=True)
    assert forms == dict.fromkeys(forms, PASSES), lab.said.getvalue()


def test_every_job_and_task_is_in_the_table():
    jobs = {page.parent.name for page in Path(farm.jobs.__file__).parent.glob("*/page.py")}
    # A job that the table's stand-in board cannot serve has its cells in a file of its own name.
    jobs -= {file.stem.removeprefix("test_") for file in Path(__file__).parent.glob("test_*.py")}
    assert jobs <= {column.job for column in COLUMNS.values()}
    assert set(SPECIMENS) >= set(BUILT_IN_TASKS)
    assert len(CELLS) >= 500
