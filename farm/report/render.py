"""Turning templates into pages, and putting files in place."""

import base64
import contextlib
import hashlib
from functools import cache
from importlib import import_module
from pathlib import Path

import jinja2
import platformdirs
from jinja2.bccache import Bucket
from markupsafe import Markup

from farm.errors import UsageError
from farm.host.files import write_whole
from farm.report import links
from farm.report.job_page import headline
from farm.text import printable, shown

TEMPLATES = Path(__file__).parent / "templates"
# The files of views/ that a template can use, each under its own name.
_VIEWS = (
    "answers",
    "boards",
    "conditions",
    "formatting",
    "metrics",
    "nights",
    "plots",
    "status",
    "sweeps",
    "trends",
)


class _OptionalCache(jinja2.FileSystemBytecodeCache):
    """Compiled templates. A cache that is damaged or cannot be written costs time, never the report."""

    def load_bytecode(self, bucket: Bucket) -> None:
        # Unpickling a damaged file can raise anything.
        with contextlib.suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def _harmless(value: object) -> object:
    """Every value passes through here before it is escaped."""
    return printable(value) if type(value) is str and not value.isprintable() else value


def _css_text(text: str) -> Markup:
    """A CSS string in which nothing can end the string or the style sheet."""
    spelled = (c if c.isascii() and c.isalnum() else f"\\{ord(c):06x}" for c in printable(text))
    return Markup(f'"{"".join(spelled)}"')


@cache
def _environment() -> jinja2.Environment:
    # Jinja notices a changed template, but not a change to the options below, so they key the cache too.
    options = _sha256(Path(__file__).read_bytes() + jinja2.__version__.encode()).hex()[:12]
    folder = platformdirs.user_cache_path("npu-farm") / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATES, TEMPLATES.parent.parent]),
        bytecode_cache=_OptionalCache(str(folder), f"{options}-%s.cache"),
        autoescape=True,
        auto_reload=False,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = _joined("js/*.js")
    environment.globals.update(
        {name: import_module(f"farm.report.views.{name}") for name in _VIEWS},
        anchor=links.anchor,
        headline=headline,
        lot_link=links.lot_link,
        url_of=links.url_of,
        css_text=_css_text,
        style=Markup(_joined("css/*.css")),
        script=Markup(script),
        script_hash=base64.b64encode(_sha256(script.encode())).decode(),
    )
    return environment


def _joined(pattern: str) -> str:
    return "".join(path.read_text(encoding="utf-8") for path in sorted(TEMPLATES.glob(pattern)))


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def render(*templates: str, **values: object) -> str:
    """Draw the first template that exists. Each is a file in `templates/`, or a path under `farm/`."""
    return _environment().select_template(templates).render(values)


def replace_file(path: Path, text: str) -> None:
    """Write a file so that a reader sees the old one or the new one, whole."""
    try:
        write_whole(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {shown(path)}: {error.strerror}") from None
