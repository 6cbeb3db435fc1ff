"""Which layers account for a slowdown, from a profile before it and one after."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from farm.results import Layer
from farm.results.checks import first_few

EVENLY = "the time is spread evenly over the layers, so look at the clocks and the driver"

_MOST_NAMED = 3
_SLOWED = 1.2
_SMALLEST_SHARE = 0.01  # of the old total
_SMALLEST_PART = 0.1  # of the growth


def layer_changes(old: Sequence[Layer], new: Sequence[Layer]) -> str | None:
    """The layers that were added, slowed or moved to the CPU, largest first, as a clause of a reason.

    None unless both sides were measured.
    """
    before, after = _by_name(old), _by_name(new)
    if not (before and after):
        return None
    pairs = list(_matched(before, after))
    total = sum(map(_ms, before.values()))
    drift = _drift([(_ms(was), _ms(now)) for was, now in pairs if was], total)
    growth = sum(map(_ms, after.values())) - total
    least = max(_SMALLEST_SHARE * total, _SMALLEST_PART * growth)
    found = []
    for was, now in pairs:
        extra = _ms(now) - drift * (_ms(was) if was else 0)
        if was and now.on == "cpu" and was.on not in ("cpu", "unknown"):
            found.append((extra, f"{_named(now)} moved to the CPU{_times(was, now)}"))
        elif was is None and extra >= least:
            fell_back = now.on == "cpu" and any(layer.on == "npu" for layer in before.values())
            found.append((extra, f"{_named(now)} was added{' on the CPU' * fell_back}{_times(None, now)}"))
        elif was and extra >= least and _ms(now) > _ms(was) * max(1, _SLOWED * drift):
            found.append((extra, f"{_named(now)} slowed{_times(was, now)}"))
    if not found:
        return EVENLY if total else None
    found.sort(key=lambda item: -item[0])
    return "layers: " + ", ".join(first_few([text for _, text in found], _MOST_NAMED))


def _ms(layer: Layer) -> float:
    return layer.ms or 0


def _by_name(layers: Sequence[Layer]) -> dict[str, Layer]:
    """Layers that share a name count as one."""
    named: dict[str, Layer] = {}
    for layer in layers:
        if not layer.estimate:
            twin = named.get(layer.name)
            named[layer.name] = twin.model_copy(update={"ms": _ms(twin) + _ms(layer)}) if twin else layer
    return named


def _matched(before: dict[str, Layer], after: dict[str, Layer]) -> Iterator[tuple[Layer | None, Layer]]:
    """By name. An exporter may rename layers, so the rest pair up by operator and the nearest time."""
    unknown: dict[str | None, list[Layer]] = defaultdict(list)
    for name, layer in after.items():
        if name in before:
            yield before[name], layer
        else:
            unknown[layer.op].append(layer)
    for was in sorted((layer for name, layer in before.items() if name not in after), key=_ms, reverse=True):
        if was.op and (alike := unknown.get(was.op)):
            distances = [abs(_ms(layer) - _ms(was)) for layer in alike]
            yield was, alike.pop(distances.index(min(distances)))
    yield from ((None, layer) for layers in unknown.values() for layer in layers)


def _drift(times: list[tuple[float, float]], total: float) -> float:
    """How much slower the typical layer was: the work of the board, and not of any one layer."""
    ratios = [now / was for was, now in times if was and now and was >= total / len(times) / 20]
    return statistics.median_low(ratios) if len(ratios) > 1 else 1


def _named(layer: Layer) -> str:
    return f"{layer.name} ({layer.op})" if layer.op and layer.op != layer.name else layer.name


def _times(was: Layer | None, now: Layer) -> str:
    if now.ms is None:
        return ""
    return f" from {was.ms:.4g} to {now.ms:.4g} ms" if was and was.ms is not None else f" at {now.ms:.4g} ms"
