"""One model file on a board against the same file on the host's CPU.

The board runs it as it is, and again with every tensor as an output. The host then runs each layer alone on
the board's own inputs to it. Exposing a tensor undoes fusion, so a fault that vanishes is searched for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from farm.errors import CaseFailure, DiskFull
from farm.explain.findings import (
    ROUNDING_STEPS,
    Measured,
    decibels,
    explained,
    other_suspects,
    range_of,
    spread,
    steps_apart,
)
from farm.explain.graph import CannotLook, Graph, Layer, Runner, Values, in_parts, tensors_of
from farm.results.explanations import Explanation

_FLOAT_DB = 30.0  # fp16 arithmetic is about 30 dB better than this
_INTEGER_DB = 24.0
_SAME_ANSWER = 1e-3  # of the largest value: more than floats round by, and less than one step of int8
_CURED_DB = 6.0
_MOST_HALVINGS = 4
_REPORT_IT = "Send the case to the NPU's maker, as `farm bundle` packs it, or try another driver."


def explain_on_board(
    graph: Graph,
    feed: Values,
    answer: Values,
    board: Runner,
    host: Runner,
    *,
    differs: Callable[[Values, Values], bool],
    room: float,
    say: Callable[[str], None] = lambda _: None,
) -> Explanation:
    """`answer` is the board's for the plain file. One launch exposes at most `room` bytes of tensors.

    `differs` judges the board's raw outputs against the host's.
    """
    answer = {name: answer[name] for name in graph.outputs}
    search = _Search(graph, feed, answer, board, host, say)
    sizes = graph.sizes(feed)
    tensors = [tensor for tensor in graph.exposable() if tensor in sizes]
    search.survey(
        graph.layers({*tensors, *(graph.live & set(graph.outputs))} - set(graph.inputs)), sizes, room
    )
    found = search.verdict(differs(answer, search.hosts_answer))
    return found.model_copy(update={"output_db": round(_nearness(search.right, search.real(answer)), 2)})


def _nearness(wanted: Values, got: Values) -> float:
    return min(decibels(wanted[name], got[name]) for name in wanted)


def _is_same(one: Values, other: Values) -> bool:
    def is_near(a: np.ndarray, b: np.ndarray) -> bool:
        room = _SAME_ANSWER * float(np.abs(a[np.isfinite(a)].astype(float)).max(initial=0))
        return a.size == b.size and np.allclose(a.ravel(), b.ravel(), rtol=0, atol=room, equal_nan=True)

    return all(is_near(one[name], other[name]) for name in one)


def _is_wrong(layer: Measured, answer_differs: bool) -> bool:
    """A few steps in a few places may be the NPU's rounding, unless the answer suffers."""
    if layer.steps is None:
        return layer.local < _FLOAT_DB
    return layer.steps > ROUNDING_STEPS and (layer.local < _INTEGER_DB or answer_differs)


