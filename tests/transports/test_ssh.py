"""Logins, host keys, routes and old servers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr

from farm.errors import LabError, LinkError
from farm.transports.connect import connect, trust_host_key
from farm.transports.ssh.hostkeys import HostKey, KnownHost
from tests.support import free_port, wait_until, write
from tests.support.boards import Dropbear, LegacySsh, OpenSsh
from tests.support.boards.base import spawn
from tests.support.boards.ssh import make_key

PASSWORD = "pa ss'$x"
either_client = pytest.mark.parametrize("legacy", [False, True])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return tmp_path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("ssh") / "b", password=PASSWORD) as virtual:
        yield virtual


def board_of(virtual, folder, **ssh):
    return virtual.board(ssh=virtual.link["ssh"] | ssh, folder=folder)


def server_port(board):
    with connect(board) as shell:
        return int(shell.run("echo $SSH_CONNECTION").stdout.split()[-1])


def refusal(board):
    """The message of an error that must not lead to a retry or a power cycle."""
    with pytest.raises(LabError) as caught:
        connect(board)
    assert type(caught.value) is LabError
    return str(caught.value)


@either_client
def test_passwords(server, home, monkeypatch, legacy):
    board = board_of(server, home, key=None, password_env="BOARD_PASSWORD", legacy=legacy)
    assert "names no variable that is set" in refusal(board)
    monkeypatch.setenv("BOARD_PASSWORD", "wrong-one")
    assert "refused the login" in (message := refusal(board)) and "wrong-one" not in message
    monkeypatch.setenv("BOARD_PASSWORD", PASSWORD)
    assert server_port(board) == server.port
    from_labgrid = board_of(server, home, key=None, password=SecretStr(PASSWORD), legacy=legacy)
    assert server_port(from_labgrid) == server.port


@either_client
def test_root_with_no_password(home, legacy):
    with Dropbear(home / "b", no_password=True) as virtual:
        assert server_port(board_of(virtual, home, key=None, legacy=legacy)) == virtual.port


def test_agent_and_locked_key(server, home, monkeypatch):
    assert "ssh-add" in refusal(board_of(server, home, key=make_key(home / "locked", passphrase="secret")))
    monkeypatch.chdir(home)
    with spawn(["ssh-agent", "-D", "-a", "agent"], stdout=subprocess.DEVNULL) as agent:
        try:
            monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
            wait_until(lambda: subprocess.run(["ssh-add", server.key], capture_output=True).returncode == 0)
            assert server_port(board_of(server, home, key=None)) == server.port
        finally:
            agent.kill()


@either_client
def test_aliases_includes_and_jump_hosts(server, home, legacy):
    """The two servers share an address, and differ by port."""
    with Dropbear(home / "b") as inner:
        write(home / ".ssh/config", "Include lab/*\nHost *\n  HostName 127.0.0.1\n  User root\n")
        write(
            home / ".ssh/lab/boards",
            f"Host gate\n Port {server.port}\n IdentityFile {server.key}\n"
            f"Host inner\n Port {inner.port}\n IdentityFile {inner.key}\n ProxyJump gate\n",
        )
        logins = server.log.read_text().count("Accepted")
        assert server_port(inner.board(ssh={"host": "inner", "legacy": legacy})) == inner.port
        assert server_port(board_of(inner, inner.tmp, jump=server.link["ssh"], legacy=legacy)) == inner.port
        assert server.log.read_text().count("Accepted") == logins + 2
        assert len(inner.board().known_hosts.read_text().splitlines()) == 2


def test_an_old_server_is_told_apart_from_a_dead_one(home):
    with LegacySsh(home / "b") as virtual:
        assert "legacy: true" in refusal(board_of(virtual, home, legacy=False))


@either_client
def test_a_changed_host_key(home, legacy):
    with OpenSsh(home / "b", poor=True) as virtual:
        board = board_of(virtual, home, legacy=legacy)
        connect(board).close()
        virtual.power_off()
        virtual.change_host_key()
        virtual.power_on()
        assert "has changed" in (message := refusal(board)) and "`farm trust virtual`" in message
        assert server_port(board_of(virtual, home, host_key="ignore", legacy=legacy)) == virtual.port
        listed = subprocess.run(["ssh-keygen", "-lf", virtual.host_key], capture_output=True, text=True)
        assert trust_host_key(board) == listed.stdout.split()[1]
        assert server_port(board) == virtual.port


@either_client
def test_strict_needs_a_key_on_record(server, home, legacy):
    board = board_of(server, home, host_key="strict", legacy=legacy)
    assert "unknown" in refusal(board)
    key = server.host_key.with_suffix(".pub").read_text()
    known = write(home / ".ssh/known_hosts", f"[127.0.0.1]:{server.port} {key}")
    subprocess.run(["ssh-keygen", "-Hf", known], capture_output=True, check=True)
    assert server_port(board) == server.port


@either_client
def test_closed_and_silent_servers_are_link_errors(server, home, legacy):
    with pytest.raises(LinkError, match="refused"):
        connect(board_of(server, home, port=free_port(), legacy=legacy))
    server.freeze()
    try:
        with pytest.raises(LinkError, match="no answer"):
            connect(board_of(server, home, connect_timeout=0.3, legacy=legacy))
    finally:
        server.thaw()


def test_a_reboot_is_no_exit_status(home):
    with (
        OpenSsh(home / "b", poor=True) as virtual,
        connect(virtual.board()) as shell,
        pytest.raises(LinkError),
    ):
        shell.run("reboot")


def test_many_writers_lose_no_key(server, home):
    board = board_of(server, home)
    hosts = [KnownHost(board, f"board{number}", "accept-new") for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda host: host.check(HostKey("ssh-rsa", host.name)), hosts * 2))
    assert [host.keys() for host in hosts] == [[HostKey("ssh-rsa", host.name)] for host in hosts]


def test_a_pipe_ends_with_its_process_so_that_dropbear_keeps_the_next_one(home):
    with Dropbear(home / "b") as virtual, connect(virtual.board()) as shell:
        pipe = shell._link.open("exec >&- 2>&-; sleep 0.3; : >/tmp/ended")
        with pytest.raises(EOFError):
            while True:
                pipe.read(0.05)
        assert virtual.host_path("/tmp/ended").exists()
