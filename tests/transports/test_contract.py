"""What every transport must do with commands and files on a healthy board."""

import logging
import random
import threading

import pytest

from farm.errors import Cancelled, CaseFailure, CommandTimeout, UsageError
from farm.transports.files.cache import DeployCache
from farm.transports.files.transfer import Transfer, pull, push, read_folder
from farm.transports.shell.base import Completed
from tests.support import wait_until
from tests.transports.conftest import scaled

NAMES = ["a b", 'it\'s "q"', "猫.jpg", "$(touch x);`y`*", "-rf", "back\\slash %s", "two\nlines", ".hidden"]


def test_exit_codes_and_streams(shell):
    """Also on an adbd that reports neither."""
    assert shell.run("echo out; printf err >&2; exit 3") == Completed(3, b"out\n", b"err")
    codes = {"test -f /missing": 1, "exit 255": 255, "no-such": 127, "kill -SEGV $$": 139, "if (": 2}
    assert {text: shell.run(text).exit_code for text in codes} == codes


def test_any_shell_text_leaves_the_shell_as_it_was(shell):
    assert shell.run("cd /; A=1\nread x || cat <<E\nno input\nE\nexec echo end").stdout == b"no input\nend\n"
    assert shell.run("echo 'unclosed").exit_code == 2
    assert shell.run('echo "$A$PWD"').stdout.decode() == shell.facts.login_folder + "\n"


