"""The deploy cache, pulls and clean-up, whose logic is the same on every link."""

import filecmp
import hashlib
import logging
import os
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import CaseFailure, DiskFull, LabError, UsageError
from farm.transports.connect import connect
from farm.transports.files import transfer
from farm.transports.files.cache import DeployCache
from farm.transports.files.transfer import Transfer, pull, push, read_folder
from farm.transports.shell import base, checksums, scripts
from farm.transports.shell.output import Until
from farm.transports.shell.piped import _tar_header
from farm.transports.shell.sources import Payload
from tests.support import need, wait_until, write
from tests.support.boards import Dropbear
from tests.transports.conftest import Local


def sent(cache, slot, files, **options):
    steps = [0]
    cache.deploy(slot, files, progress=lambda done, _: steps.append(done), **options)
    return steps[-1]


def slots(shell):
    return shell.run(f"ls {shell.workdir}/cache").stdout.decode().split()


def test_a_slot_follows_its_list(local):
    cache = DeployCache(local, 1000)
    folder = Path(cache.deploy("s", {"a/b/c": b"1", "d": b"2", "kept/old": b"3"}))
    write(folder / "kept/log", "tool")
    cache.deploy("s", {"a": b"4", "d/e": b"5"})
    assert read_folder(local, str(folder)) == {"a": b"4", "d/e": b"5"}
    assert Path(cache.deploy("empty", {})).is_dir()


def test_content_is_copied_between_slots_unless_it_was_spoiled(local):
    cache, files = DeployCache(local, 1000), {"model": b"weights"}
    assert [sent(cache, "a", files), sent(cache, "b", {"renamed": b"weights"})] == [7, 0]
    for name in ("a/model", "b/renamed"):
        Path(local.workdir, "cache", name).write_bytes(b"spoiled")
    assert sent(cache, "c", files) == 7
    assert read_folder(local, cache.deploy("a", files)) == files


def test_verify_finds_damage_that_leaves_no_trace(tmp_path):
    with Dropbear(tmp_path / "b", poor=True) as virtual, connect(virtual.board()) as shell:
        cache, files = DeployCache(shell, 1000), {"model": b"good"}
        path = virtual.host_path(cache.deploy("s", files)) / "model"
        before = path.stat()
        path.write_bytes(b"evil")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert [sent(cache, "s", files), sent(cache, "s", files, verify=True)] == [0, 4]
        assert path.read_bytes() == b"good"


def test_the_least_recently_used_slot_goes_first(local):
    cache = DeployCache(local, 250)
    write(Path(local.workdir, "cache/theirs/file"), "not ours")
    for slot in "abac":
        cache.deploy(slot, {"model": slot.encode() * 100})
    assert slots(local) == ["a", "c", "theirs"]
    with pytest.raises(DiskFull, match="cache_size"):
        cache.deploy("d", {"model": bytes(251)})


def test_slots_make_way_when_space_is_short(tmp_path):
    with Dropbear(tmp_path / "b") as virtual, connect(virtual.board(workdir="/small/w")) as shell:
        cache = DeployCache(shell, 1 << 30)
        for slot in "abc":
            cache.deploy(slot, {"model": slot.encode() * 800_000})
        with pytest.raises(DiskFull):
            cache.deploy("d", {"model": bytes(3_000_000)})
        assert slots(shell) == ["b", "c"]
        folder = cache.deploy("c", {"model": bytes(1_500_000)})
        assert read_folder(shell, folder) == {"model": bytes(1_500_000)}


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", ""])
def test_a_name_cannot_leave_its_slot(local, name):
    with pytest.raises(UsageError):
        DeployCache(local, 1000).deploy("s", {name: b"x"})


def test_links_that_leave_a_pushed_folder_are_followed(local, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/out.so").symlink_to(write(tmp_path / "real", "content"))
    folder = DeployCache(local, 1000).deploy("s", {"lib": tmp_path / "lib", "one": tmp_path / "lib/out.so"})
    assert read_folder(local, folder) == {"lib/out.so": b"content", "one": b"content"}


@pytest.mark.parametrize(
    ("cpu", "hasher", "key"),
    [({scripts.SHA_INSTRUCTIONS}, "openssl dgst", hashlib.sha256), (set(), "md5sum", hashlib.md5)],
)
def test_a_large_file_is_verified_as_suits_the_cpu_and_hashed_once(local, tmp_path, caplog, cpu, hasher, key):
    need("openssl" in local.facts.tools, "openssl")
    local.facts = replace(local.facts, tools=local.facts.tools - {scripts.SHA_INSTRUCTIONS} | cpu)
    source, target = tmp_path / "model", tmp_path / "board/model"
    for content in (b"a" * (5 << 20), b"b" * (5 << 20)):
        source.write_bytes(content)
        with caplog.at_level(logging.DEBUG, "farm.remote"):
            assert [push(local, source, str(target)).copied for _ in range(2)] == [1, 0]
        (manifest,) = Path(local.workdir).glob(".manifests/push-*")
        assert filecmp.cmp(source, target, shallow=False)
        assert key(content).hexdigest() in manifest.read_text()
    assert hasher in caplog.text


def test_the_host_hashes_a_large_file_once_and_while_it_is_sent(local, tmp_path, monkeypatch):
    need("openssl" in local.facts.tools, "openssl")
    (source := tmp_path / "model").write_bytes(bytes(5 << 20))
    readings, sent_whole, hashed_chunks = [], [], Payload.hashed_chunks

    def noted(self, *arguments):
        readings.append(arguments)
        wait_until(lambda: sent_whole)
        return hashed_chunks(self, *arguments)

    def progress(done, total):
        if done == total:
            wait_until(lambda: readings)
            sent_whole.append(True)

    monkeypatch.setattr(Payload, "hashed_chunks", noted)
    assert push(local, source, str(tmp_path / "board/model"), progress=progress).copied == 1
    assert len(readings) == 1


def test_a_file_with_the_md5_of_the_last_one_is_still_pushed(local, tmp_path):
    # Marc Stevens's published collision of two texts.
    twins = [
        f"TEXTCOLLBYfGiJUETHQ4h{letter}cKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak" for letter in "AE"
    ]
    assert len({hashlib.md5(text.encode()).digest() for text in twins}) == 1
    local.facts = replace(local.facts, tools=local.facts.tools - {scripts.SHA_INSTRUCTIONS})
    target = tmp_path / "board/model"
    for number, text in enumerate(twins):
        assert push(local, write(tmp_path / f"model{number}", text), str(target)).copied == 1
        assert target.read_text() == text
    assert push(local, write(tmp_path / "a copy", twins[1]), str(target)).copied == 0


def test_a_broken_openssl_gives_way_to_sha256sum(local, tmp_path):
    local.facts = replace(local.facts, tools=local.facts.tools | {"openssl"})
    write(tmp_path / "bin/openssl", "#!/bin/sh\nexit 1\n")
    script = f"PATH={tmp_path}/bin:$PATH; {checksums.program(local, 'sha256')} /dev/null"
    assert checksums.parse(local.chore(script).stdout) == [hashlib.sha256().hexdigest()]


def test_a_first_deploy_costs_five_round_trips_and_a_copy_from_another_slot_four(local, caplog):
    cache = DeployCache(local, 1000)
    for slot, trips in (("first", 5), ("second", 4), ("second", 1)):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "farm.remote"):
            assert Path(cache.deploy(slot, {"model": b"weights"}), "model").read_bytes() == b"weights"
        assert len(caplog.messages) == trips


