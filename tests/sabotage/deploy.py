"""The column of `farm deploy`. It judges as a first `farm run` does, and ships only what passed."""

import tests.sabotage.damage  # noqa: F401
from tests.sabotage.table import DAMAGE, PASSES, column

for row in DAMAGE.values():
    if "run" in row.but:
        row.but["deploy"] = row.but["run"]


@column("deploy", meets_every_task=False)
def deploy(lab):
    lab.suite(reference=True, limits=True, deploy=str(lab.root / "app"))
    lab.sabotage()
    forms = lab.job("deploy")
    assert (lab.root / "app/current/net.onnx").exists() == (forms["exit code"] == PASSES)
    return forms
