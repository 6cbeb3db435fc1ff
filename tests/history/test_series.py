import random

from farm.history.entry import IndexedCase, IndexedFigure
from farm.history.series import Series


def entries(seed):
    """Steps, spikes, a second speed and failures, so that every part of a series comes to be used."""
    chance, level, slow_share = random.Random(seed), 10.0, seed % 2 * 0.4
    for number in range(80):
        level *= chance.choice([0.8, 1.3]) if chance.random() < 0.03 else 1
        ms = level * chance.gauss(1, 0.005) * (1.5 if chance.random() < slow_share else 1)
        status = chance.choices(["passed", "failed", "error"], [20, 1, 1])[0]
        sound = status == "passed"
        figures = {
            "latency": IndexedFigure(ms),
            "power": IndexedFigure(level),
            "top1": IndexedFigure(chance.choice([0.7, 0.6])),
        }
        about = (
            "net[a-npu]",
            "a",
            "family",
            "unit",
            status,
            7,
            sound,
            sound,
            "files",
            False,
            f"setup {number // 27}",
            None,
            True,
            "x",
            False,
            ["answer"] * (status == "failed"),
        )
        yield IndexedCase(*about, figures if sound else {})


def test_a_series_that_is_packed_every_night_stays_like_one_that_never_was():
    texts = ""
    for seed in range(6):
        live, packed = Series(), Series().packed()
        for number, entry in enumerate(entries(seed)):
            stored = Series.unpacked(packed)
            for series in (live, stored):
                series.add(f"run-{number}", entry)
                if number == 50:
                    series.add("", None)
            packed = stored.packed()
            assert packed == live.packed()
            # Unlike ==, this tells a named tuple from a plain one.
            assert repr(Series.unpacked(packed)) == repr(live)
            texts += repr(live)
    for part in (
        "Speeds(",
        "WatchedChange(",
        "Alarm(",
        "back=[P",
        "faster=[P",
        "slower=[P",
        "spoiled_since=R",
        "Onset(first_bad=R",
    ):
        assert part in texts
