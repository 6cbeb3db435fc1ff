"""The columns: each job, in each way that it can come to a verdict.

A job that compares is given no reference and no limits, so that the comparison alone must find the damage.
"""

import csv

from tests.sabotage.lab import MODEL, PHOTOS, VERDICTS
from tests.sabotage.table import PASSES, column

ACCEPT = ("accept", "b", "--serial", "SN-1")


@column("nightly")
def run(lab):
    lab.suite(reference=True, limits=True)
    lab.sabotage()
    return lab.job("run")


@column("nightly")
def history(lab):
    lab.suite(reference=True)
    lab.earlier_runs(3)
    lab.sabotage()
    return lab.job("run")


@column("compare")
def compare(lab):

    lab.suite(backend=["cpu", "npu"], expect={"min_speedup": 2}, limits=True)
    lab.sabotage()
    return lab.job("compare", "--rounds", "2")


@column("accept", meets_every_task=False)
def accept(lab):
    lab.suite(reference=True, limits=True)
    lab.sabotage()
    return lab.job(*ACCEPT)


@column("accept")
def soak(lab):
    """The unit is healthy until the soak begins."""
    lab.suite()
    lab.sabotage()
    lab.spared = lab.damage.keys.get("runs", 1)
    return lab.job(*ACCEPT, "--soak", "3s")


@column("accept", meets_every_task=False)
def like(lab):
    lab.suite()
    lab.sabotage()
    return lab.job(*ACCEPT, "--like", "good")


@column("gate")
def gate(lab):
    lab.suite()
    base = lab.base()
    lab.sabotage()
    return lab.job("gate", base)


@column("diff")
def diff(lab):
    lab.suite()
    lab.earlier_runs(1)
    lab.sabotage()
    lab.store("run", "--label", "new", "--no-history")
    assert lab.command("diff", "old", "new") == PASSES
    return {"JSON": VERDICTS[lab.result["verdict"]], "page": lab.page()}


@column("lot")
def lot(lab):
    lab.suite(reference=True, limits=True)
    lab.sabotage()
    lab.store(*ACCEPT, "--lot", "L")
    assert lab.command("lot", "L") == PASSES
    (row,) = csv.DictReader((lab.root / lab.result["csv"]).read_text().splitlines())
    (counted,) = [word for word in ("accepted", "rejected", "incomplete") if lab.result[word]]
    counts = VERDICTS[counted.upper().removesuffix("ED")]
    return {"JSON": counts, "CSV": VERDICTS[row["acceptance"]], "page": lab.page()}


@column("bench")
def bench(lab):
    lab.sabotage()
    inputs = [word for photo in PHOTOS for word in ("--input", photo)]
    forms = lab.job("bench", MODEL, "--on", "b", "--backend", "npu", *inputs)
    assert lab.result["cases"][0]["answer"] != "right"
    return forms
