"""Which figures count, and which launch's figure a limit is held against."""

import math

import pytest

from farm.errors import CaseFailure
from farm.jobs.accept.unit_checks import Unit, likeness_checks
from farm.lab.identity import Identity
from farm.results import CaseResult, Latency, Layer, Metric
from farm.runner import metrics as launch_figures
from farm.runtimes import Reading


def test_each_launch_answers_for_its_own_power_and_for_what_it_did_not_print():
    power = Metric.built_in("power", 2).model_copy(update={"runs": [1, 2, 9]})
    memory = Metric.built_in("peak_memory", 50)
    readings = [Reading(samples_ms=[1], metrics=[memory]), Reading(samples_ms=[2]), Reading(samples_ms=[3])]
    launches = list(launch_figures.metrics_by_launch(readings, {"power": power, "peak_memory": memory}))
    assert [(own["latency"].value, own["power"].value) for own in launches] == [(1, 1), (2, 2), (3, 9)]
    assert ["peak_memory" in own for own in launches] == [True, False, False]


@pytest.mark.parametrize(
    "reading",
    [
        Reading(samples_ms=[0, 0, 1]),
        Reading(latency=Latency(n=10, min=0, max=0)),
        Reading(samples_ms=[1, math.nan]),
        Reading(latency=Latency(mean=-1)),
        Reading(metrics=[Metric.built_in("throughput", 0)]),
        Reading(metrics=[Metric.built_in("top1", 71)]),
        Reading(metrics=[Metric(name="gain", value=math.inf)]),
    ],
)
def test_a_figure_that_cannot_be_true_is_no_result(reading):
    with pytest.raises(CaseFailure):
        launch_figures.possible(reading)


def test_a_metric_alone_is_a_result_and_may_be_negative():
    assert launch_figures.possible(Reading(metrics=[Metric(name="gain", value=-3)])).metrics[0].value == -3


def test_the_cpus_share_needs_every_layer_measured_and_placed():
    cpu, npu = Layer(name="a", ms=1, on="cpu"), Layer(name="b", ms=3, on="npu")
    assert launch_figures.cpu_share([cpu, npu])[0].value == 0.25
    assert launch_figures.cpu_share([cpu, npu.model_copy(update={"estimate": True})]) == []
    assert launch_figures.cpu_share([cpu, npu.model_copy(update={"on": "unknown"})]) == []


def test_a_figure_that_a_good_unit_lacks_sets_no_limit():
    def unit(name, watts):
        power = Metric(name="power", value=watts, unit="W")
        case = CaseResult(id="m", benchmark="m", board=name, status="passed", metrics={"power": power})
        return Unit(name, Identity(), results={"m": case})

    assert list(likeness_checks(unit("new", 2), [unit("good", None)], 0.1)) == []
    (check,) = likeness_checks(unit("new", 2), [unit("good", None), unit("other", 2)], 0.1)
    assert (check.limit, check.passed) == (2.2, True)
