"""A folder on a board that holds releases. Whenever a step is cut short, `current` names a whole one.

    current -> releases/NAME
    releases/NAME/         its files, and its note
    .farm/history          the releases that passed their check, oldest first
    .farm/history.next     what that becomes; it exists from before a switch until the check has passed

The history is a list of names because boards have no clock.
"""

import itertools
import secrets
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from farm.config.deploy import Deploy
from farm.errors import CaseFailure, CommandTimeout, LabError
from farm.host.secrets import masked
from farm.jobs.deploy.release import NAME, NOTE, Release
from farm.lab.station import Station
from farm.results import Reason
from farm.text import exit_text, printable
from farm.transports.files.cache import cached_copies
from farm.transports.files.manifest import Manifest
from farm.transports.files.staging import StagedPush, free_space, no_room
from farm.transports.shell import checksums, scripts
from farm.transports.shell.sources import Tree

KEPT_RELEASES = 3
_NO_LINKS = 45
_SYNC = "{ sync -f releases 2>/dev/null || sync; }"

_STATE = f"""\
[ -e current ] && [ ! -L current ] && echo "a folder or file" || readlink current
printf '\\0'; cat .farm/history; printf '\\0'; cat .farm/history.next && echo pending
for d in releases/*; do printf '\\0%s\\0' "${{d#*/}}"; [ -L "$d" ] || cat "$d"/{NOTE}; done"""

# What `restart` starts must outlive our session, so it gets neither our tag, our terminal nor our pipes.
# The start of its output goes to the file $2, and the rest is dropped.
_DETACHED = """\
exec 3>&1 >/dev/null 2>&1
{ sh -c "$1" 2>&1 3>&-; echo "$?" >&3; } |
{ exec 3>&- 6<&0; (dd bs=1 count=8192 of="$2"; exec cat) <&6 6<&- & }"""


@dataclass(frozen=True)
class State:
    current: str | None
    history: list[str]
    upcoming: list[str] | None  # the history that an unfinished switch would have left
    releases: dict[str, Release | None]  # None for a folder that has no note of ours

    @property
    def release(self) -> Release | None:
        return self.releases.get(self.current or "")

    @property
    def previous(self) -> str | None:
        return next((name for name in reversed(self.history) if name != self.current), None)

    @property
    def is_settled(self) -> bool:
        """Whether the application was restarted on the current release, and passed its check."""
        return self.upcoming is None and self.history[-1:] == [self.current]


