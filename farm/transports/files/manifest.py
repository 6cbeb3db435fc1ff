"""The record of what a push put in a folder, and the survey that compares it with the folder today.

A manifest lists each entry's content, then the board's own signature of each: mode, size, inode and times.
A file is taken as unchanged only while its signature is, and only until the board next boots, since a power
cut can keep a file's size and lose its content.
"""

import posixpath
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, unquote

from farm.transports.shell import checksums, scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.sources import Tree

_ENTRY = re.compile(r"^= (\S+) (\S+)$", re.MULTILINE)
_SIGNATURE = re.compile(r"^([-a-z][-a-zA-Z]{9}\S* \d+[^|\n]*)\|\./(.*)$", re.MULTILINE)
_BOOT = re.compile(r"^boot .*$", re.MULTILINE)
_FOLDER = "folder"
_LISTING = "\n--farm-listing--\n"


@dataclass
class Survey:
    """How a folder on the board differs from a tree."""

    changed: list[str]
    # What the folder holds beyond the tree, if the survey was asked to look.
    strays: list[str]
    # Names that hold a folder or a device where a file has to go.
    blocked: list[str]
    folder_exists: bool
    is_recorded: bool

    @property
    def is_current(self) -> bool:
        return self.folder_exists and self.is_recorded and not self.changed


class Manifest:
    def __init__(self, shell: Shell, folder: str, tree: Tree, key: str) -> None:
        self.shell = shell
        self.folder = folder
        self.tree = tree
        self.path = f"{manifest_folder(shell)}/{key}"

    def survey(self, verify: bool, also: str = "", *, find_strays: bool = False) -> Survey:
        """One round trip, unless files have to be hashed. `also` is shell text to run in the same trip."""
        path = shlex.quote(self.path)
        # Each missing file would cost a complaint, and each complaint a packet.
        script = f"exec 2>/dev/null\n{also}\n[ -f {path} ] && cat {path}\nprintf '\\0'\n{self._signatures}"
        script += f"\n{self._listing()}" if find_strays else ""
        before, _, listed = scripts.decode(self.shell.chore(script).stdout).rpartition(_LISTING)
        then, _, now = (before or listed).rpartition("\0")
        recorded = {unquote(name, errors="surrogateescape"): what for what, name in _ENTRY.findall(then)}
        present = {name: signature for signature, name in _SIGNATURE.findall(now)}
        untouched = set()
        if _BOOT.findall(then) == _BOOT.findall(now):
            untouched = {
                name for signature, name in _SIGNATURE.findall(then) if present.get(name) == signature
            }

        tree = self.tree
        trusted = {name for name in tree.folders if present.get(name, " ")[0] in "dl" and name in recorded}
        vouched = untouched & recorded.keys() - (tree.files.keys() if verify else set())
        wanted = {name: self._describe(name) for name in vouched - tree.folders}
        trusted |= {name for name, what in wanted.items() if recorded[name] == what}
        differing = {name for name, what in wanted.items() if _content(recorded[name]) != _content(what)}
        doubtful = {
            name: source
            for name, source in tree.files.items()
            if name not in trusted
            and name not in differing
            and _could_be(present.get(name), source.size, source.mode)
        }
        same = trusted | checksums.matching(
            self.shell, self.folder, doubtful, checksums.strongest(self.shell)
        )

        leaves = [*tree.files, *tree.links]
        found = {path[2:] for path in listed.split("\0") if before and path.startswith("./")}
        # A link in a folder's place is itself the stray: what lies behind it is not ours.
        displaced = [name for name in found & tree.folders if present.get(name, "d")[0] != "d"]
        return Survey(
            changed=[name for name in (*sorted(tree.folders), *leaves) if name not in same],
            strays=[min(displaced)] if displaced else sorted(found - tree.folders - set(leaves)),
            blocked=[name for name in leaves if present.get(name, "-")[0] not in "-l"],
            folder_exists="\nhere\n" in now,
            is_recorded=bool(then) and not doubtful and recorded.keys() <= {*tree.folders, *leaves},
        )

    def record(self) -> str:
        """Shell text that writes the manifest. A full or read-only workdir only slows the next push."""
        # `quote` leaves no character that is special within single quotes, or to `echo`.
        lines = "\n".join(f"= {self._describe(name)} {quote(scripts.encode(name))}" for name in self._names)
        path = shlex.quote(self.path)
        return (
            f"{{ [ -d {shlex.quote(posixpath.dirname(self.path))} ] || "
            f"mkdir -p {shlex.quote(posixpath.dirname(self.path))}\n"
            f"(echo '{lines}'\n{self._signatures}) >{path}; }} 2>/dev/null || :"
        )

    @cached_property
    def _names(self) -> list[str]:
        return [*sorted(self.tree.folders), *self.tree.files, *self.tree.links]

    def _describe(self, name: str) -> str:
        if source := self.tree.files.get(name):
            return f"{source.hash()}:{source.mode:o}@{source.witness}".rstrip("@")
        if name in self.tree.links:
            return f"link:{quote(scripts.encode(self.tree.links[name]))}"
        return _FOLDER

    def _listing(self) -> str:
        """Shell text that prints what the tree's folders hold."""
        folders = shlex.join([".", *(f"./{name}" for name in sorted(self.tree.folders))])
        return (
            f"set +f; printf {shlex.quote(_LISTING)}; for d in {folders}; do\n"
            'for g in "*" ".[!.]*" "..?*"; do set -- "$d"/$g\n'
            '{ [ -e "$1" ] || [ -L "$1" ]; } && printf \'%s\\0\' "$@"; done; done'
        )

    @cached_property
    def _signatures(self) -> str:
        steps = [
            'read -r boot </proc/sys/kernel/random/boot_id; echo "boot $boot"',
            f"cd {shlex.quote(self.folder)} || exit; echo here; export TZ=UTC0 LC_ALL=C",
        ]
        for batch in scripts.batches(f"./{name}" for name in self._names):
            if "stat" in self.shell.facts.tools:
                steps.append(f"stat -c '%A %s %i %y %z|%n' {batch}")
            else:
                steps.append(
                    f'set -f; for f in {batch}; do [ -f "$f" ] && [ "$f" -nt {shlex.quote(self.path)} ] && '
                    'new=new || new=; set -- $(ls -lnid "$f"); '
                    '[ -z "$1" ] || printf \'%s|%s\\n\' "$2 $6 $1 $7 $8 $9$new" "$f"; done'
                )
        return "\n".join(steps)


def manifest_folder(shell: Shell) -> str:
    return f"{shell.workdir}/.manifests"


def holders_script(prefix: str, digests: set[str]) -> str:
    """Shell text, for the manifests' folder, that prints what `holders` reads."""
    patterns = (f"-e{digest}" for digest in sorted(digests))
    return "\n".join(f"grep -F {batch} {prefix}* /dev/null" for batch in scripts.batches(patterns))


def holders(output: str, prefix: str) -> dict[str, tuple[str, str]]:
    """For each digest that a manifest named `prefix`... lists: the rest of that name, and the entry's."""
    lines = re.findall(rf"^{prefix}(.+):= (\w+):\d+ (\S+)$", output, re.MULTILINE)
    return {digest: (key, unquote(name, errors="surrogateescape")) for key, digest, name in lines}


def _content(description: str) -> str:
    return description.partition("@")[0]


def _could_be(signature: str | None, size: int, mode: int) -> bool:
    if not signature:
        return False
    permissions, found_size = signature.split()[:2]
    return permissions[0] == "-" and found_size == str(size) and (permissions[3] == "x") == bool(mode & 0o100)
