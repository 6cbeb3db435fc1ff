"""The one comparison, under each job's kind of noise."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.history.comparison import Movement, compare_results, match_cases
from farm.jobs.diff.noise import stored_noise
from farm.results import (
    Box,
    CaseResult,
    Check,
    Conditions,
    DatasetResult,
    InputResult,
    Latency,
    Metric,
    Prediction,
)
from farm.results.differences import verdict_of
from farm.tasks.values import AnswerMatch

FIGURES = st.floats(0.05, 0.3)
HELD = Check(name="top1", passed=True, kind="answer", input="a")


def answer(task, what):
    if task == "classify":
        found = {"topk": [Prediction(index=what, score=0.9)]}
    else:
        found = {"boxes": [Box(index=what, score=0.9, box=(0, 0, 9, 9))], "threshold": 0.25}
    return InputResult(name="a", output_hash=str(what), **found)


def result(task="classify", ms=10, metrics=(), **fields):
    usual = {
        "id": "net",
        "benchmark": "net",
        "board": "b",
        "backend": "npu",
        "status": "passed",
        "placement": "npu",
        "task": task,
        "latency_ms": Latency(mean=ms),
        "inputs": [answer(task, 285)],
        "metrics": {name: Metric.built_in(name, value) for name, value in dict(metrics).items()},
        "conditions": Conditions(input_hashes={"a": "1"}),
    }
    return CaseResult(**usual | fields)


RESULTS = st.builds(
    result,
    task=st.sampled_from(["classify", "detect"]),
    ms=FIGURES,
    metrics=st.fixed_dictionaries(
        {"throughput": FIGURES}, optional=dict.fromkeys(["peak_memory", "map", "power", "cpu_share"], FIGURES)
    ),
    placement=st.sampled_from(["npu", "partial"]),
)


def changed(case, **fields):
    return case.model_copy(update=fields)


def with_metric(case, name, **fields):
    return changed(case, metrics=case.metrics | {name: changed(case.metrics[name], **fields)})


def failing(case, kind):
    return changed(case, status="failed", checks=[Check(name="limit", passed=False, kind=kind)])


# Each takes a result and the name of one of its metrics.
MISSING = {
    "result": lambda case, _: None,
    "answer": lambda case, _: changed(case, inputs=[]),
    "latency": lambda case, _: changed(case, latency_ms=None),
    "metric": lambda case, name: changed(case, metrics={k: m for k, m in case.metrics.items() if k != name}),
    "value": lambda case, name: with_metric(case, name, value=None),
    "number": lambda case, name: with_metric(case, name, value=float("nan")),
    "placement": lambda case, _: changed(case, placement=None),
    "board": lambda case, _: changed(case, status="error"),
    "conditions": lambda case, _: changed(case, status="invalid"),
    "run": lambda case, _: changed(case, status="skipped"),
    "same answer": lambda case, _: changed(case, inputs=[answer(case.task, 7)]),
    "same input": lambda case, _: changed(case, conditions=Conditions(input_hashes={"a": "2"})),
    "same task": lambda case, _: changed(case, task="tensor", inputs=[InputResult(name="a")]),
    "same unit": lambda case, name: with_metric(case, name, unit="furlongs"),
}
HARMED = {
    "wrong": lambda case, _: failing(case, "answer"),
    "over a limit": lambda case, _: failing(case, "timing"),
    "throttled": lambda case, _: changed(case, spoiled="throttled"),
    "fallback": lambda case, _: changed(case, placement="cpu"),
    "unproven": lambda case, _: changed(case, placement="unknown"),
    "no rate": lambda case, _: with_metric(case, "throughput", value=0),
    "no time": lambda case, _: changed(case, latency_ms=Latency(mean=0)),
}


def verdict(old, new, noise="same", **options):
    return verdict_of([compare_results(old, new, lambda *_: Movement(noise), **options).verdict])


@pytest.mark.parametrize("damage", MISSING | HARMED)
@given(RESULTS, st.data(), st.sampled_from(["same", "better"]), st.booleans())
def test_what_is_missing_or_wrong_is_never_the_same_or_better(damage, case, data, noise, exact):
    """Even under a source of noise that likes every figure."""
    damaged = (MISSING | HARMED)[damage](case, data.draw(st.sampled_from(sorted(case.metrics))))
    assert verdict(case, damaged, noise, exact=exact) in ("worse", "undecided")
    if damage in MISSING:
        assert verdict(damaged, case, noise, exact=exact) in ("worse", "undecided")


@given(RESULTS, st.data(), st.floats(1.5, 3), st.lists(st.floats(-0.5, 0.5), max_size=12))
def test_a_figure_that_moved_the_wrong_way_outweighs_one_that_improved(case, data, factor, steps):
    metric = case.metrics[data.draw(st.sampled_from(sorted(case.metrics)))]
    moved = with_metric(
        case, metric.name, value=metric.value * factor ** (1 if metric.better == "lower" else -1)
    )
    moved = changed(moved, latency_ms=Latency(mean=case.typical_ms / 2))
    found = compare_results(case, moved, partial(stored_noise, case, moved, {("net", metric.name): steps}))
    assert found.verdict in ("worse", "undecided")


@given(RESULTS, st.sampled_from([None, "answer", "timing"]), st.booleans())
def test_a_result_against_itself_is_the_same(case, failure, exact):
    case = failing(case, failure) if failure else case
    assert verdict(case, case, "undecided", exact=exact) == "same"
    again = changed(case, duration_s=1)
    found = compare_results(case, again, partial(stored_noise, case, again, {}), exact=exact)
    assert found.verdict == ("undecided" if failure == "answer" else "same")


OTHER = [answer("classify", 7)]


@pytest.mark.parametrize(
    ("old", "new", "right"),
    [
        (result(), result(inputs=OTHER), "worse"),
        (result(), result(inputs=[]), "worse"),
        (result(), result(inputs=OTHER, checks=[HELD]), "same"),
        (result(), result(inputs=OTHER, checks=[changed(HELD, input="b")]), "worse"),
        (result(), result(inputs=OTHER, checks=[changed(HELD, kind="timing")]), "worse"),
        (result(), result(inputs=OTHER, checks=[HELD, changed(HELD, passed=None)]), "worse"),
        (result(), result(placement="partial"), "worse"),
        (result(placement="partial"), result(), "better"),
        (result(backend="cpu"), result(backend="cpu", placement="cpu"), "undecided"),
        (result(metrics={"throughput": 20}), result(), "worse"),
        (result(metrics={"throughput": 20}), result(metrics={"throughput": 0}), "worse"),
        (result(metrics={"cpu_share": 0.2}), result(metrics={"cpu_share": 0}), "same"),
        (result(metrics={"power": 2}), result(), "undecided"),
        (result(metrics={"load": 2}), result(), "same"),
        (None, failing(result(), "launch"), "worse"),
        (result(status="error"), failing(result(), "launch"), "worse"),
        (result(status="error"), result(status="error"), "undecided"),
        (failing(result(), "answer"), result(), "better"),
        (failing(result(), "answer"), result(placement="partial"), "worse"),
        (failing(result(metrics={"power": 2}), "timing"), result(), "undecided"),
        (failing(result(), "timing"), result(status="failed", checks=[changed(HELD, passed=False)]), "worse"),
        (result(task="classify"), result(task="gone", inputs=OTHER), "undecided"),
        (result(task="gone"), result(task="gone", inputs=OTHER), "undecided"),
    ],
)
def test_each_finding_gives_its_verdict(old, new, right):
    assert verdict(old, new) == right


def test_identical_outputs_are_asked_even_of_an_answer_that_meets_an_expectation():
    new = result(inputs=[changed(answer("classify", 285), output_hash="other")], checks=[HELD])
    assert (verdict(result(), new), verdict(result(), new, exact=True)) == ("same", "worse")


def scored(samples=50, content="a", **fields):
    return result(
        metrics={"map": 0.4}, dataset=DatasetResult(samples=samples, content_hash=content), **fields
    )


def fed(**hashes):
    return result(
        conditions=Conditions(input_hashes=hashes), inputs=[changed(OTHER[0], name=n) for n in hashes]
    )


@pytest.mark.parametrize(
    ("old", "new", "right"),
    [
        (scored(), scored(ms=11), "same"),
        (scored(content=None), scored(), "same"),
        (scored(), scored(samples=60), "undecided"),
        (scored(), scored(content="b"), "undecided"),
        (
            result(),
            result(inputs=[changed(answer("classify", 285), unsteady="top-1 from 285 to 7")]),
            "worse",
        ),
        (fed(a="1"), fed(), "undecided"),
    ],
)
def test_other_sets_and_inputs_and_an_unsteady_answer(old, new, right):
    assert verdict(old, new) == right


@pytest.mark.parametrize(
    ("name", "old", "new", "noise", "right"),
    [
        ("p99", 10, 20, "worse", "same"),
        ("p99", 10, 21, "worse", "worse"),
        ("p99", 10, 21, "undecided", "undecided"),
        ("p99", 10, 20, "undecided", "same"),
        ("late_frames", 0.2, 0.24, "worse", "same"),
        ("late_frames", 0.2, 0.26, "worse", "worse"),
        ("late_frames", 0, 0.06, "worse", "worse"),
        ("contention", 1.1, 1.5, "worse", "same"),
        ("power", 10, 11, "worse", "worse"),
    ],
)
def test_only_a_gross_rise_in_a_tail_counts(name, old, new, noise, right):
    assert (
        verdict(result(metrics={name: old}), result(metrics={name: new}), noise, ignore=["latency"]) == right
    )


@pytest.mark.parametrize(
    ("old", "new", "checks", "warnings"),
    [
        (result(), result(ms=9), {}, 0),
        (result(), result(inputs=OTHER), {"agreement": False}, 0),
        (result(), result(inputs=OTHER, checks=[HELD]), {}, 1),
        (result(), result(placement="partial"), {"placement": False}, 0),
        (result(placement="partial"), result(), {}, 0),
        (result(), result(placement=None), {"placement": None}, 0),
        (fed(a="1"), fed(a="2"), {"agreement": None}, 0),
        (fed(a="1"), fed(a="1", b="2"), {}, 0),
        (result(), failing(result(), "timing"), {}, 0),
    ],
)
def test_findings_become_checks(old, new, checks, warnings):
    found = compare_results(old, new, lambda *_: Movement("same"))
    made, said = found.checks("it changed")
    assert ({check.name: check.passed for check in made}, len(said)) == (checks, warnings)
    assert found.has_changed == (False in checks.values())


def test_only_the_score_is_left_open_by_another_labelled_set():
    found = compare_results(scored(), scored(content="b"), lambda *_: Movement("same"))
    assert {one.metric: one.verdict for one in found.differences} == {"latency": "same", "map": "undecided"}


@pytest.mark.parametrize(("agree", "right"), [(True, "same"), (False, "worse"), (None, "undecided")])
def test_a_task_need_not_say_why_two_answers_differ(agree, right):
    assert verdict(result(), result(ms=9), answers=lambda _: AnswerMatch(agree)) == right


def test_a_change_is_the_new_figure_over_the_old():
    old, new = result(ms=8, metrics={"cpu_share": 0}), result(ms=10, metrics={"cpu_share": 0.1})
    assert [one.change for one in compare_results(old, new, lambda *_: Movement("same")).differences] == [
        0.25,
        None,
    ]


def traits(benchmark, model="m", digest=None, board="b", backend="npu", target=None, command=None):
    name = f"{benchmark} {board} {backend} {target}"
    used = Conditions(
        model=model, model_hash=model and (digest or model), settings={"command": command or ""}
    )
    return result(id=name, benchmark=benchmark, board=board, backend=backend, target=target, conditions=used)


@pytest.mark.parametrize(
    ("olds", "new", "is_renamed"),
    [
        ([traits("a"), traits("b", "other")], traits("c"), True),
        ([traits("a")], traits("c", digest="retrained"), True),
        ([traits("a")], traits("c", "moved", digest="m"), True),
        ([traits("a")], traits("a", "v2", target="v2"), True),
        ([traits("a", None, command="x")], traits("c", None, command="x"), True),
        ([traits("a", None, command="x")], traits("c", None, command="y"), False),
        ([traits("a")], traits("c", "other"), False),
        ([traits("a")], traits("c", backend="cpu"), False),
        ([traits("a"), traits("b")], traits("c"), False),
    ],
)
def test_a_renamed_case_is_matched_only_where_that_is_plain(olds, new, is_renamed):
    assert match_cases(olds, [new]) == ({new.id: olds[0].id} if is_renamed else {})


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_a_limit_on_the_score_does_not_excuse_another_answer(task):
    def verdict(check):
        new = result(task, inputs=[answer(task, 7)], checks=[check])
        return compare_results(result(task), new, lambda *_: Movement("same")).verdict

    assert (verdict(changed(HELD, name="score")), verdict(HELD)) == ("worse", "same")


def test_a_first_real_input_loses_no_answer():
    old = result(inputs=[changed(answer("classify", 285), name="built in")], conditions=Conditions())
    assert compare_results(old, result(), lambda *_: Movement("same")).verdict == "undecided"


def test_two_crashes_are_not_the_same():
    crashed = result(status="failed", latency_ms=None, inputs=[], placement=None)
    later = changed(crashed, duration_s=1)
    assert compare_results(crashed, later, lambda *_: Movement("same")).verdict == "undecided"
