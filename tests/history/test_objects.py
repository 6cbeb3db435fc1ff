import os
import shutil

import pytest

from farm.history.objects import CaseFiles, Listing, Objects
from tests.history.nights import quiet
from tests.support import write


def contents(nights):
    return sorted(path.read_text() for path in (nights.reports / "objects").glob("[0-9a-f]*"))


@pytest.fixture
def store(tmp_path):
    objects = Objects(tmp_path / "reports")
    objects.hold()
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
    back = store.restore(listing.key, tmp_path / "back")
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


def test_only_the_last_good_files_stay(nights):
    nights.night(10)
    nights.model.write_text("10.1")
    nights.night(10.1)
    nights.model.write_text("20")
    assert nights.night(20).status == "failed"
    assert contents(nights) == ["10.1"]


def test_nothing_is_pruned_under_another_run(nights, store):
    nights.night(10)
    nights.model.write_text("10.1")
    nights.night(10.1)
    assert contents(nights) == ["10", "10.1"]
    store.close()
    nights.night(10.1)
    assert contents(nights) == ["10.1"]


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
