"""What editors are told of the files agrees with what `farm check` takes."""

import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from farm.config.suite import SHARES
from farm.results import BUILT_IN_METRICS
from farm.runner.schema import KINDS, json_schema
from farm.runtimes.registry import BUILT_IN_RUNTIMES
from tests.support import ROOT


def keys_in(schema):
    return {name: set(part.get("properties", ())) for name, part in schema["$defs"].items()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_committed_schemas_are_current(ws, kind):
    printed = json.loads(ws.farm("schema", kind).stdout)
    committed = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    assert keys_in(committed) == keys_in(printed), "renew them with `make schemas`"


@pytest.mark.parametrize(("kind", "folder"), [("inventory", "devices"), ("suite", "suites")])
def test_the_schemas_accept_the_examples_and_catch_a_typo(kind, folder):
    validator = jsonschema.Draft202012Validator(json_schema(kind))
    for file in (ROOT / folder).glob("*.yaml"):
        document = YAML(typ="safe").load(file)
        validator.validate(document)
        section = document.get("boards") or document["benchmarks"]
        next(iter(section.values()))["tpyo"] = 1
        assert not validator.is_valid(document)


@pytest.mark.parametrize(
    ("expect", "key"),
    [
        ("{objects: [dog, {label: cat, count: 2}]}", "count"),
        ("{objects: {a.png: [{label: 3, box: [1, 2, 3, 4]}]}}", "box"),
        ("{score: {min: 50%}}", "min"),
        ("{score: {a.wav: {max: 0.1, label: 2}}}", "label"),
        ("{metrics: {energy: {max: 40}}}", "max"),
    ],
)
def test_the_schema_reaches_into_each_form_of_an_expectation(expect, key):
    def is_valid(text):
        suite = YAML(typ="safe").load(f"benchmarks: {{m: {{targets: [host], expect: {text}}}}}")
        return jsonschema.Draft202012Validator(json_schema("suite")).is_valid(suite)

    assert is_valid(expect) and not is_valid(expect.replace(key, "tpyo"))


@pytest.mark.parametrize(
    ("target", "is_valid"),
    [
        ("runtime: llama_bench, options: {prompt: 128}", True),
        ("runtime: llama_bench, options: {core_mask: 1}", False),
        ("runtime: rknn_benchmark, options: {core_mask: 1}", True),
        ("runtime: command, options: {prompt: 128}", False),
        ("runtime: from_a_package, options: {anything: 1}", True),
        ("options: {anything: 1}", True),
    ],
)
def test_the_schema_knows_the_options_of_the_runtime_that_a_target_names(target, is_valid):
    suite = YAML(typ="safe").load(f"benchmarks: {{m: {{targets: [{{board: b, {target}}}]}}}}")
    assert jsonschema.Draft202012Validator(json_schema("suite")).is_valid(suite) == is_valid


def test_names_that_later_stages_define_are_kept_in_step():
    offered = json_schema("suite")["$defs"]["Target"]["properties"]["runtime"]["examples"]
    assert sorted(offered) == sorted(BUILT_IN_RUNTIMES)
    assert {name for name, metric in BUILT_IN_METRICS.items() if not metric.unit} == SHARES
