"""What could not be read for want of a file descriptor is never taken for dead, absent or damaged."""

import errno
import fnmatch
import os
import shutil
import socket
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from farm.config.board import Board
from farm.errors import HostShortage
from farm.history.good_files import CaseFiles, GoodFiles, Listing
from farm.history.index import consult
from farm.lab.lease import addresses_of
from farm.transports.shell import base
from farm.transports.shell.piped import PipedShell
from tests.support import ROOT, write

NONE_LEFT = OSError(errno.EMFILE, os.strerror(errno.EMFILE))


@contextmanager
def no_descriptor_for(pattern):
    def open_path(path, *arguments, real=Path.open, **options):
        if fnmatch.fnmatch(str(path), pattern):
            raise NONE_LEFT
        return real(path, *arguments, **options)

    with mock.patch.object(Path, "open", open_path):
        yield


def test_a_live_session_is_not_taken_for_abandoned(monkeypatch):
    monkeypatch.setattr(base, "_open_sessions", set())
    own, another_jobs = base._begin_session(), f"{base._owner(os.getppid())}-abcdef"
    assert not base.is_abandoned(another_jobs)
    with no_descriptor_for("/proc/*"):
        assert not base.is_abandoned(own)
        with pytest.raises(HostShortage):
            base.is_abandoned(another_jobs)
    monkeypatch.setattr(socket, "gethostname", lambda: "renamed")
    assert not base.is_abandoned(own)


def test_a_session_that_cannot_be_named_gives_its_link_back():
    link = mock.Mock()
    with no_descriptor_for("/proc/*"), pytest.raises(HostShortage):
        PipedShell("board", link, "/tmp", 1)
    assert link.mock_calls == [mock.call.close()]


@pytest.mark.parametrize("pattern", ["*/record.jsonl", "*/void.json", "*/baselines/*"])
def test_the_index_does_not_remember_a_file_as_damaged(tmp_path, pattern):
    def read(name):
        return consult(tmp_path / name, lambda index: (index.warnings(), index.series()))

    for name in ("short", "clean"):
        shutil.copytree(ROOT / "tests/stored/release-2/reports", tmp_path / name)
    with no_descriptor_for(pattern), pytest.raises(HostShortage):
        read("short")
    assert read("short") == read("clean") and read("clean")[1]


def test_the_last_good_files_are_not_pruned(tmp_path):
    listing = Listing.of(CaseFiles(write(tmp_path / "model", "weights"), ()))
    with closing(GoodFiles(tmp_path / "reports")) as store:
        store.keep(listing)
        with no_descriptor_for(f"*/{listing.key}"), pytest.raises(OSError, match="open files"):
            store._prune({listing.key})
        assert store._restore(listing.key, tmp_path / "back").model.read_text() == "weights"


def test_a_board_is_not_leased_under_another_name(monkeypatch):
    board = Board.model_validate({"type": "linux", "name": "b", "ssh": {"host": "short.invalid"}})
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=NONE_LEFT))
    with pytest.raises(HostShortage):
        addresses_of(board)
