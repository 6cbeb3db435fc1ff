from tests.support.faults import FAULTS, KILL, FaultyRack


def test_a_short_seeded_fault_run(tmp_path):
    with FaultyRack(tmp_path, seed=1) as rack:
        rack.round(faults_a_board=3)
    assert set(rack.dealt) == {*FAULTS, KILL}
