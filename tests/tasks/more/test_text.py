"""CTC decoding, dictionaries, lists of lines and the character error rate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.config.answers import Accuracy
from farm.errors import CaseFailure, UsageError
from farm.tasks.text.ctc import Dictionary, read_line
from farm.tasks.text.lines import read_lines
from tests.tasks.more.support import Kept, against_reference, photo, quantised, scored, verdicts
from tests.tasks.support import outcome_of, task_of, tensor

ENTRIES = ["a", "b", "#", ",", "\u3000", "\u00e9"]


def steps(text, classes=("", *ENTRIES, " ")):
    """Each letter lasts two steps, and a blank follows it."""
    return np.eye(len(classes))[
        [classes.index(one) for letter in text for one in (letter, letter, "")] or [0, 0]
    ][None]


def reader(tmp_path, entries=ENTRIES, **keys):
    (tmp_path / "dict.txt").write_text("\n".join(entries) + "\n", encoding="utf-8")
    return task_of(task="text", labels=tmp_path / "dict.txt", **keys)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text([*ENTRIES, " "], min_size=3, max_size=12))
def test_any_text_is_read_back_from_every_layout(text):
    scores, dictionary = steps(text), Dictionary.parse("\n".join(ENTRIES), "dict.txt")
    layouts = [
        tensor(one) for one in (scores, scores.transpose(1, 0, 2), scores.transpose(0, 2, 1), 9 * scores - 4)
    ]
    for output in (*layouts, quantised(scores), tensor(scores.argmax(2), "int64")):
        assert read_line(output, dictionary).text == text


@pytest.mark.parametrize(
    ("entries", "classes", "blank"),
    [
        (["a", "b", " "], ("", "a", "b", " ", " "), None),
        (["a ", "b "], ("", "a", "b", " "), None),
        (["ab"], ("", "a", "b", " "), None),
        (["a", "b"], ("a", "b", " ", ""), "last"),
        (["a", "b", " "], ("", "a", "b", " "), "first"),
        (["a", "b", " "], ("a", "b", " ", ""), "last"),
        (["a", "b", " ", "-"], ("a", "b", " ", ""), "last"),
        (["<blank>", "a", "b", " "], ("", "a", "b", " "), "first"),
    ],
)
def test_the_blank_may_be_first_or_last(tmp_path, entries, classes, blank):
    task = reader(tmp_path, entries, task_options={"blank": blank})
    assert outcome_of(task, steps("aa b", classes)).result.text == "aa b"


@pytest.mark.parametrize("entries", [ENTRIES[1:], [*ENTRIES, "x"], [*ENTRIES, *"xy"], [*ENTRIES, *"wxyz"]])
def test_a_dictionary_of_the_wrong_length_is_named_with_its_fix(tmp_path, entries):
    said = f"dict.txt: has {len(entries)} entries, and the model's 8 classes take 6.*use the model's own"
    with pytest.raises(CaseFailure, match=said):
        outcome_of(reader(tmp_path, entries), steps("abab"))


def test_a_line_fills_the_height_and_is_padded_on_the_right(tmp_path):
    task = reader(tmp_path, preprocess={"size": [32, 320]})
    fits = [task.fit(photo(tmp_path / "a.png", width, 48)) for width in (101, 900)]
    assert [(fit.scaled, fit.corner) for fit in fits] == [((68, 32), (0, 0)), ((320, 32), (0, 0))]


@pytest.mark.parametrize(
    "written",
    [
        'a 1.png\t#42, "Gate" B\nb.png\t# x\n',
        '\ufeffPlates\r\n\r\nfile\ttext\r\n.\\a 1.png\t#42, "Gate" B\r\n\t\r\nb.png\t# x\t\r\n',
        'file,text\na 1.png,"#42, ""Gate"" B"\n"b.png",# x\n',
        'a 1.png;"#42, ""Gate"" B";\nb.png; # x\n',
        '# by hand\na 1.png #42, "Gate" B\nb.png # x',
    ],
)
def test_a_list_keeps_its_text_however_it_was_saved(tmp_path, written):
    files = [photo(tmp_path / name).path for name in ("a 1.png", "b.png")]
    (tmp_path / "list.txt").write_bytes(written.encode())
    assert read_lines(Accuracy(dataset=tmp_path / "list.txt")) == [
        (files[0], '#42, "Gate" B'),
        (files[1], "# x"),
    ]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("a.png\tx\nc.png\ty", "list.txt:2: .*c.png does not exist"),
        ("a.png\tx\nand more", "list.txt:2: write a photo's path"),
        ("a.png\tx\na.png", "list.txt:2: write a photo's path"),
        ("a.png,12,50", "list.txt:1: has more than two columns"),
        ('a.png\t[{"transcription": "x"}]', "list.txt:1: this is a list for a text detector"),
        ("a.png\t", "list.txt: holds no text"),
    ],
)
def test_a_wrong_list_is_named_with_its_line(tmp_path, written, said):
    photo(tmp_path / "a.png")
    (tmp_path / "list.txt").write_text(written)
    with pytest.raises(UsageError, match=said):
        read_lines(Accuracy(dataset=tmp_path / "list.txt"))


def test_cer_is_all_edits_over_all_characters_and_the_worst_line_is_marked(tmp_path):
    lines = {"abababab": "abab abab", "e\u0301a": "\u00e9a ", "ab#": "a,,,#"}
    for number in range(3):
        photo(tmp_path / f"{number}.png")
    (tmp_path / "list.txt").write_text(
        "".join(f"{at}.png\t{text}\n" for at, text in enumerate(lines)), "utf-8"
    )
    scorer = scored(reader(tmp_path), [[steps(text)] for text in lines.values()], tmp_path / "list.txt")
    assert scorer.figures() == {"cer": 4 / 13, "exact_lines": 1 / 3}
    worst, _ = scorer.worst(Kept())
    marked = {
        title: "".join(span.text for span in spans if span.role != "found")
        for title, spans in worst.picture.texts.items()
    }
    assert (worst.name, marked) == ("2.png", {"Read": ",,,", "Label": "b"})


def test_one_wrong_character_fails_unless_the_reference_allows_it(tmp_path):
    task = reader(tmp_path, expect={"text": "abababab"})
    right, wrong = (outcome_of(task, steps(text)) for text in ("abababab", "ababaaab"))
    assert [check.detail for one in (right, wrong) for check in task.checks(one)] == [
        None,
        "read 'ababaaab', expected 'abababab'",
    ]
    weaker = outcome_of(task, steps("abababab") * 0.6)
    assert (verdicts(task, weaker, right), verdicts(task, wrong, right)) == ({True}, {False})
    assert against_reference(task, wrong, right, min_match=0.8).agree
    assert against_reference(task, weaker, right, max_error=0.1).agree is False
