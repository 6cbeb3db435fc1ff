"""Quality against latency."""

from hypothesis import given
from hypothesis import strategies as st

from farm.report.pages import write_report
from farm.report.views.tradeoffs import tradeoffs
from farm.results import DatasetResult, Metric
from tests.report.runs import bare, measured, metrics, run_of
from tests.support.browser import open_page, texts


def scored(name, ms, share, **fields):
    return measured(name, ms=ms, metrics=metrics(map=share, peak_memory=10 * ms, energy=2 * ms), **fields)


def best(found):
    return [choice.case.benchmark for choice in found.choices if choice.is_best]


@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), min_size=2, max_size=7),
    st.sampled_from(["higher", "lower"]),
)
def test_best_means_that_no_other_is_as_good_on_both_and_better_on_one(points, better):
    cases = [
        bare(
            str(n),
            latency_ms={"mean": ms},
            metrics={"q": Metric(name="q", value=q, better=better, kind="quality")},
        )
        for n, (ms, q) in enumerate(points)
    ]
    costs = [(ms, q if better == "lower" else -q) for ms, q in points]
    unbeaten = [
        str(n)
        for n, own in enumerate(costs)
        if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other in costs)
    ]
    assert sorted(best(*tradeoffs(cases))) == unbeaten


def test_a_fallback_or_a_throttled_case_beats_nothing():
    cheats = [scored("cpu", 1.0, 0.9, status="failed"), scored("hot", 1.0, 0.9, spoiled="throttled")]
    assert best(*tradeoffs([*cheats, scored("fair", 5.0, 0.3)])) == ["fair"]


def test_scores_on_different_sets_are_kept_apart():
    easy, hard = (DatasetResult(samples=50, content_hash=name) for name in ("easy", "hard"))
    sets = {"a": easy, "b": easy, "c": hard, "d": hard}
    cases = [scored(name, 1.0 + n, 0.9 - n / 10, dataset=sets[name]) for n, name in enumerate(sets)]
    assert list(map(best, tradeoffs(cases))) == [["a"], ["c"]]


def test_the_page_and_the_summary_have_the_same_table(browser, tmp_path):
    run = run_of(scored("small", 2.0, 0.2), scored("poor", 6.0, 0.25), scored("large", 4.0, 0.4))
    with open_page(write_report(run, tmp_path)) as page:
        rows = texts(page, ".tradeoff tbody tr")
        small, large, poor = (page.locator(f'.pins a:text-is("{n}")').bounding_box() for n in (1, 2, 3))
        assert page.locator(".pins .front").count() == 2
    assert small["x"] < large["x"] < poor["x"] and large["y"] < poor["y"] < small["y"]
    assert rows[1] == "2 large[b1-npu] NPU 4 ms 40.0% 40 MiB 8 mJ ✓best" and rows[2].endswith("beaten")
    line = r"| large\[b1-npu\] | NPU | 4 ms | 40.0% | 40 MiB | 8 mJ | ✓ best |"
    assert line in (tmp_path / "summary.md").read_text()


def test_bench_holds_several_models_against_their_memory_and_says_why(tmp_path):
    cases = [
        measured(name, ms=ms, metrics=metrics(peak_memory=9 - ms)) for name, ms in (("a", 1.0), ("b", 2.0))
    ]
    for kind, is_shown in (("bench", True), ("run", False)):
        page = write_report(run_of(*cases, kind=kind), tmp_path).read_text()
        assert ("Peak memory against latency" in page) == ("Quality was not measured" in page) == is_shown


def test_a_trifle_of_memory_does_not_make_a_slower_case_best():
    sizes = {"fast": 35.42, "slower": 35.4, "small": 30.0}
    cases = [
        measured(name, ms=1.0 + n, metrics=metrics(peak_memory=sizes[name])) for n, name in enumerate(sizes)
    ]
    assert best(*tradeoffs(cases, by_memory=True)) == ["fast", "small"]
