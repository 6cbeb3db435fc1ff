"""Boards behind OpenSSH and dropbear, on loopback."""

import contextlib
import getpass
import shlex
import shutil
import subprocess

import psutil

from tests.support import free_port, need, write
from tests.support.boards.base import VirtualBoard, is_listening
from tests.support.boards.rootfs import PATH, program


def make_key(path, kind="ed25519", passphrase=""):
    need(program("ssh-keygen"), "openssh-client")
    path.unlink(missing_ok=True)
    size = ["-b", "2048"] if kind == "rsa" else []
    subprocess.run(["ssh-keygen", "-q", "-t", kind, *size, "-N", passphrase, "-f", path], check=True)
    return path


class SshBoard(VirtualBoard):
    """`key` logs in as `user`. With `password`, so does that; with `no_password`, anyone does."""

    key_kind = "ed25519"

    def __init__(self, tmp, *, no_password=False, **options):
        super().__init__(tmp, **options)
        self.no_password = no_password
        self.port = free_port()
        self.user = "root" if self.isolated else getpass.getuser()
        self.key = make_key(self.tmp / "id", self.key_kind)
        self.host_key = self.tmp / "host_key"
        self.change_host_key()

    @property
    def link(self):
        return {"ssh": {"host": "127.0.0.1", "port": self.port, "user": self.user, "key": str(self.key)}}

    def sessions(self):
        """The daemon's processes, less the one that listens."""
        daemons = []
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                daemons += [process] if process.name().startswith(("sshd", "dropbear")) else []
        return daemons[1:]

    def cut_link(self):
        for session in self.sessions():
            with contextlib.suppress(psutil.NoSuchProcess):
                session.kill()

    def _boot(self):
        self._start(shlex.join(self._daemon()))
        self._wait_for(lambda: is_listening(self.port))


class OpenSsh(SshBoard):
    """Without root it still runs, but on this machine's own file system. `config` adds to sshd's."""

    needs_root = False
    algorithms = ""

    def __init__(self, tmp, *, poor=False, config="", **options):
        need(program("sshd"), "openssh-server")
        super().__init__(tmp, userland="r329" if poor else "debian", **options)
        self.config = config

    def change_host_key(self):
        """As a re-flash does. It shows from the next power-on."""
        make_key(self.host_key, self.key_kind)

    def _daemon(self):
        # Without namespaces, `reboot` would be this machine's.
        write(self.tmp / "bin/reboot", "#!/bin/sh\nexit 1\n")
        guarded = f"{self.tmp}/bin:{PATH}"
        write(self.tmp / ".profile", f"PATH={shlex.quote(guarded)}\n")
        settings = [
            self.config,
            self.algorithms,
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.key}.pub"',
            f"PermitEmptyPasswords {'yes' if self.no_password else 'no'}",
            f"PasswordAuthentication {'yes' if self.isolated else 'no'}",
            f'SetEnv "PATH={PATH}"' if self.isolated else f'SetEnv "PATH={guarded}" "HOME={self.tmp}"',
            "PermitRootLogin yes\nStrictModes no\nUsePAM no\nPidFile none\nMaxStartups 200\nPermitUserRC no",
            "Subsystem sftp internal-sftp" if not self.algorithms else "",
        ]
        config = write(self.tmp / "sshd_config", "\n".join(settings) + "\n")
        return [self._inside(program("sshd")), "-De", "-f", str(config)]


class LegacySsh(OpenSsh):
    """Only SHA-1 algorithms and no sftp, as on old vendor images."""

    key_kind = "rsa"
    algorithms = (
        "KexAlgorithms diffie-hellman-group14-sha1\nHostKeyAlgorithms ssh-rsa\n"
        "PubkeyAcceptedAlgorithms ssh-rsa\nMACs hmac-sha1\nCiphers aes128-ctr"
    )

    @property
    def link(self):
        return {"ssh": super().link["ssh"] | {"legacy": True}}


class Dropbear(SshBoard):
    """BusyBox alone: no sftp, scp or bash."""

    def __init__(self, tmp, *, poor=False, **options):
        need(program("dropbear"), "dropbear-bin")
        super().__init__(tmp, userland="r329" if poor else "busybox", **options)
        (self.root / "root/.ssh").mkdir(mode=0o700)
        shutil.copy(f"{self.key}.pub", self.root / "root/.ssh/authorized_keys")

    def change_host_key(self):
        self.host_key.unlink(missing_ok=True)
        command = [program("dropbearkey"), "-t", "ed25519", "-f", self.host_key]
        subprocess.run(command, check=True, capture_output=True)

    def _daemon(self):
        options = ["-FE", "-r", str(self.host_key), "-p", f"127.0.0.1:{self.port}"]
        return [self._inside(program("dropbear")), *options, *(["-B"] if self.no_password else [])]
