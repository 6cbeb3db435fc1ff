"""Reads a label file in any form: a class a line, a table, JSON, YAML, Python or TensorFlow's label map."""

import ast
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from farm.config.document import read_document
from farm.errors import ConfigError, Problem, UsageError
from farm.tasks.listed import cells_by
from farm.text import shown

_LONGEST_LITERAL = 1024**2  # Python's parser takes about a hundred times the text's size
_CODE_FENCE = re.compile(r"```\w*\n(.*\n)```\s*", re.DOTALL)
_PBTXT_ITEM = re.compile(r"\bitem\s*:?\s*\{([^{}]*)")
_PBTXT_FIELD = re.compile(r"""\b(id|name|display_name)\s*:\s*(?:"([^"\n]*)"|'([^'\n]*)'|(\d{1,9}))""")
MAX_CLASSES = 1_000_000

Line = tuple[int, str]

_NUMBERED = re.compile(r"\{?\s*(\d{1,9})(?:\s*[:,;]\s*|\s+)(.*?)")
_NAME_THEN_INDEX = re.compile(r"(\S.{0,500}?) ?[\t,;:] ?(\d{1,9})")
_EMPTY_CELLS = re.compile(r'(?:"")?(?:[,;\t](?:"")?)*')
_EXCEL_HINT = re.compile(r"\Asep=.$", re.MULTILINE)
_QUOTED = re.compile(r"""(["'])(.*)\1\s*[,}]?""")
# A lone `#`, `#cat` and `##ing` are classes in alphabets, tag sets and vocabularies.
_COMMENT = re.compile(r"(?:#+|//)\s+\S.*")
_TRAILING_COMMENT = re.compile(r"\s+#\s+\S.*")
_SENTENCE = re.compile(r"(?:\S+\s+){3,}\S*[.!?]|(?:[^\s,]+\s+){6,}\S+|.{8,}\u3002")
_INDEX_TITLE = re.compile(r"(?:(?:class|label|category)[ _]?)?(?:index|idx|id|no\.?|number|num)|#|序号|编号")
_NAME_TITLES = (  # the best first
    re.compile(r"(?:display|class|label|category)[ _]?name"),
    re.compile(r"names?|名称"),
    re.compile(r"labels?|class(?:es)?|category|description|类别|标签"),
)
_CODE = re.compile(r"[-+\d.,%]+|/[a-z]/\w+")  # a count, a weight, or an id of AudioSet or Open Images
_MOST_TITLE_LINES = 5
_WIDE_SPACE = "\u3000"  # a class of its own in Chinese and Japanese alphabets


