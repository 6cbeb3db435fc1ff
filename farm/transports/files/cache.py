"""The board's deploy cache: one folder for each slot, kept between runs, with the oldest evicted first."""

import re
import shlex
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from farm.errors import DiskFull
from farm.text import size_text
from farm.transports.files.manifest import Manifest, Survey, holders, holders_script, manifest_folder
from farm.transports.files.staging import (
    Progress,
    StagedPush,
    free_space,
    free_space_script,
    no_room,
    read_free_space,
)
from farm.transports.shell import scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.sources import Payload, Tree

# The one folder of a slot that outlives a launch, for what is slow to make, such as a compiled graph.
KEPT = ".kept"
_MANIFEST = "slot-"
# Beside each manifest: when the slot was last used, by the host's clock since boards lack one, and its size.
_USE = "used-"
_USE_LINE = re.compile(rf"^{_USE}([^/\n]+)/(?:(\d+) (\d+))?", re.MULTILINE)
# Room for a file's last block, its folder and the manifest.
_OVERHEAD = 8192


class _Stock(NamedTuple):
    free: int | None
    others: list[tuple[int, int, str]]  # each other slot's last use, size and name, oldest first
    donors: dict[str, str]  # where the cache should already hold each file's content


class DeployCache:
    """`in_use` names the slots that another workload is running from, which are never evicted."""

    def __init__(self, shell: Shell, size_limit: int, in_use: Callable[[], Collection[str]] = tuple) -> None:
        self._in_use = in_use
        self._shell = shell
        self._size_limit = size_limit
        self._root = f"{shell.workdir}/cache"
        self._records = manifest_folder(shell)

    def deploy(
        self,
        slot: str,
        files: Mapping[str, Path | bytes],
        *,
        verify: bool = False,
        progress: Progress | None = None,
    ) -> str:
        """Make the slot hold these files and nothing else, bar `KEPT`. Returns its folder."""
        tree = Tree()
        for name, origin in files.items():
            tree.add(name, origin)
        if tree.size > self._size_limit:
            raise DiskFull(
                f"the files ({size_text(tree.size)}) exceed the deploy cache of {self._shell.name} "
                f"({size_text(self._size_limit)}); raise limits.cache_size in the inventory"
            )
        manifest = Manifest(self._shell, f"{self._root}/{slot}", tree, _MANIFEST + slot)
        note_use = f"echo {time.time_ns()} {tree.size} >{shlex.quote(f'{self._records}/{_USE}{slot}')}"
        with self._shell.operation():
            survey = manifest.survey(verify, also=note_use, find_strays=True)
            while strays := [name for name in survey.strays if name != KEPT]:
                self._shell.require(_removing(manifest.folder, strays), "remove an earlier launch's files")
                if tree.folders.isdisjoint(strays):
                    break
                survey = manifest.survey(verify, find_strays=True)
            if not survey.is_current:
                self._update(slot, manifest, survey, note_use, progress)
        return manifest.folder

    def _update(
        self, slot: str, manifest: Manifest, survey: Survey, note_use: str, progress: Progress | None
    ) -> None:
        landing = StagedPush(manifest, survey.changed)
        stock = self._take_stock(slot, landing, note_use)
        has_room = self._make_room(landing.size + _OVERHEAD * len(landing.files), stock, manifest)
        if not has_room:
            # The old version and the new do not fit side by side.
            self._evict(slot)
            survey = manifest.survey(verify=False)
            landing = StagedPush(manifest, survey.changed)
            stock = self._take_stock(slot, landing, note_use)
        landing.run(progress, stock.donors, _removing(manifest.folder, survey.blocked), has_room=has_room)
        excess = manifest.tree.size + sum(size for _, size, _ in stock.others) - self._size_limit
        while excess > 0 and stock.others:
            _, size, oldest = stock.others.pop(0)
            self._evict(oldest)
            excess -= size

    def _take_stock(self, slot: str, landing: StagedPush, note_use: str) -> _Stock:
        """Read free space, other slots and copies of the wanted files, and mark this slot as used."""
        records = shlex.quote(self._records)
        script = [
            "exec 2>/dev/null",
            free_space_script(self._root),
            f"printf '\\0'; [ -d {records} ] || mkdir -p {records}; {note_use}; cd {records} || exit",
            f'for f in {_USE}*; do [ -f "$f" ] && {{ read -r use <"$f"; echo "$f/$use"; }}; done',
            holders_script(_MANIFEST, {file.hash() for file in landing.files.values() if file.size}),
        ]
        space, _, listed = self._shell.chore("\n".join(script)).stdout.partition(b"\0")
        rows = _USE_LINE.findall(text := scripts.decode(listed))
        spared = (".", "..", slot, *self._in_use())
        return _Stock(
            read_free_space(space),
            sorted((int(used or 0), int(size or 0), name) for name, used, size in rows if name not in spared),
            _donors(self._shell, landing.files, text),
        )

    def _make_room(self, needed: int, stock: _Stock, manifest: Manifest) -> bool:
        """Evict other slots until `needed` bytes are free. False if even all of them were not enough."""
        free, others = stock.free, stock.others
        if free is None or free >= needed:
            return True
        # Nothing is evicted for a deploy that cannot fit anyway.
        usage = self._shell.chore(f"du -sk {shlex.quote(self._root)}").stdout.split()
        if usage and (most := free + int(usage[0]) * 1024) < manifest.tree.size:
            raise no_room(self._shell, self._root, manifest.tree.size, most)
        while others:
            self._evict(others.pop(0)[2])
            if (free_space(self._shell, self._root) or 0) >= needed:
                return True
        return False

    def _evict(self, slot: str) -> None:
        places = (f"{self._root}/{slot}", *(f"{self._records}/{kind}{slot}" for kind in (_MANIFEST, _USE)))
        self._shell.require(f"rm -rf {shlex.join(places)}", "evict from the deploy cache")


def cached_copies(shell: Shell, files: Mapping[str, Payload]) -> dict[str, str]:
    """Where the cache should already hold each of these files' content."""
    script = holders_script(_MANIFEST, {file.hash() for file in files.values()})
    listed = shell.chore(f"cd {shlex.quote(manifest_folder(shell))} || exit\n{script}").stdout
    return _donors(shell, files, scripts.decode(listed))


def _donors(shell: Shell, files: Mapping[str, Payload], listed: str) -> dict[str, str]:
    found = holders(listed, _MANIFEST)
    held = ((name, found.get(file.hash())) for name, file in files.items() if file.size)
    return {name: "/".join([shell.workdir, "cache", *place]) for name, place in held if place}


def _removing(folder: str, names: Iterable[str]) -> str:
    batches = scripts.batches(f"./{name}" for name in names)
    return "\n".join([f"cd {shlex.quote(folder)} || exit", *(f"rm -rf {batch} || exit" for batch in batches)])