@dataclass
class _Search:
    graph: Graph
    feed: Values
    answer: Values
    board: Runner
    host: Runner
    say: Callable[[str], None]
    hosts_answer: Values = field(default_factory=dict)
    measured: dict[Layer, Measured] = field(default_factory=dict)
    launches: list[tuple[list[str], Values]] = field(default_factory=list)  # what was exposed, and the answer

    def real(self, values: Values) -> Values:
        """The real values of the model's own outputs."""
        return {name: self.graph.real(name, values[name]) for name in self.graph.outputs}

    @property
    def right(self) -> Values:
        return self.real(self.hosts_answer)

    def _exposed(self, tensors: Sequence[str]) -> Values:
        return self.graph.read(self.board, [self.feed], tensors)[0]

    def survey(self, layers: Sequence[Layer], sizes: dict[str, int], room: float) -> None:
        """Measures every layer. A part that the board fails to run is tried again in smaller ones."""
        parts, halvings = list(in_parts(layers, sizes, room)), 0
        while parts:
            done, total = len(self.launches), len(self.launches) + len(parts)
            self.say(
                f"reading {len(parts[0])} layers from the board"
                + f", part {done + 1} of {total}" * (total > 1)
            )
            tensors = tensors_of(parts[0])
            try:
                theirs = self._exposed(tensors)
            except (CaseFailure, DiskFull) as failure:
                if len(parts[0]) == 1 or (halvings := halvings + 1) > _MOST_HALVINGS:
                    raise CannotLook(
                        f"the board cannot run it with its tensors as outputs: {failure}"
                    ) from None
                room = sum(sizes.get(tensor, 0) for tensor in tensors) / 2
                parts = list(in_parts([layer for part in parts for layer in part], sizes, room))
                continue
            self.launches.append((tensors, self.real(theirs)))
            self.measured |= self._measure(parts.pop(0), theirs)

    def _measure(self, layers: Sequence[Layer], theirs: Values) -> dict[Layer, Measured]:
        graph = self.graph
        (whole,) = graph.read(self.host, [self.feed], tensors_of(layers))
        self.hosts_answer = {name: whole[name] for name in graph.outputs}
        for name, array in whole.items():  # a tool that saves raw bytes loses the shapes
            if theirs[name].size == array.size:
                theirs[name] = theirs[name].reshape(array.shape)
        (alone,) = graph.alone(self.host, layers, [theirs])
        measured = {}
        for layer in layers:
            grid = graph.rounded_to(layer.tensor)
            got, should, true = (
                graph.real(layer.tensor, each[layer.tensor]) for each in (theirs, alone, whole)
            )
            figures = decibels(should, got), decibels(true, got), steps_apart(should, got, grid)
            node = layer.main or layer.nodes[-1]
            measured[layer] = Measured(node.name, node.op, *figures, range_of(should, grid))
        return measured

    def verdict(self, differs: bool) -> Explanation:
        layers = list(self.measured.values())
        if accused := [layer for layer in layers if _is_wrong(layer, differs)]:
            suspect = min(accused, key=lambda layer: layer.local)
            summary = f"{suspect.title} is wrong on the board, even when run alone ({suspect.error_text})"
            advice = f"Keep '{suspect.name}' on the CPU, or export it as other operators."
            found = explained(layers, "layer", suspect, summary, advice, _REPORT_IT)
            return found.model_copy(update={"notes": other_suspects(accused, suspect)})
        if fused := self._fusion(differs):
            return fused
        if differs:
            advice = (
                "The board only rounds otherwise than the CPU, and the model amplifies that: judge it by "
            )
            return spread(layers, advice + "expect.accuracy, or keep its early layers in 16 bits.")
        found = explained(layers, None, None, "the board agrees with the CPU, and no layer is wrong alone")
        rough = min(
            (layer for layer in layers if _is_wrong(layer, True)), key=lambda layer: layer.local, default=None
        )
        notes = (
            [f"{rough.title} is off on the board ({rough.error_text}), but the answer holds."]
            if rough
            else []
        )
        return found.model_copy(update={"notes": notes})

    def _fusion(self, differs: bool) -> Explanation | None:
        graph, plain = self.graph, self.real(self.answer)
        exposed, cured = min(self.launches, key=lambda launch: _nearness(plain, launch[1]))
        hidden = [tensor for tensor in exposed if tensor not in (*graph.inputs, *graph.outputs)]
        if _is_same(plain, cured) or not hidden:
            return None
        tensor = self._first_that_cures(hidden, plain, cured)
        self.say(f"running '{tensor}' fused, and all else apart")
        borders = {*graph.inputs, *(layer.tensor for layer in self.measured)} - {tensor}
        writer = next(each for layer, each in self.measured.items() if layer.tensor == tensor)
        pairs = [graph.layer(layer.tensor, borders) for layer in self.measured if tensor in layer.sources]
        theirs = self._exposed([name for name in (*exposed, *tensors_of(pairs)) if name != tensor])
        fused = min(self._measure(pairs, theirs).values(), key=lambda each: each.local, default=writer)
        # Some faults need a longer chain fused than this pair.
        is_cure = differs and _nearness(self.right, cured) > _nearness(self.right, plain) + _CURED_DB
        shows_alone = _is_wrong(fused, differs)
        if not (shows_alone or is_cure):
            return None
        summary = f"{writer.title} is right alone, and wrong when fused with {fused.title}"
        summary += f" ({fused.error_text})" if shows_alone else " and what follows"
        advice = f"Make '{tensor}' an output of the model, which keeps the two apart."
        return explained(list(self.measured.values()), "fusion", writer, summary, advice, _REPORT_IT)

    def _first_that_cures(self, tensors: Sequence[str], plain: Values, cured: Values) -> str:
        """Bisects for the fewest leading tensors whose exposure brings the answer nearer to the cured one."""
        low, high = 0, len(tensors)
        while high - low > 1:
            self.say(f"searching for a fault of fusion, among {high - low} tensors")
            middle = (low + high) // 2
            answer = self.real(self._exposed(tensors[:middle]))
            low, high = (
                (low, middle) if _nearness(cured, answer) > _nearness(plain, answer) else (middle, high)
            )
        return tensors[low]
