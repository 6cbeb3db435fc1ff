"""Tells a label file's form, and reads the structured ones: JSON, YAML, Python and TensorFlow's."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from farm.errors import ConfigError, Problem, UsageError
from farm.tasks.label_lines import by_index, names_in_lines
from farm.text import shown

_LONGEST_LITERAL = 1024**2  # Python's parser takes about a hundred times the text's size
_CODE_FENCE = re.compile(r"```\w*\n(.*\n)```\s*", re.DOTALL)
_PBTXT_ITEM = re.compile(r"\bitem\s*:?\s*\{([^{}]*)")
_PBTXT_FIELD = re.compile(r"""\b(id|name|display_name)\s*:\s*(?:"([^"\n]*)"|'([^'\n]*)'|(\d{1,9}))""")


def names_in(text: str, path: Path) -> list[str]:
    """By class index. A class that the file leaves out has an empty name."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _from_data(_read_yaml(path), path)
    if fenced := _CODE_FENCE.fullmatch(text):  # copied from a page of Markdown
        text = fenced[1]
    if (literal := _python_literal(text)) is not None:
        return _from_data(literal, path)
    if suffix == ".json" or re.match(r'\s*(\[\s*["\[{]|\{\s*")', text):
        return _from_data(_parse_json(text, path), path)
    if "{" in text and re.search(r"(?m)^[ \t]*item\s*:?\s*\{", text):
        return _from_pbtxt(text, path)
    return names_in_lines(text, path)


def _python_literal(text: str) -> Any:
    """A list or a dict as `print` writes it, or None. What starts as JSON does is left to that."""
    if len(text) > _LONGEST_LITERAL or not re.match(r"\s*(\[\s*'|\{\s*['\d])", text):
        return None
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _from_pbtxt(text: str, path: Path) -> list[str]:
    """The label map of TensorFlow's Object Detection API."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    entries, line, counted = [], 1, 0
    for item in _PBTXT_ITEM.finditer(text):
        line, counted = line + text.count("\n", counted, item.start()), item.start()
        fields = {key: "".join(forms) for key, *forms in _PBTXT_FIELD.findall(item[1])}
        name = fields.get("display_name") or fields.get("name")
        if not (name and re.fullmatch(r"\d{1,9}", fields.get("id", ""))):
            raise UsageError(f"{shown(path)}:{line}: give this item an id and a name")
        entries.append((line, int(fields["id"]), name))
    return by_index(entries, path)


def _parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{shown(path)}: is not a list or map of labels") from None


def _read_yaml(path: Path) -> Any:
    from farm.config.document import read_document

    problems: list[Problem] = []
    document = read_document(path, problems)
    if document is None:
        raise ConfigError(problems)
    return document


def _from_data(data: Any, path: Path) -> list[str]:
    if isinstance(data, dict):
        data = next((data[key] for key in ("id2label", "labels", "names", "label_list") if key in data), data)
    if isinstance(data, list):
        return [_name(item, path) for item in data]
    if isinstance(data, dict) and all(re.fullmatch(r"\d{1,9}", str(key)) for key in data):
        return by_index([(0, int(key), _name(item, path)) for key, item in data.items()], path)
    if isinstance(data, dict) and all(isinstance(index, int) for index in data.values()):
        return by_index([(0, index, str(name)) for name, index in data.items()], path)
    raise UsageError(f"{shown(path)}: write the labels as a list, or as a map from index to name")


def _name(item: Any, path: Path) -> str:
    parts = item if isinstance(item, list) else [item]  # Keras pairs a synset id with each name
    if not all(isinstance(part, str | int) for part in parts):
        raise UsageError(f"{shown(path)}: a label must be text, not {json.dumps(item, default=str)[:40]}")
    return " ".join(map(str, parts)).strip()
