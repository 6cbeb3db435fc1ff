"""How a case ran and the state of its board, as named rows."""

from farm.report.views.formatting import count, duration, moment, ms, quantity, shape, short_hash
from farm.results import CaseResult, Conditions, Counts, Snapshot


def facts(case: CaseResult) -> list[tuple[str, str]]:
    """What is known of how a case ran, by name."""
    known = case.conditions
    rows: list[tuple[str, object]] = [
        ("Board", f"{case.board} ({case.board_type})" if case.board_type else case.board),
        ("Unit id", known.unit_id),
        ("Runtime", known.runtime),
        ("Transport", known.transport),
        ("Precision", known.precision),
        ("Threads", None if "threads" in case.parameters else known.threads),
        ("Input shape", None if known.fed_shapes or not known.input_shape else shape(known.input_shape)),
        *((f"Fed {name}".strip(), _fed(name, known)) for name in known.fed_shapes),
        ("Synthetic inputs", ", ".join(name for name in known.made_up if name not in known.fed_shapes)),
        *case.parameters.items(),
        ("Warm-up", _counts(known.warmup)),
        ("Iterations", _counts(known.repeat)),
        ("Latency of each launch", ", ".join(map(ms, case.runs_ms)) if len(case.runs_ms) > 1 else None),
        ("Model load", known.load_ms and ms(known.load_ms)),
        ("First inference", known.first_inference_ms and ms(known.first_inference_ms)),
        ("Timer resolution", known.resolution_ms and ms(known.resolution_ms)),
        ("Model", known.model),
        ("Model hash", known.model_hash and short_hash(known.model_hash)),
        *((name, short_hash(digest)) for name, digest in known.runtime_hashes.items()),
        *known.versions.items(),
        *known.facts.items(),
        ("Suite", case.suite),
        ("Started", case.started and moment(case.started)),
        ("Took", case.duration_s and duration(case.duration_s)),
    ]
    return [(name, quantity(value)) for name, value in rows if value not in (None, "")]


def _fed(name: str, known: Conditions) -> str:
    return shape(known.fed_shapes[name]) + (", synthetic" if name in known.made_up else "")


def _counts(counts: Counts | None) -> str | None:
    if counts is None:
        return None
    if counts.done == counts.asked:
        return str(counts.done)
    return f"{counts.asked} asked, " + ("not confirmed" if counts.done is None else f"{counts.done} done")


def board_state(case: CaseResult) -> list[tuple[str, str, str]]:
    """Each reading's name, and its value before and after."""
    before, after = _readings(case.conditions.before), _readings(case.conditions.after)
    names = [name for name in before | after if (before.get(name), after.get(name)) != (None, None)]
    return [(name, quantity(before.get(name)), quantity(after.get(name))) for name in names]


def _readings(state: Snapshot | None) -> dict[str, object]:
    if state is None:
        return {}
    return {
        "Temperature, °C": state.temperature_c,
        **{f"{policy} MHz": value for policy, value in state.cpu_mhz.items()},
        **{f"{policy} limit, MHz": value for policy, value in state.cpu_limit_mhz.items()},
        **{f"{policy} rated, MHz": value for policy, value in state.cpu_rated_mhz.items()},
        "NPU MHz": state.npu_mhz,
        "NPU limit, MHz": state.npu_limit_mhz,
        "DDR MHz": state.ddr_mhz,
        "DDR governor": state.ddr_governor,
        "Thermal status": state.thermal_status,
        "Battery, %": state.battery_percent,
        **{f"{policy} governor": value for policy, value in state.governor.items()},
        **{f"Cooling, {device}": value for device, value in state.cooling.items()},
        "Load": state.load,
    }


def settings(case: CaseResult) -> str:
    precision, threads = case.conditions.precision, case.conditions.threads
    return f"{precision or 'precision unknown'}, {count(threads, 'thread') if threads else 'threads unknown'}"
