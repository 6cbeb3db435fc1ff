"""Fills the manual's tables of keys and commands from the code. `make docs` runs it.

A page asks for a table with `<!-- keys: CLASS -->` or `<!-- commands -->`, followed by `<!-- end -->`.
`<!-- keys: Probes as probes. -->` puts a prefix before each key, and commas join several classes.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import typer

from farm.cli import application
from farm.config.fields import parse_milliseconds, parse_seconds
from farm.runner.schema import key_meanings, sections
from farm.text import size_text

DOCS = Path(__file__).parent
MARKED = re.compile(r"(<!-- (keys: .+?|commands) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(titles: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (titles, *rows)]
    return "\n".join([lines[0], "|---" * lines[0].count(" | ") + "|---|", *lines[1:]]) + "\n"


def default_of(field) -> str:
    value = field.default
    parsers = [getattr(item, "func", None) for item in field.metadata]
    if field.is_required():
        return "Required"
    if not isinstance(value, bool | int | float | str) or value == "":
        return ""
    if isinstance(value, bool | str):
        return f"`{str(value).lower() if isinstance(value, bool) else value}`"
    if any(getattr(parser, "__name__", "") == "_size" for parser in parsers):
        return size_text(value)
    return f"{value:g}" + (
        " s" if parse_seconds in parsers else " ms" if parse_milliseconds in parsers else ""
    )


def key_rows(asked: str) -> Iterator[tuple[str, str, str]]:
    for name, _, prefix in (part.strip().partition(" as ") for part in asked.split(",")):
        fields = {field.alias or key: field for key, field in sections()[name].model_fields.items()}
        for key, meaning in key_meanings()[name].items():
            yield f"`{prefix}{key}`", default_of(fields[key]), meaning


def keys(asked: str) -> str:
    rows = list(key_rows(asked))
    if any(default for _, default, _ in rows):
        return table(("Key", "Default", "Meaning"), rows)
    return table(("Key", "Meaning"), [(key, meaning) for key, _, meaning in rows])


def commands() -> str:
    """Options that several commands share are listed once."""
    found = typer.main.get_command(application()).commands
    users: dict[tuple[str, str], list[str]] = {}
    rows = []
    for name, command in found.items():
        words = [f"farm {name}"]
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                word = (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs == -1)
                words.append(word if parameter.required else f"[{word}]")
            elif not parameter.hidden:
                value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
                shown = parameter.default not in (None, False, "", ())
                meaning = parameter.help + (f" Default: `{parameter.default}`." if shown else "")
                users.setdefault((f"`{', '.join(parameter.opts)}{value}`", meaning), []).append(name)
        rows.append((f"`{' '.join(words)}`", " ".join(command.help.split())))
    options = [(option, ", ".join(names), meaning) for (option, meaning), names in sorted(users.items())]
    return table(("Command", "Does"), rows) + "\n" + table(("Option", "Of", "Meaning"), options)


def filled(page: str) -> str:
    def fill(match: re.Match[str]) -> str:
        content = commands() if match[2] == "commands" else keys(match[2].removeprefix("keys: "))
        return f"{match[1]}\n{content}\n{match[3]}"

    return MARKED.sub(fill, page)


if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        if (new := filled(old := path.read_text())) != old:
            path.write_text(new)
