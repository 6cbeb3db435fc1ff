import os
import shutil

import pytest

from farm.history.good_files import CaseFiles, GoodFiles, Listing
from farm.history.runs import void_run
from tests.history.nights import quiet
from tests.support import write


def contents(nights):
    return sorted(path.read_text() for path in (nights.reports / "objects").glob("[0-9a-f]*"))


@pytest.fixture
def store(tmp_path):
    objects = GoodFiles(tmp_path / "reports")
    yield objects
    objects.close()


def test_names_run_bits_and_links_come_back(tmp_path, store):
    write(tmp_path / "model dir/weights", "w")
    tool, outside = write(tmp_path / "bench", "#!/bin/sh"), write(tmp_path / "outside", "then")
    library = write(tmp_path / "lib/libx.so.1", "x").parent
    (library / "empty").mkdir()
    for name, target in {"libx.so": "libx.so.1", "far": "../outside", "loop": library}.items():
        (library / name).symlink_to(target)
    listing = Listing.of(CaseFiles(tmp_path / "model dir", (tool, library)))
    store.keep(listing)
    outside.write_text("now")
    back = store._restore(listing.key, tmp_path / "back")
    assert [path.name for path in (back.model, *back.files)] == ["model dir", "bench", "lib"]
    assert os.access(back.files[0], os.X_OK) and not os.access(back.model / "weights", os.X_OK)
    assert (back.files[1] / "libx.so").is_symlink() and (back.files[1] / "far").read_text() == "then"
    assert Listing.of(back).key == listing.key and tool.stat().st_nlink == 1


def test_a_file_that_changed_after_it_was_measured_is_not_kept(tmp_path, store):
    model = write(tmp_path / "m", "measured")
    listing = Listing.of(CaseFiles(model, ()))
    model.write_text("rebuilt")
    with pytest.raises(OSError, match="has changed"):
        store.keep(listing)
    assert not store.keys()


def rebuilt(nights, *sizes):
    for ms in sizes:
        nights.model.write_text(str(ms))
        case = nights.night(ms)
    return case


def test_only_the_baselines_files_and_the_last_few_good_ones_stay(nights):
    assert rebuilt(nights, 10, 10.01, 10.02, 10.03, 10.04, 20).status == "failed"
    assert contents(nights) == ["10", "10.02", "10.03", "10.04"]


def test_nothing_is_pruned_under_another_run(nights, store):
    rebuilt(nights, 10, 10.01, 10.02, 10.03, 10.04, 10.04)
    assert len(contents(nights)) == 5
    store.close()
    nights.night(10.04)
    assert contents(nights) == ["10", "10.02", "10.03", "10.04"]


def test_the_files_before_a_void_run_are_still_there_to_test_against(nights):
    rebuilt(nights, 10, 10.01, 10.02, 10.02)
    for run in (2, 3):
        void_run(nights.record(run).parent, "a trial")
    case = rebuilt(nights, 12)
    assert (case.status, case.trend.ab.old_ms[0]) == ("failed", pytest.approx(10.01))


@pytest.mark.parametrize(
    "spoil",
    [shutil.rmtree, lambda folder: next(folder.glob("[0-9a-f]*")).write_text("1")],
    ids=["lost", "damaged"],
)
def test_without_the_old_files_history_still_decides(nights, spoil):
    nights.many(quiet(20))
    spoil(nights.reports / "objects")
    nights.model.write_text("10.5")
    first, second = nights.many([10.5, 10.5])
    assert first.trend.ab is None and "no A/B test" in first.warnings[0]
    assert (first.status, second.status) == ("passed", "failed")