def test_push_destinations(local, tmp_path):
    source = write(tmp_path / "from/file", "text")
    (tmp_path / "to/file/file").mkdir(parents=True)
    with pytest.raises(LabError, match="is a folder"):
        push(local, source.parent, str(tmp_path / "to"))
    with pytest.raises(UsageError, match="no such file"):
        push(local, tmp_path / "missing", str(tmp_path / "to"))
    assert push(local, source, str(tmp_path)) == Transfer(1, 0, 4)
    assert (tmp_path / "file").read_text() == "text"
    # A copy that is already there is hashed, not sent.
    assert push(local, source, str(write(tmp_path / "copy", "text"))) == Transfer(0, 1, 0)


def test_a_pull_stays_in_its_folder(local, tmp_path):
    source, outside = write(tmp_path / "from/sub/file", "text").parent.parent, tmp_path / "outside"
    outside.mkdir()
    for name, target in {"up": "../outside", "absolute": outside, "here": ".", "chain": "here/.."}.items():
        (source / name).symlink_to(target)
    assert pull(local, str(source), tmp_path / "to") == Transfer(2, 3, 4)
    assert sorted(path.name for path in (tmp_path / "to").iterdir()) == ["here", "sub"]
    (tmp_path / "trap").mkdir()
    (tmp_path / "trap/sub").symlink_to(outside)
    with pytest.raises(UsageError, match="leads out"):
        pull(local, str(source), tmp_path / "trap")
    assert list(outside.iterdir()) == []


def test_a_file_that_fails_its_hash_is_not_kept(local, tmp_path):
    with pytest.raises(LabError, match="changed while"):
        pull(local, "/proc/sys/kernel/random/uuid", tmp_path / "to/file")
    assert list((tmp_path / "to").iterdir()) == []


def test_read_folder_has_a_limit(local, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "FOLDER_LIMIT", 10)
    with pytest.raises(CaseFailure, match="more than"):
        read_folder(local, str(write(tmp_path / "out/file", "x" * 11).parent))


def test_reaping_takes_only_what_was_abandoned(tmp_path, nap):
    here, elsewhere = Local(tmp_path / "a"), Local(tmp_path / "b")
    with connect(here.board()) as dead, connect(here.board()) as live, connect(elsewhere.board()) as other:
        pids = [int(shell.run(f"sleep {nap} & echo $!").stdout) for shell in (dead, live, other)]
        try:
            wait_until(lambda: len(here.running(nap)) == 3)
            for shell in (dead, other):
                base._open_sessions.discard(Path(shell.tempdir).name)
            live.reap_leftovers()
            wait_until(lambda: {process.pid for process in here.running(nap)} == set(pids[1:]))
            assert [Path(shell.tempdir).exists() for shell in (dead, live, other)] == [False, True, True]
        finally:
            for process in here.running(nap):
                process.kill()


@given(st.lists(st.binary() | st.sampled_from([b"@", b"@en"])), st.integers(1, 9))
def test_a_marker_is_found_however_the_stream_is_cut(parts, step):
    output, got = b"".join(parts), bytearray()
    until, stream = Until("@end-mark", got.extend), output + b"@end-mark7\nlater"
    for start in range(0, len(stream), step):
        until.feed(stream[start : start + step])
    assert (got, until.trailer) == (output, b"7")


def test_printf_carries_any_bytes(local):
    @given(st.binary(max_size=60))
    def check(data):
        script = "".join(f"printf '{line.decode()}'\n" for line in scripts.printf_lines(data, 7))
        assert local.run(script).stdout == data

    check()


@given(st.text(min_size=1, max_size=120).filter(lambda name: "\0" not in name), st.integers(0, 5000))
def test_a_tar_header_is_the_one_that_tarfile_writes(name, size):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.mtime = size, 0o644, 1_700_000_000
    assert _tar_header(name, Payload(bytes(size)), entry.mtime) == entry.tobuf(tarfile.GNU_FORMAT)
