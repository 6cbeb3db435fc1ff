"""Every failure has one shape: what happened, the evidence, and what to do."""

import pytest

from farm.errors import LabError
from farm.results import Check, Reason
from farm.results.checks import Stop, limit_check, reasons_of, status_of


def test_the_one_line_reason_joins_the_parts():
    check = Check(name="top1", passed=False, detail="wrong", evidence=["a", "b"], advice="mend it")
    assert reasons_of([check]) == [Reason(what="wrong", evidence=["a", "b"], advice="mend it")]
    assert status_of([check], None) == ("failed", "wrong; a; b; mend it")


def test_shared_advice_is_given_once_and_further_reasons_are_counted():
    checks = [Check(name="top1", passed=False, detail=f"{n} is wrong", advice="try bgr") for n in "abcde"]
    assert status_of(checks, None)[1] == "a is wrong; try bgr; b is wrong; c is wrong; and 2 more"


def test_an_error_keeps_its_parts_in_the_case_that_it_stopped():
    error = LabError("the board is busy", evidence=["held by job 7"], advice="raise --wait")
    stop = Stop("error", Reason.of(error))
    assert status_of([], stop) == ("error", str(error))
    assert reasons_of([], stop)[0].advice == "raise --wait"


def test_a_check_with_no_detail_is_told_by_its_figures():
    check = Check(name="wer", value=0.31234567, limit=0.2, bound="max", passed=False)
    assert status_of([check], None)[1] == "wer failed: got 0.3123, expected at most 0.2"


def test_a_limit_that_held_gives_no_advice():
    assert limit_check("max_ms", 1, "max", 2, "latency", advice="buy a faster board").advice is None


@pytest.mark.parametrize(
    ("value", "limit", "more", "words"),
    [
        (0.375, 0.01, {"percent": True}, "it is 37.5%, over the max limit of 1%"),
        (12345.6, 100, {"unit": "ms"}, "it is 12346 ms, over the max limit of 100 ms"),
        (4.0002, 4, {}, "it is 4.0002, over the max limit of 4"),
    ],
)
def test_a_broken_limit_reads_as_the_page_shows_it(value, limit, more, words):
    assert limit_check("max", value, "max", limit, "it", **more).detail == words
