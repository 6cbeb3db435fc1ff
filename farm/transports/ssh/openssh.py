"""ssh through the system's client, for servers that have only the SHA-1 algorithms paramiko has dropped."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from farm.errors import LabError, LinkError
from farm.host import clock
from farm.text import printable
from farm.transports.shell import login
from farm.transports.shell.pipes import Pipe, ProcessPipe
from farm.transports.ssh.hostkeys import HostKey, read_keys
from farm.transports.ssh.route import Hop, config_path

_LEGACY = {
    "HostKeyAlgorithms": "+ssh-rsa",
    "KexAlgorithms": "+" + ",".join(f"diffie-hellman-group{n}-sha1" for n in ("14", "-exchange", "1")),
    "Ciphers": "+aes128-cbc,aes256-cbc",
    "MACs": "+hmac-sha1",
}
_ALWAYS = {
    "CheckHostIP": "no",
    "ClearAllForwardings": "yes",
    "ControlPersist": "no",
    "GlobalKnownHostsFile": "/dev/null",
    "HashKnownHosts": "no",
    "IgnoreUnknown": "*",
    "LogLevel": "INFO",
    "NumberOfPasswordPrompts": "1",
    "RemoteCommand": "none",
    "UpdateHostKeys": "no",
}
_READY = "farm-logged-in"
_CLIENT_FAILED = 255
# The password stays in the environment, out of files and command lines.
_ASKPASS = """#!/bin/sh\ncase $1 in *assphrase*) exit 1;; esac\nprintf '%s\\n' "${}"\n"""


class OpenSshLink:
    """One master connection, which ends with its input and so with the harness. Pipes share it."""

    def __init__(self) -> None:
        if not shutil.which("ssh"):
            raise LabError("legacy: true needs the system's ssh client; install openssh-client")
        self._scratch = tempfile.TemporaryDirectory(prefix="farm-ssh-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        self._control = ["-S", str(self._folder / "control")]
        self._env = dict(os.environ)
        self._rsa_signatures = "^ssh-rsa"
        self._pipes: list[ProcessPipe] = []

    def connect(self, hops: Sequence[Hop]) -> None:
        try:
            complaint = self._start_master(hops, fresh=False)
            if "Permission denied" in complaint:
                # Servers list RSA signatures that they then refuse, so SHA-2 gets its turn after SHA-1.
                self._pipes.pop().close()
                self._rsa_signatures = "+ssh-rsa"
                complaint = self._start_master(hops, fresh=False)
            if complaint:
                raise _explain(hops, complaint)
            for number, hop in enumerate(hops):
                if shown := self._keys_shown(number, hop):
                    hop.known.check(shown[0])
        except BaseException:
            self.close()
            raise

    def present_key(self, hops: Sequence[Hop]) -> HostKey:
        """The key that the last host shows, whether or not it then accepts the login."""
        complaint = self._start_master(hops, fresh=True)
        if shown := self._keys_shown(len(hops) - 1, hops[-1]):
            return shown[0]
        raise _explain(hops, complaint)

    def _keys_shown(self, number: int, hop: Hop) -> list[HostKey]:
        return read_keys(self._folder / f"known{number}", hop.known.name)

    def _start_master(self, hops: Sequence[Hop], fresh: bool) -> str:
        """Returns the client's complaint, or "" once logged in."""
        proxy = (hops[0].proxy_command or "none").replace("%", "%%")
        for number, hop in enumerate(hops[:-1]):
            forward = ["-S", "none", "-W", f"[{hops[number + 1].host}]:{hops[number + 1].port}"]
            proxy = shlex.join([*self._client(number, hop, proxy, False), *forward, hop.link.host])
            proxy = proxy.replace("%", "%%")
        client = self._client(len(hops) - 1, hops[-1], proxy, fresh)
        argv = [*client, "-M", *self._control, hops[-1].link.host, f"echo {_READY}; exec cat"]
        self._pipes.append(master := ProcessPipe(argv, self._env))
        deadline = clock.now() + sum(hop.link.connect_timeout for hop in hops)
        greeting = complaint = b""
        try:
            while clock.now() < deadline:
                stdout, stderr = master.read(0.1)
                greeting, complaint = (greeting + stdout)[-4096:], complaint + stderr
                if _READY.encode() in greeting:
                    return ""
        except EOFError:
            master.close()
            words = login.server_words(greeting + complaint)
            if master.exit_code != _CLIENT_FAILED and login.is_final(words) and not fresh:
                raise LabError(f"{hops[-1].board} {login.refusal(words)}") from None
            return printable(complaint.decode(errors="replace")).strip() or "it closed the connection"
        return "it gave no answer in time"

    def _client(self, number: int, hop: Hop, proxy: str, fresh: bool) -> list[str]:
        # The client gets a copy, so that only `hostkeys` ever writes the shared file.
        known, keys = self._folder / f"known{number}", [] if fresh else hop.known.keys()
        known.write_text("".join(f"{hop.known.name} {key.kind} {key.blob}\n" for key in keys))
        options = _LEGACY | {"PubkeyAcceptedKeyTypes": self._rsa_signatures} if hop.link.legacy else {}
        options |= _ALWAYS | {
            "UserKnownHostsFile": f'"{known}"',
            "HostKeyAlias": hop.known.name,
            "StrictHostKeyChecking": "yes" if hop.known.policy == "strict" and not fresh else "accept-new",
            "BatchMode": "yes" if hop.password is None else "no",
            "ProxyCommand": proxy,
        }
        config = config_path()
        argv = ["ssh", "-T", "-F", str(config) if config.is_file() else "/dev/null"]
        argv += ["-p", str(hop.port), "-l", hop.user, *(f"-o{name}={text}" for name, text in options.items())]
        for key in hop.keys if hop.keys_are_chosen else ():
            argv += ["-i", str(key)]
        if hop.password is None:
            return argv
        variable, askpass = f"FARM_SSH_PASSWORD_{number}", self._folder / f"askpass{number}"
        self._env[variable] = hop.password
        askpass.write_text(_ASKPASS.replace("{}", variable))
        askpass.chmod(0o700)
        return ["env", f"SSH_ASKPASS={askpass}", "SSH_ASKPASS_REQUIRE=force", "DISPLAY=:", *argv]

    def open(self, command: str) -> Pipe:
        # Should the master be gone, this fails instead of making a new connection.
        client = ["ssh", "-T", "-F", "/dev/null", *self._control, "-oProxyCommand=false", "board", command]
        self._pipes.append(pipe := ProcessPipe(client))
        return pipe

    def close(self) -> None:
        pipes, self._pipes = self._pipes, []
        for pipe in pipes:
            pipe.kill()
        if pipes:
            pipes[0].close()
        self._scratch.cleanup()


def _explain(hops: Sequence[Hop], complaint: str) -> LabError:
    if "Host key verification failed" in complaint:
        named = [hop for hop in hops if f" {hop.known.name} " in complaint]
        return (named or hops)[-1].known.refuse()
    if mismatch := re.search(r"no matching [^.\n]*", complaint):
        return hops[-1].mismatch(mismatch[0])
    if "UNPROTECTED PRIVATE KEY" in complaint:
        return hops[-1].refusal(". Others can read the key file: chmod 600 it")
    if "Permission denied" in complaint or "Too many authentication failures" in complaint:
        return hops[-1].refusal()
    if re.search(r"^command-line|Bad configuration option|Bad owner", complaint, re.MULTILINE):
        return LabError(f"the system's ssh client refuses its settings: {complaint.splitlines()[0]}")
    return LinkError(f"cannot reach {hops[-1]}: {complaint.splitlines()[-1]}; check its power and address")
