import pytest

from tests.support.boards import OpenSsh
from tests.support.faults import KILL
from tests.support.interrupted import interrupt


@pytest.mark.parametrize(
    ("work", "fault"), [("profile", "link cut"), ("detection", KILL), ("gate", "reboot")]
)
def test_a_fault_in_a_later_launch_costs_no_verdict(tmp_path, work, fault):
    with OpenSsh(tmp_path / "board") as board:
        interrupt(tmp_path / "workspace", board, work, fault)
