"""Hashes that are kept between runs."""

import hashlib
import os

import pytest

from farm import digests
from tests.support import wait_until


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_trusts_store", True)
    (path := tmp_path / "model").write_bytes(b"a" * (1 << 20))
    wait_until(lambda: digests.is_settled(path.stat()))
    digests.file_digest(path)
    return path


@pytest.fixture
def next_run(monkeypatch):
    """A file's digest as a new process would find it, and whether that read the file."""

    def digest(path):
        readings, real = [], hashlib.file_digest
        with monkeypatch.context() as patch:
            patch.setattr(digests, "_remembered", {})
            patch.setattr(hashlib, "file_digest", lambda *given: readings.append(1) or real(*given))
            found = digests.file_digest(path)
        assert found == hashlib.sha256(path.read_bytes()).hexdigest()
        return "read" if readings else "remembered"

    return digest


def test_an_unchanged_file_is_not_read_again_unless_asked(model, next_run):
    assert next_run(model) == "remembered"
    digests.hash_afresh()
    assert next_run(model) == "read"


def test_a_change_is_noticed_with_the_size_and_time_put_back(model, next_run):
    before = model.stat()
    with model.open("r+b") as file:
        file.write(b"b")
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert next_run(model) == "read"


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda _: b"\xff\x00 x", lambda entry: b"0" * 8 + entry[8:]]
)
def test_a_damaged_entry_is_made_again(model, next_run, damage):
    (entry,) = (model.parent / "cache/npu-farm/digests").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [next_run(model), next_run(model)] == ["read", "remembered"]
