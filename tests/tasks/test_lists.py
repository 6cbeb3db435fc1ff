"""Label files and image lists, as people write them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import UsageError
from farm.tasks.classification.dataset import read_dataset
from farm.tasks.labels import Labels, class_of, read_labels
from tests.support import write

NAMES = ["tench, Tinca tinca", "虎斑猫", "Egyptian cat"]
FORMS = {
    "plain": "\n".join(NAMES),
    "blank last lines": "\r\n".join(NAMES) + "\r\n\r\n \r\n",
    "pasted from a page": "\n".join(NAMES).replace(" ", "\u00a0"),
    "synsets": "".join(f"n0144076{at} {name}\n" for at, name in enumerate(NAMES)),
    "numbers with colons": "".join(f"{at}:{name}\n" for at, name in enumerate(NAMES)),
    "numbers with spaces": "".join(f"{at} {name}\n" for at, name in reversed(list(enumerate(NAMES)))),
    "a Python dict": repr(dict(enumerate(NAMES))).replace("', ", "',\n "),
    "a JSON list": json.dumps(NAMES),
    "a JSON map": json.dumps(dict(enumerate(NAMES)), indent=1),
    "a model's config": json.dumps({"id2label": dict(enumerate(NAMES)), "depth": 3}),
    "Keras": json.dumps({at: ["n01440764", name] for at, name in enumerate(NAMES)}),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("form", FORMS)
def test_label_files(tmp_path, form, encoding):
    (tmp_path / "labels.txt").write_bytes(FORMS[form].encode(encoding))
    assert read_labels(tmp_path / "labels.txt") == NAMES


def test_names_that_start_with_a_number_stay_whole(tmp_path):
    assert read_labels(write(tmp_path / "signs.txt", "20 km/h\n30 km/h\n")) == ["20 km/h", "30 km/h"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n\nb\n", ":2: a blank line"),
        ("0:a\n0:b\n", ":2: class 0 is listed twice"),
        ('["a",\n', ":2: not valid"),
    ],
)
def test_an_ambiguous_label_file_names_its_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_labels(write(tmp_path / "labels.txt", text))


def test_a_class_is_found_by_index_synset_or_synonym_but_never_guessed():
    labels = Labels(["n01440764 tench, Tinca tinca", "crane", "crane"])
    assert [class_of(word, labels) for word in ("2", "n01440764", "tinca_tinca")] == [2, 0, 0]
    for word, message in (("crane", "classes 1 and 2"), ("crame", "did you mean 'crane'")):
        with pytest.raises(UsageError, match=message):
            class_of(word, labels)


@given(st.binary(max_size=60) | st.text('0123:n ,"[]{}\nab', max_size=30).map(str.encode))
def test_any_label_file_is_read_or_refused(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("labels") / "labels.txt"
    path.write_bytes(data)
    try:
        assert any(read_labels(path))
    except UsageError as error:
        assert "labels.txt" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg 2\nsub/c.PNG 0\n",
        "\ufeffimage,label\r\na b.jpg,2\r\n\r\nsub\\c.PNG,0\r\n,\r\n",
        '"a b.jpg";"Egyptian cat"\n# a note\n"sub/c.PNG";"tench, Tinca tinca"',
        "id,Label,file,note\n7,2,a b.jpg,checked\n8,0,sub/c.PNG,\n",
        "a b.jpg\t2.0\n  sub/c.PNG\ttench  \n",
    ],
)
def test_image_lists(tmp_path, text):
    photos = [write(tmp_path / name, "photo") for name in ("a b.jpg", "sub/c.PNG")]
    (tmp_path / "list.txt").write_bytes(text.encode())
    examples = read_dataset(tmp_path / "list.txt", Labels(NAMES))
    assert [(item.path, class_of(item.answer, Labels(NAMES))) for item in examples] == [
        *zip(photos, (2, 0), strict=True)
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [("a.jpg", "and then its class"), ("b.jpg 1", "does not exist"), ("a.jpg 3", "no class 3")],
)
def test_a_bad_list_line_is_named(tmp_path, line, message):
    write(tmp_path / "a.jpg", "photo")
    with pytest.raises(UsageError, match=rf"list\.txt:2: .*{message}"):
        read_dataset(write(tmp_path / "list.txt", f"a.jpg 0\n{line}\n"), Labels(NAMES))
