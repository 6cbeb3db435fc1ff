"""What works at a login by hand works here."""

import logging
import shutil

import pytest

from farm.config.board import Board
from farm.config.links import SshLink
from farm.errors import LabError, LinkError
from farm.lab.identity import identify
from farm.transports.connect import connect
from farm.transports.files.transfer import push, read_folder
from farm.transports.shell.base import Completed
from farm.transports.ssh.route import route
from tests.support import write
from tests.support.boards import Adb, Dropbear, OpenSsh, SerialBoard
from tests.transports.conftest import FAST

PROFILE = r"""
printf '\033[1;32mWelcome\033[0m to the board #'; echo 'no sensor' >&2
export PATH=/opt/bin:/bin LD_LIBRARY_PATH=/opt/lib:/soc/lib SDK="it's
here" CDPATH=/ GREP_OPTIONS=--color=always
PS1='\[\033[31m\]root@board\[\033[0m\]:~# '
sleep 3007 &
"""
either_client = pytest.mark.parametrize("legacy", [False, True])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def forced(tmp_path_factory):
    """Every session runs /forced."""
    with OpenSsh(tmp_path_factory.mktemp("forced") / "b", config="ForceCommand . /forced") as virtual:
        yield virtual


@pytest.mark.parametrize(
    "make",
    [
        Dropbear,
        Adb,
        lambda tmp: Adb(tmp, shell_v2=False, poor=True),
        lambda tmp: SerialBoard(tmp, FAST, userland="busybox", shell="busybox sh -l"),
    ],
    ids=["ssh", "adb", "old-adb", "serial"],
)
def test_commands_get_the_variables_of_a_login_and_none_of_its_output(tmp_path, caplog, make):
    virtual = make(tmp_path / "b")
    virtual.install("/etc/profile", PROFILE)
    virtual.install("/opt/bin/tool", '#!/bin/sh\ncd /opt; cd bin; echo "$SDK"\n')
    with virtual, connect(virtual.board()) as shell:
        with caplog.at_level(logging.DEBUG, "farm.remote"):
            assert shell.run("tool") == Completed(0, b"it's\nhere\n", b"")
        assert [record.name for record in caplog.records].count("farm.remote") == 1
        assert shell.run("tool", env={"SDK": "mine"}).stdout == b"mine\n"
        assert identify(shell, virtual.board()).library_path == "/opt/lib:/soc/lib"


def test_bashrc_counts_and_a_profile_that_takes_over_is_got_round(tmp_path, monkeypatch):
    def seen_with(profile):
        virtual.install("/root/.profile", f"export A=login\ncase $- in *i*) {profile};; esac\n")
        with connect(virtual.board()) as shell:
            return shell.run("echo $A").stdout, shell.warning

    with OpenSsh(tmp_path / "b") as virtual:
        accounts = virtual.host_path("/etc/passwd")
        accounts.write_text(accounts.read_text().replace("/bin/sh", "/bin/bash"))
        assert seen_with("export A=interactive") == (b"interactive\n", None)
        assert seen_with("exec cat") == (b"login\n", None)
        found, warning = seen_with("exit;; *) exit")
        assert found == b"\n" and "profile does not finish" in warning


@either_client
def test_a_greeting_with_no_final_newline(forced, tmp_path, legacy):
    forced.install("/forced", 'printf "\033[1mHello"; printf psst >&2; exec sh -c "$SSH_ORIGINAL_COMMAND"')
    with connect(forced.board(ssh=forced.link["ssh"] | {"legacy": legacy})) as shell:
        assert "awk" in shell.facts.tools and shell.run("echo a") == Completed(0, b"a\n", b"")
        push(shell, write(tmp_path / "model", "weights"), f"/tmp/{legacy}/")
        assert read_folder(shell, f"/tmp/{legacy}") == {"model": b"weights"}


@either_client
def test_a_server_that_starts_no_shell_is_quoted(forced, legacy):
    board = forced.board(ssh=forced.link["ssh"] | {"legacy": legacy})
    for words in ("echo Your password has expired. >&2", "printf 'Your password has expired.'"):
        forced.install("/forced", f"{words}; exit 1")
        with pytest.raises(LabError, match=r'said "Your password has expired\."') as caught:
            connect(board)
        assert type(caught.value) is LabError
    forced.install("/forced", "echo System is booting up. >&2; exit 1")
    with pytest.raises(LinkError, match="booting up"):
        connect(board)


def test_nothing_is_typed_as_a_new_password_on_a_console(tmp_path):
    virtual = SerialBoard(tmp_path / "b", FAST, userland="busybox", shell="/expired")
    virtual.install(
        "/expired",
        "#!/bin/sh\nuntil [ $a ]; do printf 'b login: '; read a; done\n"
        "printf 'New password: '; read b && : >/changed\n",
    )
    with virtual, pytest.raises(LabError, match="expired"):
        connect(virtual.board())
    assert not virtual.host_path("/changed").exists()


def test_the_ssh_config_is_read_as_openssh_reads_it(tmp_path, monkeypatch):
    write(
        tmp_path / ".ssh/config",
        """
        Host board  # on the shelf
          HostName 127.0.0.1 # static
          Port 2201\t# forwarded
          IdentityFile ~/keys/100%%-%r
          ProxyCommand relay %h:%p --zone=%%p
          UseKeychain yes
        Match final all
          User tester
        """,
    )
    key, board = write(tmp_path / "keys/100%-tester", "a key"), Board(type="linux")
    (hop,), (other,) = route(board, SshLink(host="board")), route(board, SshLink(host="other", user="me"))
    assert (hop.host, hop.port, hop.user, hop.keys) == ("127.0.0.1", 2201, "tester", (key,))
    assert hop.proxy_command == "relay 127.0.0.1:2201 --zone=%p"
    assert (other.host, other.port, other.user, other.proxy_command) == ("other", 22, "me", None)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(LabError, match="install openssh-client"):
        route(board, SshLink(host="board"))
