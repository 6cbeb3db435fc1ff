"""The starter workspace. Its one source is the repository's own `devices/` and `suites/`."""

import json
from collections.abc import Iterator
from pathlib import Path

from farm.errors import UsageError
from farm.text import shown

_PACKAGE = Path(__file__).parent.parent
# A wheel carries a copy; a checkout has the originals beside the package.
STARTER = _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent

_GITIGNORE = b"/reports/\n.farm/\n.pytest_cache/\n__pycache__/\n"


def write_starter(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yields each file, and whether it was written: one that exists is left as it is."""
    try:
        (folder / "reports").mkdir(parents=True, exist_ok=True)
        for name, content in _files():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    file.write(content)
            except FileExistsError:
                yield path, False
            else:
                yield path, True
    except OSError as error:
        raise UsageError(f"cannot write a workspace in {shown(folder)}: {error.strerror}") from None


def _files() -> Iterator[tuple[Path, bytes]]:
    from farm.runner.schema import KINDS, json_schema

    for source in sorted([*STARTER.glob("devices/**/*"), *STARTER.glob("suites/**/*")]):
        name = source.relative_to(STARTER)
        if source.is_file() and not any(part.startswith((".", "__")) for part in name.parts):
            yield name, source.read_bytes()
    for kind in KINDS:
        yield Path("schemas", f"{kind}.schema.json"), json.dumps(json_schema(kind), indent=1).encode() + b"\n"
    yield Path(".gitignore"), _GITIGNORE
