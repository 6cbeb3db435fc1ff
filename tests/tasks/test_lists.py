"""Label files and image lists, as people write them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import UsageError
from farm.tasks.classify.dataset import read_dataset
from farm.tasks.labels import Labels, class_of, read_labels
from tests.support import write

NAMES = ["tench, Tinca tinca", "一只在家里睡觉的虎斑猫", "Egyptian cat"]
FORMS = {
    "plain": "\n".join(NAMES),
    "blank last lines": "\r\n".join(NAMES) + "\r\n\r\n \r\n",
    "pasted from a page": "\n".join(NAMES).replace(" ", "\u00a0"),
    "synsets": "".join(f"n0144076{at} {name}\n" for at, name in enumerate(NAMES)),
    "numbers with colons": "".join(f"{at}:{name}\n" for at, name in enumerate(NAMES)),
    "numbers with spaces": "".join(f"{at} {name}\n" for at, name in reversed(list(enumerate(NAMES)))),
    "comments": "# The classes\n\n" + "\n// more\n".join(NAMES) + "   # the last\n",
    "a closing remark": "\n".join(NAMES) + "\n\nThe first class is seldom seen.\n",
    "a title over numbers": "Animals\n\n" + "".join(f"{at} {name}\n" for at, name in enumerate(NAMES)),
    "a header": "index,name\n" + "".join(f"{at},{name}\n" for at, name in enumerate(NAMES)),
    "extra columns": "Animals;;\n;;\nDisplay Name;ID;mid\n"
    + "".join(f'"{name}";{at};/m/{at}\n' for at, name in reversed(list(enumerate(NAMES)))),
    "a label map": "".join(
        f'item {{\n  name: "/m/{at}"\n  id: {at}\n  display_name: "{name}"\n}}\n\n'
        for at, name in enumerate(NAMES)
    ),
    "a Python dict": repr(dict(enumerate(NAMES))).replace("', ", "',\n "),
    "a printed dict": repr(dict(enumerate(NAMES))),
    "a printed list": repr(NAMES),
    "a printed class_to_idx": repr({name: at for at, name in reversed(list(enumerate(NAMES)))}),
    "names before numbers": "".join(f"{name}\t{at}\n" for at, name in reversed(list(enumerate(NAMES)))),
    "fenced as in Markdown": "```text\n" + "\n".join(NAMES) + "\n```\n",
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


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.txt", "\u3000\n甲乙丙\n#\n##ing\n#cat\n", ["\u3000", "甲乙丙", "#", "##ing", "#cat"]),
        ("a.txt", "label\nname\n", ["label", "name"]),
        ("a.txt", "none\n1 finger\n2 fingers\n", ["none", "1 finger", "2 fingers"]),
        ("a.csv", "label\ncat\ndog\n", ["cat", "dog"]),
        ("a.csv", ",name\n0,cat\n1,dog\n", ["cat", "dog"]),
        ("a.csv", 'Our pets\n""\nlabel\ncat\ndog\n', ["cat", "dog"]),
        ("a.csv", "sep=,\nlabel\ncat\ndog\n", ["cat", "dog"]),
        ("a.csv", "id,name\n0,cat\n1,dog\n,\n,\n", ["cat", "dog"]),
        ("a.csv", "cat\nlabel\ndog\n", ["cat", "label", "dog"]),
        ("a.txt", ',\n""\n', [",", ""]),
        ("a.txt", "shelf:0\nshelf:1\n", ["shelf:0", "shelf:1"]),
        ("a.txt", "4:3\n16:9\n", ["4:3", "16:9"]),
        ("a.pbtxt", "item { id: 1 name: 'cat' }\n\nitem {\n id: 3\n name: 'dog'\n}", ["", "cat", "", "dog"]),
        ("data.yaml", "path: x\nnames:\n  0: cat\n  1: no\n", ["cat", "no"]),
    ],
)
def test_what_is_a_class_and_what_is_not(tmp_path, name, text, names):
    (tmp_path / name).write_text(text)
    assert read_labels(tmp_path / name) == names


def test_labels_numbered_from_one_fit_a_model_with_or_without_a_background():
    labels = Labels(["", "cat", "dog"])
    assert [labels.for_classes(count, 0).name(1) for count in (3, 2)] == ["cat", "dog"]


def test_many_names_are_found_without_a_search_for_each(monkeypatch):
    labels, folded = Labels([f"Class {number}" for number in range(2000)]), []
    monkeypatch.setattr("farm.tasks.labels._fold", lambda name: folded.append(name) or name.lower())
    assert [class_of(name.lower(), labels) for name in labels] == list(range(2000))
    assert len(folded) < 10 * len(labels)


def test_names_that_start_with_a_number_stay_whole(tmp_path):
    assert read_labels(write(tmp_path / "signs.txt", "20 km/h\n30 km/h\n")) == ["20 km/h", "30 km/h"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n\nb\n", ":2: a blank line"),
        ("0:a\n0:b\n", ":2: class 0 is listed twice"),
        ("id,name\n", "holds no labels"),
        ("id,name\n0,a\nx,b\n", ":3: 'x' is not a class index"),
        ("item {\nid: 1\nname: 'a'}\nitem {\nid: 2}", ":4: give this item an id and a name"),
        ('["a",\n', ":2: not valid"),
    ],
)
def test_an_ambiguous_label_file_names_its_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_labels(write(tmp_path / "labels.txt", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;species;count\n0;cat;12\n", ":1: call the column with the classes' names `name`"),
        ('label\n"cat\nor kitten"\ndog\n', ":2: a cell runs over two lines"),
    ],
)
def test_a_table_that_would_give_wrong_names_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_labels(write(tmp_path / "labels.csv", text))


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
        "file,fold,class_idx\n-,-,-\na b.jpg,1,2\nsub/c.PNG,1,0\n",
        "Class list\na b.jpg 2\nsub/c.PNG 0\n",
        "a b.jpg,3,2\nsub/c.PNG,3,0\n",
        "a b.jpg,3,2,2560,512\nsub/c.PNG,3,0,2560,512\n",
        "a b.jpg,Egyptian cat,train\nsub/c.PNG,0,test  # checked twice\n",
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
    [
        ("a.jpg", "and then its class"),
        ("b.jpg 1", "does not exist"),
        ("b" * 300 + ".jpg 1", "does not exist"),
        ("a.jpg 3", "no class 3"),
        ("a.jpg,2,1", "either '2' or '1'"),
    ],
)
def test_a_bad_list_line_is_named(tmp_path, line, message):
    write(tmp_path / "a.jpg", "photo")
    with pytest.raises(UsageError, match=rf"list\.txt:2: .*{message}"):
        read_dataset(write(tmp_path / "list.txt", f"a.jpg 0\n{line}\n"), Labels(NAMES))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label,fold\na.jpg,,2\n", ":2: a.jpg has no label"),
        ("b.flac 1\na.jpg 0\n", ":1: b.flac cannot be an input"),
    ],
)
def test_no_row_of_a_list_is_guessed_at_or_passed_over(tmp_path, text, message):
    for name in ("a.jpg", "b.flac"):
        write(tmp_path / name, "an input")
    with pytest.raises(UsageError, match=message):
        read_dataset(write(tmp_path / "list.csv", text), Labels(NAMES))


def test_accents_as_macos_writes_them_name_the_same_file_and_class(tmp_path):
    photo, labels = write(tmp_path / "caf\u00e9.jpg", "photo"), Labels(["tea", "caf\u00e9"])
    (example,) = read_dataset(write(tmp_path / "list.txt", "cafe\u0301.jpg cafe\u0301\n"), labels)
    assert (example.path, class_of(example.answer, labels)) == (photo, 1)


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.txt", "1 finger\n2 fingers", ["1 finger", "2 fingers"]),
        ("a.txt", "0 stars\n1 star\n2 stars", ["0 stars", "1 star", "2 stars"]),
        ("a.txt", "1 person\n2 bicycle", ["", "person", "bicycle"]),
        ("a.csv", "0,0\n1,1", ["0", "1"]),
        ("a.csv", "index,name\n0,20\n1,30", ["20", "30"]),
        ("a.csv", "index,animal\n0,cat\n1,dog", ["cat", "dog"]),
        ("a.csv", "index,mid\n0,/m/09x0r\n1,/m/05zppz", None),
        ("a.txt", "id\tcount\n0\t1203\n1\t877", None),
        ("a.csv", "0,1\n1,0", None),
    ],
)
def test_numbers_in_a_label_file_are_read_rightly_or_doubted(tmp_path, name, text, names):
    (path := tmp_path / name).write_text(text)
    if names:
        assert read_labels(path) == names
    else:
        with pytest.raises(UsageError, match=rf"{name}:1: neither column"):
            read_labels(path)
