"""Turning templates into pages, and putting files in place."""

import base64
import contextlib
import html
import re
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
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
# An underscore inside a word is plain text; "://", "www." and "@" would make a link.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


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


def _markdown_text(value: object, longest: int = 300) -> Markup:
    """Every value of a Markdown template passes through here, and stays text."""
    if isinstance(value, Markup):
        return value
    text = " ".join(printable(str(value)).split())
    text = html.escape(text[:longest] + "…" * bool(text[longest:]), quote=False)
    return Markup(_MARKDOWN.sub(r"\\\g<0>", text))


def _markdown_code(text: str) -> Markup:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return Markup(re.sub("[\n\t]", " ", printable(f"{fence} {text} {fence}")))


@cache
def _environment(*, is_markdown: bool) -> jinja2.Environment:
    # Jinja notices a changed template, but not a change to the options below, so they key the cache too.
    options = sha256(Path(__file__).read_bytes() + jinja2.__version__.encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("npu-farm") / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATES, TEMPLATES.parent.parent]),
        bytecode_cache=_OptionalCache(str(folder), f"{options}-%s.cache"),
        autoescape=True,
        auto_reload=False,
        finalize=_markdown_text if is_markdown else _harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A template can use each file of views/ under its own name.
    names = [path.stem for path in TEMPLATES.with_name("views").glob("[a-z]*.py")]
    environment.globals.update(
        {name: import_module(f"farm.report.views.{name}") for name in names},
        anchor=links.anchor,
        headline=headline,
        lot_link=links.lot_link,
        url_of=links.url_of,
        css_text=_css_text,
        as_text=_markdown_text,
        as_code=_markdown_code,
        style=_joined("css/*.css"),
        script=(script := _joined("js/*.js")),
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
    )
    return environment


def _joined(pattern: str) -> Markup:
    return Markup("".join(path.read_text(encoding="utf-8") for path in sorted(TEMPLATES.glob(pattern))))


def render(template: str, **values: object) -> str:
    """`template` is a file in `templates/`, or a path under `farm/`."""
    return "".join(in_pieces(template, **values))


def in_pieces(template: str, **values: object) -> Iterator[str]:
    """For a page that may be too large to hold."""
    return _environment(is_markdown=template.endswith(".md")).get_template(template).generate(values)


def replace_file(path: Path, text: str | Iterator[str]) -> None:
    """Write a file so that a reader sees the old one or the new one, whole."""
    try:
        write_whole(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {shown(path)}: {error.strerror}") from None