class Destination:
    def __init__(self, station: Station, keys: Deploy, env: Mapping[str, str]) -> None:
        self._station, self._keys, self._env = station, keys, env
        self._shell = station.shell
        self._to = self._shell.absolute(keys.to)

    def _require(self, script: str, purpose: str) -> bytes:
        return self._shell.require(
            f"cd {shlex.quote(self._to)} || exit\n{script}", f"{purpose} in {self._to}"
        )

    def read(self) -> State:
        """Raises CaseFailure if `current` is the user's own."""
        script = f"[ -e {shlex.quote(self._to)} ] || exit 0; cd {shlex.quote(self._to)} || exit\n{_STATE}; :"
        said = scripts.decode(self._shell.require(script, f"read {self._to}"))
        link, history, upcoming, *notes = said.split("\0") if said else ("", "", "")
        current = link.strip().removeprefix("releases/")
        if current and not (link.startswith("releases/") and NAME.fullmatch(current)):
            raise CaseFailure(
                f"{self._to}/current on {self._shell.name} is not a link that farm made, and was left alone",
                advice="move it away, or set deploy.to to another folder",
            )
        releases = {
            name: Release.read(name, note) for name, note in zip(notes[::2], notes[1::2], strict=False)
        }
        passed, planned = (list(filter(NAME.fullmatch, text.split())) for text in (history, upcoming))
        return State(current or None, passed, planned if upcoming else None, releases)

    def damage(self, name: str, release: Release | None) -> list[str]:
        """The entries of a release's folder that differ from its note, hashed afresh."""
        if release is None:
            return [NOTE]
        sound = self._sound_entries(name, release, check_modes=True)
        return [entry for entry in (*release.files, *release.links) if entry not in sound]

    def _sound_entries(self, name: str, release: Release, *, check_modes: bool) -> set[str]:
        algorithm = checksums.strongest(self._shell)
        hasher = checksums.program(self._shell, algorithm)
        programs = set(release.programs if check_modes else ())
        steps = [
            f"cd {shlex.quote(f'{self._to}/releases/{name}')} || exit; h={hasher}",
            'f() { v=; [ -f "$1" ] && [ ! -L "$1" ] && v=$($h <"$1"); echo "=${v%% *}"; }',
            'x() { if [ -x "$1" ]; then f "$1"; else echo =; fi; }',
            'l() { if [ "$(readlink "$1")" = "$2" ]; then echo =link; else echo =; fi; }',
            *(f"{'x' if file in programs else 'f'} {shlex.quote(f'./{file}')}" for file in release.files),
            *(shlex.join(["l", f"./{link}", target]) for link, target in release.links.items()),
        ]
        wanted = {file: hashes.get(algorithm) for file, hashes in release.files.items()}
        wanted |= dict.fromkeys(release.links, "link")
        found = scripts.decode(self._shell.chore("\n".join(steps)).stdout).split()
        return {entry for (entry, want), got in zip(wanted.items(), found, strict=False) if got == f"={want}"}

    def require_links(self) -> None:
        """Tried in the nearest folder that exists, so that a refusal leaves nothing behind."""
        name = f"{scripts.PARTIAL}-{secrets.token_hex(4)}"  # other boards may mount that folder too
        probe = f'p="$d/{name}"; true >"$p" && rm "$p" || exit'
        done = self._shell.chore(
            f'd={shlex.quote(self._to)}; while [ ! -d "$d/" ]; do d=${{d%/*}}; done\n'
            f'{probe}\nln -s x "$p" || exit {_NO_LINKS}; rm "$p"'
        )
        if done.exit_code == _NO_LINKS and b"No space" not in done.stderr:
            raise LabError(
                f"{self._to} on {self._shell.name} is on a file system with no symbolic links, such as FAT",
                evidence=["nothing was changed"],
                advice="set deploy.to to a folder on another, such as /data/local/tmp on Android",
            )
        if done.exit_code:
            raise self._shell.failure(f"write to {self._to}", done.stderr)

    def install(self, tree: Tree, release: Release, state: State) -> str:
        """Put a release beside the others, and return its name. Files come from the board where they can."""
        names = (f"{release.id}-{n}" if n > 1 else release.id for n in itertools.count(1))
        name = next(name for name in names if name not in state.releases and name != state.current)
        incoming = f"{self._to}/releases/.incoming"
        self._shell.require(f"rm -rf {shlex.quote(incoming)}", f"clear {incoming}")
        if (free := free_space(self._shell, incoming)) is not None and free < tree.size:
            raise no_room(self._shell, self._to, tree.size, free)
        held = {sha: file for file, sha in state.release.digests.items()} if state.release else {}
        donors = {
            file: f"{self._to}/current/{held[sha]}" for file, sha in release.digests.items() if sha in held
        }
        donors |= cached_copies(self._shell, tree.files)
        noted = tree.plus(NOTE, release.note)
        push = StagedPush(
            Manifest(self._shell, incoming, noted, "deploy"),
            [*sorted(noted.folders), *noted.files, *noted.links],
        )
        push.run(self._station.show_push, donors, has_room=True)
        if damaged := self.damage(".incoming", release):
            raise LabError(
                f"{damaged[0]} is damaged in {incoming} on {self._shell.name}", advice="check its storage"
            )
        self._require(f"{_SYNC}; mv releases/.incoming releases/{name}", "add a release")
        return name

    def activate(self, history: Sequence[str], fallback: str | None) -> Reason | None:
        """Make the last of `history` the live release. If it fails, go back, and return why."""
        write = f"mkdir -p .farm && printf '%s\\n' {' '.join(history)} >.farm/draft"
        self._require(f"{write} && mv -f .farm/draft .farm/history.next", "note the release")
        if not (failure := self._switch_and_restart(history[-1])):
            self._require(f"mv -f .farm/history.next .farm/history && {_SYNC}", "note the release")
            return None
        second = self._switch_and_restart(fallback)
        self._require("rm -f .farm/history.next", "note the release")
        evidence = [
            *failure.evidence,
            f"went back to {fallback}" if fallback else "there is no earlier release",
        ]
        if second and fallback:
            evidence.append(f"but then {second.what}, so the application may be down")
        return failure.model_copy(update={"evidence": evidence})

    def _switch_and_restart(self, name: str | None) -> Reason | None:
        # The one way to replace a link that is atomic in BusyBox, toybox and GNU alike.
        switch = (
            f"rm -f .farm/current && ln -s releases/{name} .farm/current && mv -f .farm/current . && "
            f'[ "$(readlink current)" = releases/{name} ]'
        )
        script = f"{_SYNC} && {switch if name else 'rm -f current'} && {_SYNC}"
        self._require(script, "switch the release")
        return self._run("restart", self._keys.restart, name) or (
            self._run("check", self._keys.check, name) if name else None
        )

    def _run(self, key: str, command: str | None, name: str | None) -> Reason | None:
        """Run the user's `restart` or `check`. Returns why it failed, if it did."""
        if command is None:
            return None
        self._station.status(f"running {key}")
        log = shlex.quote(f"{self._shell.tempdir}/{key}-{name}.log")
        detached = (
            f"exec $(command -v setsid) sh -c {shlex.quote(_DETACHED)} {key} {shlex.quote(command)} {log}"
        )
        # After a failure, the last of the output needs a moment to reach the log.
        script = (
            f"s=$(unset {scripts.TAG}; trap '' HUP; {detached})\n"
            f'[ "$s" = 0 ] && exit; sleep 0.2 || sleep 1; cat {log}; exit "${{s:-1}}"'
        )
        cwd, env = f"{self._to}/current" if name else self._to, {**self._env, "FARM_RELEASE": name or ""}
        advice = f"mend the release, or deploy.{key}"
        try:
            done = self._shell.run(script, timeout=self._keys.timeout, cwd=cwd, env=env)
        except CommandTimeout:
            advice = "start the application in the background, or raise deploy.timeout"
            return Reason(what=f"{key} did not end in {self._keys.timeout:g} s", advice=advice)
        if not done.exit_code:
            return None
        lines = masked(printable(done.stdout.decode(errors="replace"))).strip().splitlines()
        said = [f"it said: {line[:200]}" for line in lines[-1:]]
        return Reason(what=f"{key} {exit_text(done.exit_code)}", evidence=said, advice=advice)

    def prune(self, state: State, keep: Sequence[str | None]) -> None:
        """Remove other releases, file by file. Whatever was added to one, or edited in it, stays."""
        for name, release in state.releases.items():
            if release and name not in keep:
                ours = self._sound_entries(name, release, check_modes=False)
                folders = scripts.batches(f"./{folder}" for folder in reversed(release.folders))
                steps = [
                    f"cd releases/{name} || exit",
                    *(f"rm -f {batch} || exit" for batch in scripts.batches(f"./{entry}" for entry in ours)),
                    *(f"rmdir {batch}" for batch in folders),
                    f"rm -f {NOTE}; cd ..; rmdir {name}; :",
                ]
                self._require("\n".join(steps), "remove an old release")
