"""Pooling, the forms of a set, recall and pair accuracy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.config.answers import Accuracy
from farm.config.inputs import Sample
from farm.errors import CaseFailure, UsageError
from farm.tasks.embed import similarity
from farm.tasks.embed.sets import read_set
from tests.support import write
from tests.tasks.more.support import Kept, photo, quantised, scored, verdicts
from tests.tasks.support import outcome_of, task_of, tensor

TOKENS = np.array([[[1, 0, 0], [0, 1, 0], [0, 2, 3], [9, 9, 9]]])


@pytest.mark.parametrize(
    ("pooling", "vector"), [(None, [1 / 3, 1, 1]), ("first", [1, 0, 0]), ("last", [0, 2, 3])]
)
def test_tokens_are_pooled_without_their_padding(tmp_path, pooling, vector):
    np.savez(tmp_path / "a.npz", input_ids=[[5, 6, 7, 0]], attention_mask=[[1, 1, 1, 0]])
    task = task_of(task="embed", task_options={"pooling": pooling})
    assert outcome_of(task, TOKENS, sample=Sample.of(tmp_path / "a.npz")).result == pytest.approx(vector)


def test_tokens_with_no_mask_and_several_outputs_name_their_keys(tmp_path):
    task, sample = task_of(task="embed"), photo(tmp_path / "a.png")
    with pytest.raises(CaseFailure, match=r"set task_options\.pooling"):
        outcome_of(task, TOKENS, sample=sample)
    with pytest.raises(CaseFailure, match=r"output\.tensor"):
        outcome_of(task, TOKENS, tensor([[1, 2, 3]], name="pooler_output"), sample=sample)
    assert outcome_of(task, TOKENS, tensor([[1, 2, 3]], name="image_embeds"), sample=sample).result == [
        1,
        2,
        3,
    ]


def test_only_the_direction_is_compared():
    task, (one, other) = task_of(task="embed"), np.random.default_rng(0).normal(size=(2, 1, 64))
    right = outcome_of(task, one)
    assert verdicts(task, outcome_of(task, quantised(40 * one)), right) == {True}
    for wrong in (one + 0.4 * other, -one, 0 * one, one[:, :32]):
        assert verdicts(task, outcome_of(task, wrong), right) == {False}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(8, 40), st.sampled_from([50, 2**18]))
def test_recall_is_what_sorting_each_inputs_neighbours_gives(seed, count, block):
    random = np.random.default_rng(seed)
    vectors, groups = random.normal(size=(count, 4)), random.integers(0, count // 2, count)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    order = [[at for at in np.argsort(-vectors @ one) if at != own] for own, one in enumerate(vectors)]
    hits = [groups[near] == group for near, group in zip(order, groups, strict=True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "_BLOCK", block)
        near = similarity.neighbours(vectors, groups)
    for k in (1, 5):
        assert near.recall(k) == pytest.approx(np.mean([hit[:k].any() for hit in hits if hit.any()]))


def test_a_folds_threshold_comes_from_the_other_folds():
    cosines, same = np.array([0.9, 0.8, 0.3, 0.1, 0.0, 0.2]), np.arange(6) < 3
    thresholds = similarity.fold_thresholds(cosines, same, 3)
    assert thresholds == pytest.approx([0.25, 0.25, 0.45] * 2)  # 0.25 for all would get every pair right


@pytest.fixture
def faces(tmp_path):
    for name in ("ann", "bo", "cy"):
        for number in (1, 2):
            photo(tmp_path / f"{name}/{name}_000{number}.jpg", 4, 4)
    return tmp_path


def direction(sample):
    """Each person has an axis, but the second photo of cy looks like ann."""
    name = sample.path.stem
    return [[0.9, 0, 0.1]] if name == "cy_0002" else [np.eye(3)[["ann", "bo", "cy"].index(name[:-5])]]


GROUPS = [(f"{name}/{name}_000{number}.jpg", name) for name in ("ann", "bo", "cy") for number in (1, 2)]
PAIRS = [(0, 1, 1), (2, 3, 1), (4, 5, 1), (0, 2, 0), (2, 4, 0), (3, 5, 0)]


@pytest.mark.parametrize(
    ("header", "line"),
    [(None, ""), ("", "{} Dr {}"), ("Faces\n\nfile;age;person\n", '"{}";40;{}'), ("", "{1}\t{0}")],
)
def test_every_form_of_groups_gives_the_same_recall(faces, header, line):
    listed = header is not None and write(
        faces / "set.txt", header + "\n".join(line.format(*one) for one in GROUPS)
    )
    scorer = scored(task_of(task="embed"), direction, listed or faces)
    assert scorer.figures() == {"recall_at_1": 5 / 6, "recall_at_5": 1}
    (worst,) = scorer.worst(kept := Kept())
    assert worst.name == "cy/cy_0002.jpg" and kept[worst.picture.beside].parent.name == "ann"


@pytest.mark.parametrize(
    "written",
    [
        "3\t1\nann\t1\t2\nann\t1\tbo\t1\nbo\t1\t2\nbo\t1\tcy\t1\ncy\t1\t2\nbo\t2\tcy\t2\n",
        "".join(f"{same} {GROUPS[one][0]} {GROUPS[two][0]}\n" for one, two, same in PAIRS),
        "a,b,same\n"
        + "".join(f"{GROUPS[one][0]},{GROUPS[two][0]},{bool(same)}\n" for one, two, same in PAIRS),
    ],
)
def test_every_form_of_pairs_gives_the_same_accuracy(faces, written):
    scorer = scored(task_of(task="embed"), direction, write(faces / "pairs.txt", written))
    assert scorer.figures() == pytest.approx({"pair_accuracy": 5 / 6})
    assert [item.name for item in scorer.worst(Kept())] == ["cy/cy_0001.jpg and cy/cy_0002.jpg"]


def test_one_vector_for_every_input_scores_nothing(faces):
    assert scored(task_of(task="embed"), [[[1, 2]]] * 6, faces).figures()["recall_at_1"] == 0


def test_stacked_arrays_are_fed_a_row_at_a_time(tmp_path):
    np.savez(tmp_path / "all.npz", ids=[[1, 0], [2, 0], [0, 1], [3, 1]])
    listed, task = (
        write(tmp_path / "set.tsv", "7\tA cat, asleep\n7\tA cat\n8\tA dog\n8\tA wolf"),
        task_of(task="embed"),
    )
    scorer = scored(task, lambda sample: task.feed(sample), listed, images=tmp_path / "all.npz")
    assert scorer.figures()["recall_at_1"] == 0.75 and scorer.worst(Kept())[0].name == "A wolf"
    with pytest.raises(UsageError, match=r"set.tsv: has 2 lines, and 'ids' in .*all.npz is \[4, 2\]"):
        scored(task, [], write(listed, "7\n8"), images=tmp_path / "all.npz")


def test_a_limit_keeps_groups_whole(faces):
    assert [one.group for one in read_set(Accuracy(dataset=faces, limit=4)).members] == [
        "ann",
        "ann",
        "bo",
        "bo",
    ]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("{0} a\n{1} a", "set.txt: the 2 inputs used are in 1 group"),
        ("{0} a\n{1} b", "set.txt: the 2 inputs used are in 2 groups"),
        ("{0} a\n{0} b", "set.txt:2: ann_0001.jpg is already in another group"),
        ("{0} a\ngone.jpg b", "set.txt:2: .*gone.jpg does not exist"),
        ("{0} a\n{1} NaN", "set.txt:2: ann_0002.jpg has no group"),
        ("{0},40,ann", "set.txt:1: either '40' or 'ann' could be the label"),
        ("{0} a\n{0} {1} same", "set.txt:2: is not like the lines above it"),
        ("{0} {1} perhaps", "set.txt:1: write `path group`"),
        ("ann 1 2\nann 1 3", "set.txt:2: .*ann_0003.jpg does not exist"),
        ("ann 1 2\nbo 1 2", "set.txt: of the 2 pairs used, 2 are matches"),
    ],
)
def test_a_wrong_set_is_named_with_its_line(faces, written, said):
    with pytest.raises(UsageError, match=said):
        read_set(Accuracy(dataset=write(faces / "set.txt", written.format(GROUPS[0][0], GROUPS[1][0]))))
