import errno
import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from farm.history.index import INDEX_NAME, Index, consult
from tests.history.nights import CASE, Nights, quiet


def state(nights):
    return consult(nights.reports, Index.series)


def latencies(nights):
    (stored,) = state(nights)
    return [point.value for point in stored.unpack().points("latency")]


def as_folder(path):
    path.unlink()
    path.mkdir()


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "garbage": lambda path: path.write_bytes(b"not a database" * 999),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:9000]),
    "one digit": lambda path: path.write_bytes(path.read_bytes().replace(b'"middle":2.', b'"middle":3.')),
    "unwritable": as_folder,
}


def test_losing_the_index_loses_nothing(nights):
    nights.many([*quiet(21), 15, 15])
    nights.cli("baseline", CASE, "--why", "meant")
    nights.many([15] * 6 + [20])
    before, path = state(nights), nights.reports / INDEX_NAME
    for name, damage in DAMAGE.items():
        sound = path.read_bytes()
        damage(path)
        assert not path.is_file() or path.read_bytes() != sound
        assert state(nights) == before, name


def test_an_unchanged_record_is_not_read_again(nights, monkeypatch):
    nights.many([10, 11])
    state(nights)
    monkeypatch.delattr("farm.history.index.read_results")
    assert latencies(nights) == [10, 11]


def test_copying_folders_merges_histories_and_accepted_changes(nights, tmp_path):
    other = Nights(tmp_path / "other")
    other.many([5, 10])
    other.cli("baseline", CASE, "--why", "meant")
    nights.clock += timedelta(days=9)
    nights.many([10.1, 10.2])
    shutil.copytree(other.reports, nights.reports, dirs_exist_ok=True)
    assert latencies(nights) == [5, 10, 10.1, 10.2]
    assert nights.night(10).status == "passed"


def test_deleted_and_twice_copied_runs(nights):
    nights.many([10, 10.1, 10.2])
    shutil.copytree(nights.record(0).parent, nights.reports / "copy")
    shutil.rmtree(nights.record(1).parent)
    assert latencies(nights) == [10, 10.2]
    for folder in nights.reports.glob("*/record.jsonl"):
        shutil.rmtree(folder.parent)
    assert state(nights) == []


def test_runs_within_a_second_are_ordered_by_their_start(nights):
    start = nights.clock
    for number, name in enumerate("cba"):
        nights.night(10 + number / 10, run=name, started=start + timedelta(milliseconds=number))
    assert latencies(nights) == [10, 10.1, 10.2]


def test_a_record_that_grows_is_followed(nights):
    nights.many([10, 10.1, 10.2])
    whole = nights.record(1).read_bytes()
    for size in (0, 20, whole.index(b"\n") + 50):
        nights.record(1).write_bytes(whole[:size])
        assert (latencies(nights), consult(nights.reports, Index.warnings)) == ([10, 10.2], [])
    nights.record(1).write_bytes(whole)
    assert latencies(nights) == [10, 10.1, 10.2]


@pytest.mark.parametrize(
    ("line", "text", "said"),
    [
        (0, b"\xff\x00", ":1: damaged"),
        (0, b'{"schema": 99}', "upgrade npu-farm"),
        (1, b"[1]", ":2: damaged"),
        (1, b'{"event": "case", "trend": 3}', ":2: damaged"),
    ],
)
def test_a_damaged_record_is_a_warning(nights, line, text, said):
    nights.many([10, 10.1])
    lines = nights.record(1).read_bytes().split(b"\n")
    lines[line] = text
    nights.record(1).write_bytes(b"\n".join(lines))
    assert nights.night(15).status == "failed"
    (warning,) = nights.warnings
    assert said in warning and nights.runs[1] in warning


def test_a_record_that_could_not_be_read_once_is_read_again(nights, monkeypatch):
    nights.many([10, 10.1])
    real = Path.open

    def failing(path, *args, **options):
        if path == nights.record(1):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", failing)
        assert latencies(nights) == [10]
    assert (latencies(nights), consult(nights.reports, Index.warnings)) == ([10, 10.1], [])


def test_processes_share_the_index(nights):
    nights.many(quiet(8))
    (nights.reports / INDEX_NAME).write_text("damaged")
    script = """if True:
        import sys
        from pathlib import Path
        from farm.history.index import Index, consult
        for _ in range(15):
            for record in Path(sys.argv[1]).glob("*/record.jsonl"):
                record.touch()
            print(len(consult(Path(sys.argv[1]), Index.series)[0].unpack().recent))
    """
    command = [sys.executable, "-c", script, nights.reports]
    for process in [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]:
        assert list(map(json.loads, process.communicate()[0].split())) == [8] * 15
