"""The page and the CSV file of one delivery."""

import csv
import io
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from farm.history.table import csv_cell
from farm.jobs.lot.units import (
    FEWEST_FOR_OUTLIERS,
    Lot,
    Spread,
    UnitFigure,
    UnitTest,
    lots_of,
    read_lot,
    reasons_of,
)
from farm.report.links import RunLinks, lot_link
from farm.report.render import render, replace_file
from farm.report.views.formatting import change, count, percent, quantity
from farm.report.views.status import DisplayStatus, Tone
from farm.results import Run

_STATES = {
    "REJECT": DisplayStatus(0, "REJECT", "bad"),
    "INCOMPLETE": DisplayStatus(1, "INCOMPLETE", "lab"),
    "ACCEPT": DisplayStatus(2, "ACCEPT", "good"),
}
_COLUMNS = 60  # of dots, across a chart
_STACK_HEIGHT, _DOT_PITCH = 56, 8


def redraw_lot_of(reports: Path, run: Run) -> None:
    """Bring the pages of a unit's lots up to date after one of its tests ended or was voided."""
    for name in lots_of(reports, run.acceptance) if run.acceptance else ():
        # Several benches may finish at once, and the slowest must not put an older page in place.
        with FileLock(reports / ".lots.lock"):
            write_lot_page(reports, read_lot(reports, name, lambda _: None))


def write_lot_page(reports: Path, lot: Lot) -> Path:
    """The CSV file lies beside the page, under the same name."""
    path = reports / lot_link(lot.name)
    replace_file(path.with_suffix(".csv"), _csv(lot))
    page = render(
        "jobs/lot/page.html",
        lot=lot,
        title=lot_headline(lot),
        tone=_tone(lot),
        states=_STATES,
        links=RunLinks(reports, "../"),
        charts=[_chart(spread) for spread in lot.spreads],
        versions=_versions(lot),
        fewest=FEWEST_FOR_OUTLIERS,
        apart_text=apart_text,
        reasons_of=reasons_of,
        csv_name=path.with_suffix(".csv").name,
    )
    replace_file(path, page)
    return path


def _versions(lot: Lot) -> dict[str, list[tuple[str, list[UnitTest]]]]:
    """For the kernel, the driver and so on: each version with its units, the commonest first."""
    found: dict[str, dict[str, list[UnitTest]]] = {}
    for unit in lot.units:
        for name, version in unit.sheet.versions.items():
            found.setdefault(name, {}).setdefault(version, []).append(unit)
    return {name: sorted(found[name].items(), key=lambda item: -len(item[1])) for name in sorted(found)}


def lot_headline(lot: Lot) -> str:
    words = {"ACCEPT": "accepted", "REJECT": "rejected", "INCOMPLETE": "incomplete"}
    tally = Counter(words[unit.verdict] for unit in lot.units)
    counts = [f"{tally[word]} {word}" for word in words.values() if tally[word]]
    share = [] if lot.yield_ is None else [f"yield {percent(lot.yield_)}"]
    return ", ".join([count(len(lot.units), "unit"), *counts, *share])


def _tone(lot: Lot) -> Tone:
    worst = min((_STATES[unit.verdict] for unit in lot.units), default=_STATES["INCOMPLETE"])
    return "warn" if worst.tone == "good" and (lot.outliers or lot.warnings) else worst.tone


def apart_text(spread: Spread, figure: UnitFigure) -> str:
    usual = f"the lot's median of {quantity(spread.median, spread.unit)}"
    share = "" if spread.unit == "°C" else change(figure.value, spread.median)
    return f"{spread.title} is {quantity(figure.value, spread.unit)}, " + f"{share} against {usual}".lstrip()


class _Dot(NamedTuple):
    x: float  # in percent of the width
    y: float
    tone: Tone
    figure: UnitFigure


class _Chart(NamedTuple):
    spread: Spread
    ends: tuple[float, float]
    limits: list[float]  # in percent of the width
    dots: list[_Dot]


def _chart(spread: Spread) -> _Chart:
    """A dot for each unit, stacked where they fall together."""
    limits = sorted({*spread.limits[:1], *spread.limits[-1:]})
    values = [*limits, *(figure.value for figure in spread.figures)]
    low, high = min(values), max(values)
    # At least a tenth of the figures' size, so that jitter does not fill the width.
    room = max(0.04 * (high - low), (0.1 * max(abs(low), abs(high)) - (high - low)) / 2) or 1
    low, high = (max(low - room, 0) if low >= 0 else low - room), high + room
    apart = {figure.unit.serial for figure in spread.apart}
    figures = sorted(spread.figures, key=lambda figure: figure.value)
    places = [100 * (figure.value - low) / (high - low) for figure in figures]
    columns = [int(place * _COLUMNS / 100) for place in places]
    stacked_with = Counter(columns)
    pitch = min(_DOT_PITCH, _STACK_HEIGHT / max(stacked_with.values()))
    stacked: Counter[int] = Counter()
    dots = []
    for figure, place, column in zip(figures, places, columns, strict=True):
        tone: Tone = "bad" if figure.passed is False else "warn" if figure.unit.serial in apart else "none"
        x = 100 * (column + 0.5) / _COLUMNS if tone == "none" and stacked_with[column] > 1 else place
        dots.append(_Dot(round(x, 2), round(_STACK_HEIGHT + 2 - pitch * stacked[column], 1), tone, figure))
        stacked[column] += 1
    marks = [round(100 * (limit - low) / (high - low), 2) for limit in limits]
    return _Chart(spread, (low, high), marks, dots)


def _csv(lot: Lot) -> str:
    versions = sorted({name for unit in lot.units for name in unit.sheet.versions})
    figures = [{figure.unit.serial: figure.value for figure in spread.figures} for spread in lot.spreads]
    heading = ["lot", "serial", "acceptance", "reasons", "outlier", "unit_id", "board", "operator", "started"]
    heading += ["run", *(f"version_{name}" for name in versions)]
    heading += [spread.title + (f" ({spread.unit})" if spread.unit else "") for spread in lot.spreads]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(csv_cell, heading))
    for unit in lot.units:
        apart = "; ".join(apart_text(*found) for found in lot.outliers.get(unit.serial, ()))
        outcome = [lot.name, unit.serial, unit.verdict, "; ".join(map(str, reasons_of(unit))), apart]
        test = [unit.sheet.unit_id, unit.sheet.board, unit.sheet.operator, unit.run.started, unit.run.run]
        found = [*map(unit.sheet.versions.get, versions), *(values.get(unit.serial) for values in figures)]
        writer.writerow(map(csv_cell, [*outcome, *test, *found]))
    return text.getvalue()