def test_a_command_longer_than_any_line(shell, virtual):
    word = random.Random(1).randbytes(scaled(virtual, 400_000) // 4).hex()
    assert shell.run(f"echo {word}").stdout == word.encode() + b"\n"


def test_folder_and_variables_stay_text_and_unlogged(shell, caplog):
    value = "s3cret '\"$(id)\n猫\t!"
    with caplog.at_level(logging.DEBUG, "farm.remote"):
        done = shell.run(
            'printf %s "$PWD$V"; grep -c s3c[r]et /proc/$$/cmdline', cwd="/dev", env={"V": value}
        )
    assert done.stdout.decode() == f"/dev{value}0\n"
    assert "virtual$ printf" in caplog.text and "s3cret" not in caplog.text
    assert shell.run("echo ran", cwd="/missing").stdout == b""


def test_megabytes_on_both_streams(shell, virtual):
    size = scaled(virtual, 8_000_000)
    done = shell.run(f"yes e | head -c {size // 8} >&2; yes output! | head -c {size}")
    assert done == Completed(0, b"output!\n" * (size // 8), b"e\n" * (size // 16))


def test_a_background_child_neither_blocks_nor_leaks(shell, virtual, folder):
    child = f"until [ -d {folder} ]; do sleep 0.05; done; echo late; : >{folder}/said"
    assert shell.run(f"({child}) & echo now").stdout == b"now\n"
    assert shell.run(f"mkdir {folder}; until [ -f {folder}/said ]; do sleep 0.05; done").stdout == b""


def test_a_timeout_kills_the_whole_tree_and_keeps_the_output(shell, virtual, nap):
    with pytest.raises(CommandTimeout) as caught:
        shell.run(f"echo part; trap '' TERM; (sleep {nap} &); env -i /bin/sleep {nap}", timeout=0.5)
    assert caught.value.stdout == b"part\n"
    wait_until(lambda: not virtual.running(nap))
    assert shell.run("echo alive").stdout == b"alive\n"


def test_output_streams_while_running_and_interrupt_cancels(shell, virtual, nap):
    seen = []

    def interrupt_on(data):
        seen.append(data)
        threading.Thread(target=shell.interrupt).start()

    with pytest.raises(Cancelled):
        shell.run(f"printf started; sleep {nap}", timeout=None, on_stdout=interrupt_on)
    assert b"".join(seen) == b"started"
    wait_until(lambda: not virtual.running(nap))
    assert shell.run("exit 4").exit_code == 4


def test_endless_output_is_stopped(shell, virtual, nap, monkeypatch):
    monkeypatch.setattr(shell, "output_limit", 20_000)
    with pytest.raises(CaseFailure, match="printed more than"):
        shell.run(f"yes {nap}")
    wait_until(lambda: not virtual.running(nap))
    assert shell.run("echo alive").stdout == b"alive\n"


def test_a_folder_goes_there_and_back(shell, virtual, folder, tmp_path):
    """Most of these boards have neither sftp nor scp."""
    source = tmp_path / "source"
    (source / "lib/empty").mkdir(parents=True)
    binary = bytes(range(256)) + b"\r\n\r\r\n" + random.Random(2).randbytes(scaled(virtual, 4_300_000))
    files = {"lib/libx.so.1": binary, "nothing": b"", **{name: name.encode() for name in NAMES}}
    for name, content in files.items():
        (source / name).write_bytes(content)
    (source / "a b").chmod(0o755)
    (source / "lib/libx.so").symlink_to("libx.so.1")
    size, steps = sum(map(len, files.values())), []

    assert push(shell, source, folder, progress=lambda *step: steps.append(step)) == Transfer(11, 0, size)
    assert steps[-1] == (size, size) and steps == sorted(steps)
    assert {path.name for path in virtual.host_path(folder).iterdir()} == {"lib", "nothing", *NAMES}

    back = tmp_path / "back"
    assert pull(shell, folder, back) == Transfer(11, 0, size)
    assert {name: (back / name).read_bytes() for name in files} == files
    assert (back / "a b").stat().st_mode & 0o100 and not (back / "-rf").stat().st_mode & 0o100
    assert str((back / "lib/libx.so").readlink()) == "libx.so.1" and (back / "lib/empty").is_dir()


def test_push_skips_the_unchanged_and_notices_either_side(shell, virtual, folder, tmp_path):
    source, target = tmp_path / "model", f"{folder}/模型 1"
    source.write_bytes(b"one")
    assert [push(shell, source, target).copied for _ in range(2)] == [1, 0]
    virtual.host_path(target).write_bytes(b"bad")
    assert push(shell, source, target).copied == 1
    source.write_bytes(b"two")
    assert push(shell, source, target).copied == 1
    assert read_folder(shell, folder) == {"模型 1": b"two"}


def test_what_is_absent(shell, folder, tmp_path):
    assert read_folder(shell, folder) == {}
    with pytest.raises(UsageError, match="no such file"):
        pull(shell, folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_warm_deploy_is_one_command(shell, caplog):
    cache, files = DeployCache(shell, 1 << 20), {"in/put": b"12", "model": b"34"}
    cache.deploy("slot", files | {"old/file": b"5"})
    folder = cache.deploy("slot", files)
    with caplog.at_level(logging.DEBUG, "farm.remote"):
        cache.deploy("slot", files)
    assert len([record for record in caplog.records if record.name == "farm.remote"]) == 1
    assert read_folder(shell, folder) == files


def test_a_deploy_removes_what_a_launch_wrote_and_follows_no_link(shell, folder):
    cache, files = DeployCache(shell, 1 << 20), {"in/deep/put": b"12", "lib/x": b"3", "model": b"45"}
    slot = cache.deploy("written", files)
    litter = "for f in result.bin .hidden ..x 'a\nb' '*' in/deep/-r .kept/engine; do echo old >\"$f\"; done"
    shell.run(f"mkdir -p .kept out/deep; echo old >out/deep/f; ln -s gone link; {litter}", cwd=slot)
    kept = files | {".kept/engine": b"old\n"}
    assert read_folder(shell, cache.deploy("written", files)) == kept
    assert shell.run("ls -A", cwd=slot).stdout.split() == [b".kept", b"in", b"lib", b"model"]
    swap = f"mv in {folder}; echo mine >{folder}/deep/notes; ln -s {folder} in; rm -r lib; echo >lib"
    shell.run(f"{swap}; echo 123 >model; echo old >result.bin", cwd=slot)
    assert read_folder(shell, cache.deploy("written", files)) == kept
    assert read_folder(shell, folder) == {"deep/put": b"12", "deep/notes": b"mine\n"}
