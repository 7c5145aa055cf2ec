"""The schema agrees with netcli on what a config may say."""

import json
import re
from pathlib import Path
from typing import Annotated

import pytest
import yaml
from jsonschema import Draft7Validator
from pydantic import Field

from netcli.documents.section import Section
from netcli.errors import InputError
from netcli.graph import registry
from netcli.nn import LAYERS, LOSSES, OPTIMIZERS, SCHEDULES
from netcli.nn.declare import Doc
from netcli.spec import load_config
from netcli.spec.architecture import ITEM_KEYS
from netcli.spec.calls import parameters_of
from netcli.spec.data import DataSpec
from netcli.spec.schema import config_schema
from netcli.spec.type_schemas import schema_of
from netcli.sweep.space import Space
from tests.support import ROOT, config_file, netcli, netcli_json

DATA = "data: {train: rows.csv}\n"
BLOCK = "blocks: {unit: {args: {n: 2}, layers: [%s]}}\nmodel: [unit, %s]"
SHIPPED = [*ROOT.glob("configs/*.yaml"), *ROOT.glob("benchmarks/models/*/*.yaml")]
PENGUINS = ("init", ROOT / "data/penguins.csv", "--target", "species")


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(netcli_json("schema"))


def test_the_schema_is_valid_json_schema(validator):
    schema = validator.schema
    unrepeated = {name: x for name, x in schema["definitions"].items() if "block_" not in name}
    Draft7Validator.check_schema(schema | {"definitions": unrepeated})
    wanted = set(re.findall(r'"#/definitions/(\w+)"', json.dumps(schema)))
    assert wanted == set(schema["definitions"])


@pytest.mark.parametrize("path", sorted(SHIPPED), ids=lambda path: path.stem)
def test_a_shipped_config_passes(path, validator):
    validator.validate(yaml.safe_load(path.read_text()))


def test_the_examples_in_the_docs_pass(validator):
    text = "".join(x.read_text("utf-8") for x in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    examples = list(
        filter(None, map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)))
    )
    assert len(examples) > 15
    for example in examples:
        if example.keys() <= DataSpec.model_fields.keys() - {"train"}:
            example = {"data": {"train": "rows.csv"} | example}
        validator.validate(yaml.safe_load(DATA) | example)


GOOD = [
    "model: [relu, dense: 3, {dense: {units: 3, bias: no}, as: a, from: [x, _], repeat: 2}]",
    "model: [reshape: [2, -1], mean: 0, clip: [0, 1], multiply: 0.5, {concat: {}, from: [x, _]}]",
    "model: [residual: [relu], residual: {body: [dense: 2], projection: [dense: 2]}, expr: _ * 2]",
    "model: [conv2d: {filters: 2, kernel: [3, 1]}, head: {loss: {huber: 2}}]",
    BLOCK % ("dense: 2 * $n, {relu: {}, repeat: $n}, residual: [dense: {units: $n}]", "unit: 3"),
    BLOCK % ("conv2d: {filters: 2, kernel: [$n, 1]}, head: {loss: {huber: $n}}", "unit: {n: 1}"),
    "blocks: {dense: {args: [width], layers: [dense: $width]}}\nmodel: [dense: {width: 2}]",
    "networks: {net: [relu]}\nmodel: [{net: {}, as: a}]\ngenerate: {a: x}\nloss: mean(a)",
    "train: {optimizer: {sgd: 1e-2}, metrics: [f1, top_2], monitor: price.rmse}",
    "train: {optimizer: {adam: {lr: {default: 0.1}}}, init_from: {path: old, fresh: head_1}}",
    "train: {init_from: old, phases: [{updates: head_1, loss: mse}], schedule: cosine}",
    "train:\nblocks:\nsweep:",
    "sweep: {train.l2: {low: 1e-4, high: 1, log: true}, train.optimizer: [adam, sgd: 0.1]}",
    "data: {train: {path: a, skip: 1}, validation: {fold: 1, of: 3}, test: {inputs: b}}",
    "data: {train: a, augment: [flip, shift: 2], scale: {mean: 0.5}, split: {group: 2}}",
    "data: {train: a, columns: {b: id, c: {type: text, length: 3}}, inputs: {d: [b]}, id: No}",
]
BAD = [
    "modle: [head]",
    "model: []",
    "model: {dense: 3}",
    "model: [dnese: 3]",
    "model: [rleu]",
    "model: [dense]",
    "model: [dense: {unit: 3}]",
    "model: [dense: {activation: relu}]",
    "model: [dense: wide]",
    "model: [dense: 2.5]",
    "model: [dense: 0]",
    "model: [dense: $n]",
    "model: [dense: {units: 3, activation: rleu}]",
    "model: [dense: {units: 3, bias: maybe}]",
    "model: [{dense: 3, repeat: 0}]",
    "model: [{dense: 3, name: a}]",
    "model: [relu: 3]",
    "model: [mean: {axes: 0}]",
    "model: [mean: {keepdims: 3}]",
    "model: [residual: [dnese: 3]]",
    "model: [residual: {body: [dense: {unit: 3}]}]",
    "model: [head: {loss: hubber}]",
    BLOCK % ("dense: {unit: $n}", "head"),
    BLOCK % ("dense: wide", "head"),
    BLOCK % ("relu", "{dense: 3, repat: 2}"),
    "blocks: {unit: {arguments: [n], layers: [relu]}}",
    "networks: {net: [dense: {unit: 3}]}",
    "loss: {huber: {detla: 1}}",
    "train: {epoch: 3}",
    "train: {epochs: many}",
    "train: {optimizer: adma}",
    "train: {optimizer: {adam: {learning_rate: 0.1}}}",
    "train: {optimizer: {adam: fast}}",
    "train: {optimizer: {adam: 0.1, sgd: 0.1}}",
    "train: {schedule: {cosine: {minimum: 0}}}",
    "train: {metrics: [f2]}",
    "train: {init_from: {path: old, frseh: a}}",
    "sweep: {train.l2: {min: 0, max: 2}}",
    "sweep: {trian.l2: [1]}",
    "data: {target: a}",
    "data: {train: {path: a, seperator: ','}}",
    "data: {train: a, test: 1.5}",
    "data: {train: a, test: {fold: 1, of: 3}}",
    "data: {train: a, shape: []}",
    "data: {train: a, augment: [mirror]}",
    "data: {train: a, columns: {b: {type: date, bins: 3}}}",
    "data: {train: a, window: {lenght: 3}}",
]


