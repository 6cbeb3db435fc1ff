"""A quantised model against its float reference, both on the host: the weights, then each layer alone."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from farm.explain.findings import (
    FAULTY_DB,
    ROUNDING_STEPS,
    SPREAD_BY_QUANTISING,
    Measured,
    badly_quantised,
    decibels,
    explained,
    other_suspects,
    range_of,
    spread,
    steps_apart,
)
from farm.explain.graph import (
    CannotLook,
    Graph,
    Layer,
    Mismatch,
    Runner,
    Values,
    Weight,
    in_parts,
    tensors_of,
)
from farm.results.explanations import MOST_DB, Explanation

Answers = tuple[Values, Values]  # to one input: the real outputs of the model, and of the reference

HOST_ROOM = 128 << 20  # bytes of one part's float tensors; about six such sets are held at once
_GROSS_DB = 10.0  # so wrong that one input is proof enough
_UNRELATED_DB = 3.0
# A layer a little over the limit is still accused if it stands this far below all the others.
_APART_DB, _APART_UNDER_DB = 10.0, 26.0


def explain_quantised(
    model: Graph,
    reference: Graph,
    feeds: Sequence[tuple[Values, Values]],
    run: Runner,
    *,
    differs: Callable[[list[Answers]], bool],
    say: Callable[[str], None] = lambda _: None,
    room: float = HOST_ROOM,
) -> Explanation:
    """`feeds` holds the model's feed and the reference's for each input. `differs` judges their outputs."""
    pair = _Pair(model, reference, feeds, run)
    parts = list(in_parts(pair.layers, pair.sizes, room / len(feeds)))
    measured: dict[Layer, Measured] = {}
    for number, part in enumerate(parts, 1):
        say(f"running {len(part)} layers alone" + (f", part {number} of {len(parts)}" * (len(parts) > 1)))
        measured |= pair.measure(part)
    inner = [each.local for layer, each in measured.items() if layer.main]
    if len(inner) > 2 and statistics.median(inner) < _UNRELATED_DB:
        raise Mismatch.of(model, reference, "most of their layers give unrelated values")
    found = _verdict(pair, measured, differs(pair.answers))
    output_db = min(decibels(theirs[name], ours[name]) for ours, theirs in pair.answers for name in ours)
    compared = f"{model.path.name} against {reference.path.name}, both on the host's CPU"
    told = {"compared": compared, "output_db": round(output_db, 2), "notes": found.notes + pair.notes}
    return found.model_copy(update=told)


def _verdict(pair: "_Pair", measured: dict[Layer, Measured], differs: bool) -> Explanation:
    layers = list(measured.values())
    ranked = sorted(pair.accusable(measured), key=lambda each: each.local)
    accused = [each for each in ranked if each.local < FAULTY_DB]
    if (
        not accused
        and len(ranked) > 2
        and ranked[0].local < min(_APART_UNDER_DB, ranked[1].local - _APART_DB)
    ):
        accused = ranked[:1]
    wrong = pair.wrong_weights()
    layer = min(wrong, key=lambda layer: measured[layer].local, default=None)
    # Wrong weights come first, unless they do far less harm than another layer does.
    if layer and not (accused and accused[0].local < measured[layer].local - _APART_DB):
        steps, channels = wrong[layer]
        suspect = measured[layer]
        summary = (
            f"the weights of {suspect.title} are up to {steps:.0f} steps from the reference's, in {channels}"
        )
        advice = (
            "Quantise again from this very reference. If they stay wrong, report it to the quantiser's maker."
        )
        found = explained(layers, "weights", suspect, summary, advice)
        return found.model_copy(update={"notes": other_suspects([measured[each] for each in wrong], suspect)})
    if accused:
        suspects = [*accused, *(measured[each] for each in wrong if measured[each] not in accused)]
        found = badly_quantised(layers, accused[0])
        return found.model_copy(update={"notes": other_suspects(suspects, accused[0])})
    if differs:
        return spread(layers, *SPREAD_BY_QUANTISING)
    return explained(layers, None, None, "the two agree, and no layer is wrong alone")


@dataclass
class _Pair:
    """Two files of one network. Tensors go by their names in `model`, and `twins` gives the reference's."""

    model: Graph
    reference: Graph
    feeds: Sequence[tuple[Values, Values]]
    run: Runner
    answers: list[Answers] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        model, reference = self.model, self.reference
        self._outputs = self._paired("output", model.outputs, reference.outputs)
        inputs = self._paired("input", model.inputs, reference.inputs)
        theirs = reference.sizes(self.feeds[0][1])
        shared = {ours: twin for ours, twin in self._namesakes() if twin in theirs}
        ends = {model.settled(ours): reference.settled(other) for ours, other in inputs.items()}
        ends |= {ours: other for ours, other in self._outputs.items() if ours in model.live}
        shared = {
            ours: twin for ours, twin in shared.items() if ours not in ends and twin not in ends.values()
        }
        computing = [node for node in reference.nodes if node.op not in reference.CONVERSIONS]
        if not shared and sum(bool(reference.weights(node)) for node in computing) > 1:
            raise CannotLook(
                f"{model.path.name} and {reference.path.name} share no tensor names to match layers by",
                advice="give the very file that was quantised, and export both with their names kept",
            )
        self.twins = shared | ends
        self.layers = model.layers(self.twins)
        self.sizes = {ours: theirs.get(twin, 0) for ours, twin in self.twins.items()}
        borders = {*self.twins.values(), *reference.inputs}
        self._twin_layers = {
            layer: reference.layer(self.twins[layer.tensor], borders) for layer in self.layers
        }

    def _namesakes(self) -> Iterator[tuple[str, str]]:
        """A quantiser folds a clamp into the layer before it, and may keep either one's name."""
        model, reference = self.model, self.reference
        ours, theirs = model.names(), reference.names()
        for name in filter(theirs.__contains__, ours):
            twin = reference.settled(theirs[name])
            if reference.is_read_only_by(twin, reference.CLAMPS):
                twin = reference.readers[twin][0].outputs[0]
                if twin in ours or not model.rounded_to(model.settled(ours[name])):
                    continue
            yield model.settled(ours[name]), reference.settled(twin)

    def _paired(self, what: str, ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
        if len(ours) != len(theirs):
            raise Mismatch.of(
                self.model, self.reference, f"their {what}s number {len(ours)} and {len(theirs)}"
            )
        return dict(zip(ours, ours if set(ours) == set(theirs) else theirs, strict=True))

    def measure(self, part: Sequence[Layer]) -> dict[Layer, Measured]:
        model, reference = self.model, self.reference
        tensors = [tensor for tensor in tensors_of(part) if tensor in self.twins]
        twin_layers = [self._twin_layers[layer] for layer in part]
        whole = model.read(self.run, [ours for ours, _ in self.feeds], tensors)
        twins = [*tensors_of(twin_layers), *map(self.twins.__getitem__, tensors)]
        right = reference.read(self.run, [theirs for _, theirs in self.feeds], twins)
        self._require_same_shapes(whole[0], right[0])
        self.answers = [
            (
                {name: model.real(name, ours[name]) for name in self._outputs},
                {name: reference.real(twin, theirs[twin]) for name, twin in self._outputs.items()},
            )
            for ours, theirs in zip(whole, right, strict=True)
        ]
        fed = [
            ours | self._as_stored(tensors, ours, theirs) for ours, theirs in zip(whole, right, strict=True)
        ]
        inner = [layer for layer in part if layer.main]
        alone = model.alone(self.run, inner, fed)
        wanted = self._wanted(inner, fed, right)
        runs = list(zip(whole, right, alone, wanted, strict=True))
        return {layer: _combined([self._measured(layer, *each) for each in runs]) for layer in part}

    def _require_same_shapes(self, ours: Values, theirs: Values) -> None:
        for tensor, twin in self.twins.items():
            if tensor in ours and twin in theirs:
                one, other = (np.squeeze(array).shape for array in (ours[tensor], theirs[twin]))
                if one != other:
                    shapes = f"{list(ours[tensor].shape)} in one, and {list(theirs[twin].shape)} in the other"
                    raise Mismatch.of(self.model, self.reference, f"'{twin}' is {shapes}")

    def _as_stored(self, tensors: Sequence[str], ours: Values, theirs: Values) -> Values:
        """The reference's values, in the model's own types."""
        real = {name: self.reference.real(self.twins[name], theirs[self.twins[name]]) for name in tensors}
        return {name: self.model.stored(name, values, ours[name]) for name, values in real.items()}

    def _wanted(
        self, layers: Sequence[Layer], fed: Sequence[Values], right: Sequence[Values]
    ) -> list[Values]:
        """What the reference's layers make of the values that the model's were fed.

        A tensor that is stored as integers spoils them on the way in, which is no fault of its reader.
        """
        stepped = {name for layer in layers for name in layer.sources if self.model.grid(name)}
        stepped &= set(self.twins)
        readers = [self._twin_layers[layer] for layer in layers if stepped.intersection(layer.sources)]
        known = [dict(theirs) for theirs in right]
        for ours, theirs in zip(fed, known, strict=True):
            for name, twin in ((name, self.twins[name]) for name in stepped):
                theirs[twin] = self.reference.stored(twin, self.model.real(name, ours[name]), theirs[twin])
        again = self.reference.alone(self.run, readers, known)
        return [theirs | changed for theirs, changed in zip(right, again, strict=True)]

    def _measured(
        self, layer: Layer, whole: Values, right: Values, alone: Values, wanted: Values
    ) -> Measured:
        tensor, twin = layer.tensor, self.twins[layer.tensor]
        got, grid = self.model.real(tensor, alone.get(tensor, whole[tensor])), self.model.rounded_to(tensor)
        should, true = (self.reference.real(twin, values[twin]) for values in (wanted, right))
        return Measured(
            layer.name,
            layer.op,
            local_db=decibels(should, got),
            whole_db=decibels(true, self.model.real(tensor, whole[tensor])),
            steps=steps_apart(should, got, grid),
            range=range_of(true, grid),
        )

    def accusable(self, measured: dict[Layer, Measured]) -> Iterator[Measured]:
        model = self.model
        by_tensor = {layer.tensor: each for layer, each in measured.items()}
        for layer, each in measured.items():
            grid = model.rounded_to(layer.tensor)
            # Scores that are all near 0 round to 0, which is a large error only in proportion.
            is_score = any(node.op in model.PROBABILITIES for node in layer.nodes)
            if is_score and grid and grid.holds[1] < 2 and (each.steps or 0) <= ROUNDING_STEPS:
                continue
            # Pooling and reshaping take over their input's range, and with it any fault in that range.
            if layer.main and any(
                grid and grid == model.rounded_to(source) and by_tensor[source].local < FAULTY_DB
                for source in layer.sources
                if source in by_tensor
            ):
                continue
            # A model that normalises for itself is rightly fed other values than its reference.
            readers = [other for by, other in measured.items() if by.main and layer.tensor in by.sources]
            if (
                not layer.main
                and each.local < _GROSS_DB
                and all((r.whole_db or 0) >= FAULTY_DB for r in readers)
            ):
                continue
            yield each

    def wrong_weights(self) -> dict[Layer, tuple[float, str]]:
        """How far off they are and where, for each layer with weights that rounding does not explain."""
        wrong, compared = {}, 0
        for layer, twin in self._twin_layers.items():
            ours = [weight for node in layer.nodes for weight in self.model.weights(node)]
            theirs = [weight for node in twin.nodes for weight in self.reference.weights(node)]
            # Integer operators have no bias here. With any other difference, something was folded in.
            shapes = [[weight.values.shape for weight in side] for side in (ours, theirs)]
            if not ours or shapes[0] not in (shapes[1], shapes[1][:1] * (len(theirs) <= 2)):
                continue
            compared += 1
            grid = self.model.rounded_to(layer.tensor)
            gaps = (_gap(*each, grid.scale if grid else 0) for each in zip(ours, theirs, strict=False))
            if (worst := max(gaps))[0] > ROUNDING_STEPS:
                wrong[layer] = worst
        if len(wrong) > max(2, compared / 2):
            self.notes.append(
                "Most weights differ, as after retraining or equalising, so they were not judged."
            )
            return {}
        return wrong


def _gap(ours: Weight, theirs: Weight, output_step: float) -> tuple[float, str]:
    """The largest difference in steps, and the channels that are off. Floats get the steps of int8."""
    floor = float(np.abs(theirs.values).max()) / 127 or 1.0
    step = np.maximum(floor if ours.step is None else ours.step, 0 if theirs.step is None else theirs.step)
    if ours.values.ndim == 1:  # a bias has far finer steps than its layer's output can show
        step = np.maximum(step, output_step or floor)
    steps = np.nan_to_num(np.abs(ours.values - theirs.values.astype(np.float32)) / step, nan=1e9)
    axis = int(np.argmax(np.shape(step))) if np.ndim(step) else 0
    off = np.flatnonzero(np.moveaxis(steps, axis, 0).reshape(steps.shape[axis], -1).max(1) > ROUNDING_STEPS)
    listed = f"channel{'s' * (off.size > 1)} {', '.join(map(str, off))}"
    return float(steps.max()), listed if off.size <= 4 else f"{off.size} of {steps.shape[axis]} channels"


def _combined(inputs: Sequence[Measured]) -> Measured:
    """The median input's figures, since one odd input can make a healthy layer look wrong."""
    ranked = sorted(inputs, key=lambda each: each.local)
    chosen = ranked[0] if ranked[0].local < _GROSS_DB else ranked[len(ranked) // 2]
    wholes = [MOST_DB if each.whole_db is None else each.whole_db for each in inputs]
    return replace(chosen, whole_db=statistics.median_low(wholes))
