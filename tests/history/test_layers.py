import random

import pytest

from farm.history.layers import EVENLY, layer_changes
from farm.results import Layer

NET = {"conv1": 4, "conv2": 3, "pool": 1, "dense": 2}


def layers(times, cpu=(), factor=1, prefix=""):
    return [
        Layer(name=prefix + name, op=name[:4].title(), ms=ms * factor, on="cpu" if name in cpu else "npu")
        for name, ms in times.items()
    ]


def test_added_slowed_and_moved_layers_are_named_largest_first():
    new = layers(NET | {"conv2": 6, "pool": 9, "resize": 5}, cpu=("pool", "resize"))
    assert layer_changes(layers(NET), new) == (
        "layers: pool (Pool) moved to the CPU from 1 to 9 ms, resize (Resi) was added on the CPU at 5 ms, "
        "conv2 (Conv) slowed from 3 to 6 ms"
    )


@pytest.mark.parametrize("factor", [0.7, 1, 1.4])
def test_the_luck_of_a_profile_neither_hides_nor_blames_a_layer(factor):
    said = layer_changes(layers(NET), layers(NET | {"conv1": 9}, factor=factor))
    assert said.startswith("layers: conv1 (Conv) slowed") and "," not in said


def test_a_slower_board_is_no_layer():
    chance = random.Random(0)
    old = {f"conv{number}": chance.lognormvariate(0, 1.5) for number in range(60)}
    for _ in range(50):
        new = {name: ms * chance.uniform(1.25, 1.4) for name, ms in old.items()}
        assert layer_changes(layers(old), layers(new)) == EVENLY


def test_renamed_layers_are_not_called_new():
    said = layer_changes(layers(NET), layers(NET | {"conv3": 20}, prefix="model/"))
    assert said == "layers: model/conv3 (Conv) was added at 20 ms"


def test_a_long_list_is_cut():
    said = layer_changes(layers(NET), layers(NET | {f"extra{n}": 5 + n for n in range(5)}))
    assert said.startswith("layers: extra4") and said.endswith("and 2 more")


def test_nothing_is_said_without_two_measured_profiles():
    estimate = [Layer(name="conv", ms=1, estimate=True)]
    assert layer_changes([], layers(NET)) is layer_changes(layers(NET), estimate) is None