@pytest.mark.parametrize("text", GOOD + BAD)
def test_the_schema_accepts_the_same_configs_as_netcli(text, validator):
    whole = text if text.startswith("data") else DATA + text
    try:
        Space.of(load_config(path := Path(config_file(whole))), path)
        is_accepted = True
    except InputError:
        is_accepted = False
    assert validator.is_valid(yaml.safe_load(whole)) == is_accepted == (text in GOOD)


def offered(schema):
    """What an editor offers in a mapping."""
    return next(each for each in schema["anyOf"] if "properties" in each)["properties"]


def test_every_name_and_argument_is_offered_and_described(validator):
    definitions = validator.schema["definitions"]
    items = offered(definitions["layers"]["items"])
    assert items.keys() == {*LAYERS, *registry, *ITEM_KEYS, "expr", "residual"}
    tables = {"optimizer": OPTIMIZERS, "schedule": SCHEDULES, "named_loss": LOSSES}
    for found, functions in [
        (items, LAYERS),
        *((offered(definitions[x]), tables[x]) for x in tables),
    ]:
        for name, function in functions.items():
            assert list(offered(found[name])) == [each.name for each in parameters_of(function)]
            if function.__module__.startswith("netcli."):  # other tests add their own
                assert all(x["description"] for x in [found[name], *offered(found[name]).values()])
    for section in [validator.schema, *(x for x in definitions.values() if "title" in x)]:
        undescribed = [
            key for key, each in section["properties"].items() if "description" not in each
        ]
        assert undescribed == [], section["title"]


def test_a_key_is_described_by_a_field_or_a_doc():
    class Example(Section):
        owner = "example"

        first: int = Field(default=1, description="One.")
        second: Annotated[Path, Doc("Two.")]

    found = schema_of(Example, {})["properties"]
    assert [each["description"] for each in found.values()] == ["One.", "Two."]


def test_the_schema_includes_plugin_layers(monkeypatch):
    monkeypatch.setitem(LAYERS, "extra", LAYERS["dense"])  # so that it is removed afterwards
    Path("plugin.py").write_text(
        "from pathlib import Path\nfrom typing import Annotated\nfrom pydantic import Field\n"
        "from netcli.extend import layer\n@layer\n"
        "def extra(scope, x, /, path: Annotated[Path, Field(description='A file.')], other=None):\n"
        "    return x\n"
    )
    schema = netcli_json("schema", "--plugin", "plugin.py")
    extra = offered(schema["definitions"]["layers"]["items"])["extra"]
    assert offered(extra)["path"]["description"] == "A file."
    assert Draft7Validator(extra).is_valid("model.bin")
    assert not Draft7Validator(extra).is_valid(3)


def linked(config):
    first = Path(config).read_text().splitlines()[0]
    return Path(config).parent / first.removeprefix("# yaml-language-server: $schema=")


def test_init_links_a_schema_and_replaces_no_file():
    Path("my configs").mkdir()
    Path("my configs/netcli.schema.json").write_text("mine")
    for name in ("my configs/a.yaml", "my configs/b.yaml"):
        netcli(*PENGUINS, "-o", name)
        assert linked(name) == Path("my configs/netcli-2.schema.json")
    assert Path("my configs/netcli.schema.json").read_text() == "mine"
    schema = json.loads(linked(name).read_text())
    assert schema == config_schema()
    Draft7Validator(schema).validate(yaml.safe_load(Path(name).read_text()))


def test_the_output_replaces_only_a_schema():
    Path("old.json").write_text(json.dumps({"title": "netcli config"}, indent=2))
    assert netcli_json("schema", "-o", "old.json") == {"file": "old.json"}
    assert "definitions" in json.loads(Path("old.json").read_text())
    assert "is not a schema" in netcli("schema", "-o", config_file(DATA), status=2).stderr
    assert Path("config.yaml").read_text() == DATA