def names_in(text: str, path: Path) -> list[str]:
    """By class index. A class that the file leaves out has an empty name."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _from_data(read_yaml(path), path)
    if fenced := _CODE_FENCE.fullmatch(text):  # copied from a page of Markdown
        text = fenced[1]
    if (literal := _python_literal(text)) is not None:
        return _from_data(literal, path)
    if suffix == ".json" or re.match(r'\s*(\[\s*["\[{]|\{\s*")', text):
        return _from_data(parse_json(text, path, "write a list or map of labels"), path)
    if "{" in text and re.search(r"(?m)^[ \t]*item\s*:?\s*\{", text):
        return _from_pbtxt(text, path)
    is_sheet = suffix in (".csv", ".tsv")
    lines = _content(_EXCEL_HINT.sub("", text) if is_sheet else text, is_sheet)
    filled = [(number, line) for number, line in lines if line]
    if (table := _from_table(filled, path, is_sheet)) is not None:
        return table
    return (
        _from_numbered(filled, path, is_sheet)
        or _from_indexed_names(filled, path)
        or _from_plain(lines, path)
    )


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


def parse_json(text: str, path: Path, advice: str, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}", advice=advice
        ) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{shown(path)}: its JSON is too deep or too large to read", advice=advice) from None


def read_yaml(path: Path) -> Any:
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


def _content(text: str, is_sheet: bool) -> list[Line]:
    """Numbered lines, less comments, a closing remark, and the blank lines around those."""
    lines: list[Line] = []
    commented = False
    for number, raw in enumerate(text.replace("\x1a", "").split("\n"), 1):
        line = raw.strip() or (_WIDE_SPACE if _WIDE_SPACE in raw else "")
        # In a vocabulary, a lone comma or a pair of quotes is a class.
        if (len(line) > 1 and not line.strip(",;\t ")) or (is_sheet and _EMPTY_CELLS.fullmatch(line)):
            line = ""  # a spreadsheet's empty row
        if line[:1] in "#/" and _COMMENT.fullmatch(line):
            commented = True
            while lines and not lines[-1][1]:
                lines.pop()
        elif line or not commented:
            lines.append((number, _TRAILING_COMMENT.sub("", line) if "#" in line else line))
            commented = False
    end = len(lines)
    for at in reversed(range(len(lines))):
        if not lines[at][1]:
            end = at
        elif not _SENTENCE.fullmatch(lines[at][1][:500]):
            break
    return lines[:end]


def _from_table(lines: Sequence[Line], path: Path, is_sheet: bool) -> list[str] | None:
    """Columns under a header, which may have a title above it."""
    for start, (header_line, header) in enumerate(lines[:_MOST_TITLE_LINES]):
        delimiter = next((mark for mark in "\t;,|" if mark in header), ",")
        titles = [title.lower() for title in cells_by(delimiter, header)]
        name_at = next(
            (at for form in _NAME_TITLES for at, t in enumerate(titles) if form.fullmatch(t)), None
        )
        index_at = next((at for at, title in enumerate(titles) if _INDEX_TITLE.fullmatch(title)), None)
        if index_at is None and len(titles) > 1 and not titles[0]:
            index_at = 0  # as pandas writes its index
        # `label` alone may be a class, so it is a header only in a file that says it is a table.
        stands_apart = not start or lines[start - 1][0] < header_line - 1
        if is_sheet and name_at is None and index_at is not None and len(titles) > 2 and all(titles):
            raise UsageError(f"{shown(path)}:{header_line}: call the column with the classes' names `name`")
        if name_at is None or (index_at is None and not (is_sheet and stands_apart)):
            continue
        entries = []
        for position, (number, line) in enumerate(lines[start + 1 :]):
            if is_sheet and line.count('"') % 2 and re.search(r'(?:^|[,;\t])"[^"]*$', line):
                raise UsageError(f"{shown(path)}:{number}: a cell runs over two lines; join them")
            row = cells_by(delimiter, line)
            if name_at == len(titles) - 1 < len(row) - 1:  # a name with commas, written without quotes
                row[name_at:] = [", ".join(filter(None, row[name_at:]))]
            row += [""] * (len(titles) - len(row))
            index = str(position) if index_at is None else row[index_at].removesuffix(".0")
            if not re.fullmatch(r"\d{1,9}", index):
                if not re.fullmatch(r"n\d{8}", index):
                    raise UsageError(
                        f"{shown(path)}:{number}: '{index[:40]}' is not a class index; correct it"
                    )
                index, row[name_at] = str(position), f"{index} {row[name_at]}"
            entries.append((number, int(index), row[name_at]))
        return by_index(entries, path)
    return None


def _from_numbered(lines: Sequence[Line], path: Path, is_sheet: bool) -> list[str] | None:
    """Lines that all start with their index, below any title."""
    first = next((at for at, line in enumerate(lines[:_MOST_TITLE_LINES]) if _NUMBERED.fullmatch(line[1])), 0)
    entries = []
    for number, line in lines[first:]:
        if not (match := _NUMBERED.fullmatch(line)):
            return None
        entries.append((number, int(match[1]), _unquoted(match[2])))
    # "20 km/h" and "30 km/h" are names, not numbered lines: numbering starts at 0 or 1.
    if not entries or min(index for _, index, _ in entries) > 1:
        return None
    if first and (len(entries) < 2 or entries[0][1] != 0):
        return None  # "none", "1 finger" and "2 fingers" are three names
    stems = {name.lower().removesuffix("s") for *_, name in entries}
    is_spaced = all(re.match(r"\d+ +[^\W\d]", line) for _, line in lines[first:])
    if is_spaced and 2 * len(stems) <= len(entries):
        return None  # and so are "1 finger", "2 fingers" and "3 fingers", since no two classes have one name
    are_codes = all(_CODE.fullmatch(name) for *_, name in entries)
    if are_codes and (first or is_sheet) and any(name != str(index) for _, index, name in entries):
        raise UsageError(
            f"{shown(path)}:{lines[0][0]}: neither column seems to hold the classes' names",
            advice="add a column of them, or start the file with `index,name` if the second one does",
        )
    return by_index(entries, path)


def _from_indexed_names(lines: Sequence[Line], path: Path) -> list[str] | None:
    """Lines such as `cat,0`, whose numbers count the classes from 0."""
    entries = []
    for number, line in lines:
        if not (match := _NAME_THEN_INDEX.fullmatch(line)):
            return None
        entries.append((number, int(match[2]), _unquoted(match[1])))
    counted = sorted(index for _, index, _ in entries) == [*range(len(entries))]
    # "shelf:0" and "shelf:1" are two names.
    return by_index(entries, path) if counted and len({name for *_, name in entries}) > 1 else None


def _from_plain(lines: Sequence[Line], path: Path) -> list[str]:
    if blank := next((number for number, line in lines if not line), None):
        raise UsageError(
            f"{shown(path)}:{blank}: a blank line would shift the classes after it; "
            "delete it, or name that class"
        )
    return [_unquoted(line) for _, line in lines]


def _unquoted(name: str) -> str:
    match = name.startswith(("'", '"')) and _QUOTED.fullmatch(name)
    return match[2] if match else name


def by_index(entries: Sequence[tuple[int, int, str]], path: Path) -> list[str]:
    """`entries` are a line's number (0 where none is known), an index and a name."""
    names: dict[int, str] = {}
    for line, index, name in entries:
        if index in names or not 0 <= index < MAX_CLASSES:
            place = f"{shown(path)}:{line}" if line else shown(path)
            wrong = (
                "listed twice; keep one" if index in names else f"outside the limit of 0 to {MAX_CLASSES:,}"
            )
            raise UsageError(f"{place}: class {index} is {wrong}")
        names[index] = name
    return [names.get(index, "") for index in range(max(names, default=-1) + 1)]
