"""`farm lot`: a delivery's counts, outliers and CSV file."""

import csv
import random
from pathlib import Path

import pytest

from farm.errors import UsageError
from farm.history.runs import void_run
from farm.jobs.lot.units import read_lot
from tests.support.stored_runs import farm, unit
from tests.support.workspace import scripted


@pytest.fixture
def reports(tmp_path):
    return tmp_path / "reports"


def test_each_units_newest_test_that_is_not_void_counts(reports):
    unit(reports, "A", 20, days_ago=2)
    unit(reports, "A", 10, board="second-bench")
    unit(reports, "B", 10, driver="6.2", days_ago=2)
    void_run(unit(reports, "B", 10), "the wrong unit was plugged in")
    void_run(unit(reports, "typo", 10), "mistyped")
    unit(reports, "C", 10, finish=False)
    unit(reports, "D", 10, lot="L2")
    lot = farm(reports, "lot", "L")
    counts = {"units": 3, "accepted": 1, "rejected": 1, "incomplete": 1, "outliers": [], "yield": 0.5}
    assert {name: lot[name] for name in counts} == counts
    assert lot["tests"][1]["reasons"] == ["driver version: it is 6.2, not 6.4"] and lot["tests"][2]["reasons"]
    spreads = {spread.title: len(spread.figures) for spread in read_lot(reports, "L", print).spreads}
    assert spreads == {"net[npu] latency": 3, "temperature": 3, "net[npu] peak_memory": 3}


def standing(reports):
    return {test["serial"]: test["verdict"] for test in farm(reports, "lot", "L")["tests"]}


@pytest.mark.parametrize(("first", "second", "verdict"), [(10, 20, "ACCEPT"), (20, 10, "REJECT")])
def test_a_second_unit_under_a_taken_number_is_shown_and_replaces_nothing(reports, first, second, verdict):
    unit(reports, "A", first, days_ago=1)
    record = unit(reports, "B", second) / "record.jsonl"
    record.write_text(record.read_text().replace('"serial":"B"', '"serial":"A"'))
    assert standing(reports) == {"A": verdict}
    lot = farm(reports, "lot", "L")
    (clash,) = lot["warnings"]
    assert "was tested as A" in clash and f"farm void {record.parent.name}" in clash
    assert "was tested as A" in Path(lot["report"]).read_text()


def test_a_reject_stands_until_a_later_test_accepts_the_unit(reports):
    unit(reports, "A", 10, days_ago=5)
    unit(reports, "A", 20, lot=None, days_ago=4)
    assert standing(reports) == {"A": "REJECT"}
    unit(reports, "A", 10, finish=False, days_ago=3)
    assert standing(reports) == {"A": "REJECT"}
    unit(reports, "A", 10, lot=None, days_ago=2)
    assert standing(reports) == {"A": "ACCEPT"}


def test_a_reject_with_no_lot_redraws_the_page_of_the_units_lot(ws):
    for ms, lot in ((2, "L"), (9, None)):
        ws.suite(m=scripted(f"echo took {ms} ms", expect={"max_ms": 5}))
        ws.job("accept", "b", "--serial", "A", *(["--lot", lot] if lot else []))
    assert "1 rejected" in next(ws.reports.glob("lots/*.html")).read_text()


def test_outliers_take_five_accepted_units_and_a_gap_that_matters(reports):
    for serial, ms in {"A": 10, "B": 10, "C": 10.3, "slow": 12.5, "reject": 20}.items():
        unit(reports, serial, ms)
    assert farm(reports, "lot", "L")["outliers"] == []
    unit(reports, "warm", 10, celsius=62)
    unit(reports, "D", 10)
    unit(reports, "hot", 10, celsius=80)
    assert farm(reports, "lot", "L")["outliers"] == ["hot", "slow"]


def test_ordinary_spread_makes_no_outliers(reports):
    luck = random.Random(1)
    for number in range(50):
        unit(reports, f"SN{number}", luck.gauss(10, 0.4), celsius=luck.gauss(55, 4))
    assert farm(reports, "lot", "L")["outliers"] == []


def test_names_stay_text_in_the_path_the_page_and_the_csv(reports):
    name = "../../<script>é</style>"
    unit(reports, "=cmd|x", 10.25, lot=name)
    lot = farm(reports, "lot", name)
    assert Path(lot["report"]).parent == reports / "lots"
    assert "<script>é" not in Path(lot["report"]).read_text()
    (row,) = csv.DictReader(Path(lot["csv"]).read_text().splitlines())
    assert (row["lot"], row["serial"], row["net[npu] latency (ms)"]) == (name, "'=cmd|x", "10.25")


def test_an_unknown_lot_gets_the_nearest_or_the_fix(reports):
    with pytest.raises(UsageError, match="farm accept --lot"):
        farm(reports, "lot", "march")
    unit(reports, "A", 10, lot="March-1")
    with pytest.raises(UsageError, match="did you mean 'March-1'"):
        farm(reports, "lot", "march")


def test_voiding_a_serial_numbers_last_test_frees_its_host_key(ws):
    known = ws.write("devices/.farm/known_hosts", "unit/imx8mp/sn7 ssh-ed25519 AAAA\n")
    for test in [unit(ws.reports, "SN7", 10) for _ in range(2)]:
        assert "sn7" in known.read_text()
        farm(ws.reports, "void", test.name, "--why", "mistyped", "--devices", str(ws.root / "devices"))
    assert "sn7" not in known.read_text()
    assert "0 units" in next(ws.reports.glob("lots/*.html")).read_text()
