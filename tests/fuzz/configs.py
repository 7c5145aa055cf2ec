"""Configs drawn from netcli's own keys, layers and ops, and the check that they must survive."""

import inspect
import json
import re
import types
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import yaml
from hypothesis import strategies as st

from netcli.documents.document import as_yaml
from netcli.documents.section import Section
from netcli.errors import InputError
from netcli.graph import registry
from netcli.nn import LAYERS, LOSSES, OPTIMIZERS, SCHEDULES
from netcli.nn.op_layers import inputs_and_arguments
from netcli.spec import load_config, restore_config
from netcli.spec.calls import parameters_of
from netcli.spec.data import DataSpec
from netcli.spec.train import TrainSpec, metric_examples
from netcli.training.project import Project

FILES = {
    "rows.csv": "a,b,kind,label\n"
    + "".join(f"{i * 0.37},{i * i % 31},{'uvw'[i % 3]},{'pq'[i % 2]}\n" for i in range(40)),
    "words.txt": "to be or not to be, that is the question\n" * 40,
}


def written(value):
    """As YAML. Text is left bare where it can be, so that `1e999` and `~` are read as typed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(k)}: {written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    is_bare = isinstance(value, str) and re.fullmatch(r"[-+]?[\w.$~]+", value, re.ASCII)
    return value if is_bare else json.dumps(value)


def outcome(content, *overrides, builds=True):
    """The project, or the config if none is built, or the refusal. Anything else is raised."""
    for name, text in FILES.items():
        Path(name).write_text(text)
    path = Path("config.yaml")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    try:
        config = load_config(path, overrides)
        assert_round_trips(config)
        return Project.load(config) if builds else config
    except InputError as error:
        assert error.problems
        return error


def assert_round_trips(config):
    """Through a checkpoint's JSON, and through a run's `config.yaml`."""
    resolved, path = config.resolved(), Path("resolved.yaml")
    path.write_text(as_yaml(resolved), "utf-8")
    try:
        stored = restore_config(json.loads(json.dumps(resolved, allow_nan=False)), path)
        reread = load_config(path)
    except InputError as error:
        raise AssertionError(f"the resolved config is refused: {error}") from error
    assert stored.resolved() == resolved
    assert reread.resolved() == resolved


def mostly(usual, rare, odds=12):
    """One mistake hides all that lies behind it, so most parts must be right."""
    return st.sampled_from([usual] * odds + [rare]).flatmap(lambda chosen: chosen)


AWKWARD_NUMBERS = [
    *(0, -1, -7, 1000, 10**7, 2**31, 10**12, 10**18 - 1, 2**63, 10**400, 0.5, 1.0, -0.0),
    *("1e-400", "1e-45", "1e39", "1e308", "1e999", "-1e999", "010", "1.50", "+3", "1e3", "0x10"),
    *(".inf", ".nan", "nan", "inf", "1_000"),
]
AWKWARD_TEXTS = [
    *("", " ", "~", "true", "no", "null", "x", "y", "_", "batch", "if", "<<", "*", "$", "$size"),
    *("a.b", "a/b", "..", "int", "str", "\0", "\ud800", "\udce9", "\x85", "\u2028", "\ufeff"),
    *("é", "\xb5", "\ufb01", "\u0663", "\U0001f600", "{}", "%s", "a\nb", "[", "x" * 300),
]
awkward = st.recursive(
    st.sampled_from([None, *AWKWARD_NUMBERS, *AWKWARD_TEXTS]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(AWKWARD_TEXTS), inner, max_size=2)
    ),
    max_leaves=3,
)
extremes = st.sampled_from(AWKWARD_NUMBERS)
whole = mostly(st.sampled_from([2, 1, 3, 4]), extremes)
share = mostly(st.sampled_from([0.1, 0.5, "1e-3"]), extremes)
columns = st.sampled_from(["a", "b", "kind", "label", 0, -1])
names = st.sampled_from(["first", "second", "third"])
sources = st.sampled_from(["x", "_", "first", "y", "x[0]", "x[:, :1]", "_ > 0", "sum(_)", "net(x)"])
patterns = st.sampled_from(["*", "dense_1", "head_1", "first", "net", "default", "*.bias"])


def of_type(annotation):
    """Values that suit an annotation, or nearly."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return of_type(members[0])
    if origin is Literal:
        return st.sampled_from(members)
    if origin in (Union, types.UnionType):
        return st.one_of([of_type(each) for each in members if each is not type(None)])
    if origin is dict:
        return st.dictionaries(columns | patterns, of_type(members[1]), max_size=2)
    if origin:
        return st.lists(of_type(members[0]), min_size=1, max_size=3)
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        return section(annotation)
    plain = {int: whole, float: share, bool: st.booleans(), str: columns}
    return plain.get(annotation, whole | sources | st.lists(whole, max_size=3))


def mapping(fields, required):
    """The keys that are `required`, and a few of the others."""

    @st.composite
    def mappings(draw):
        others = draw(st.lists(st.sampled_from(list(fields)), max_size=2)) if fields else []
        return {key: draw(mostly(fields[key], awkward, 20)) for key in [*required, *others]}

    return mappings()


def section(model, **own):
    fields = {name: of_type(field.annotation) for name, field in model.model_fields.items()}
    required = [name for name, field in model.model_fields.items() if field.is_required()]
    return mapping(fields | own, required)


def call(name, parameters, **own):
    fields = {each.name: own.get(each.name, of_type(each.annotation)) for each in parameters}
    required = [each.name for each in parameters if each.default is each.empty]
    return mapping(fields, required).map(lambda arguments: {name: arguments})


def calls(functions, **own):
    return st.one_of([call(name, parameters_of(f), **own) for name, f in functions.items()])


losses = calls(LOSSES) | st.sampled_from(["mean(_**2)", "sum(first)", "mean(net(x))", "mse"])
optimizers = calls(OPTIMIZERS, lr=share | st.dictionaries(patterns, share, max_size=2))
layers = calls(LAYERS, loss=losses, tie=names)
ops = st.one_of([call(name, inputs_and_arguments(op, 1)[1]) for name, op in registry.items()])
beside = mostly(
    st.just({}),
    mapping({"as": names, "from": sources | st.lists(sources, max_size=3), "repeat": whole}, []),
    odds=2,
).filter(lambda keys: keys.get("repeat") != 1000)  # allowed, but slow


def items(*kinds):
    kind = st.sampled_from([layers, layers, ops, *kinds]).flatmap(lambda chosen: chosen)
    return st.lists(st.builds(dict.__or__, kind, beside), min_size=1, max_size=2)


uses = st.sampled_from([{"net": None}, {"unit": 3}, {"expr": "net(_)"}]) | st.fixed_dictionaries(
    {"unit": awkward}
)
filled = st.sampled_from(
    [
        *(
            {"dense": "$size"},
            {"dense": "2 ** $size"},
            {"expr": "_ * $size"},
            {"multiply": "$size"},
        ),
        *({"reshape": ["$size", -1]}, {"relu": None, "repeat": "$size"}, {"unit": "$size - 1"}),
        {"relu": None, "as": "$size"},
    ]
)
residuals = st.fixed_dictionaries({"residual": items(uses)})
phase = st.fixed_dictionaries(
    {"updates": patterns, "loss": losses}, optional={"repeat": whole, "optimizer": optimizers}
)
training = section(
    TrainSpec,
    optimizer=optimizers,
    schedule=calls(SCHEDULES),
    metrics=st.lists(st.sampled_from(metric_examples()), max_size=2),
    monitor=st.sampled_from(metric_examples()),
    freeze=patterns,
    phases=st.lists(phase, max_size=2),
)


def random_rows(*shape, **more):
    return {"train": {"random": {"rows": 12, "shape": list(shape), **more}}}


TABLE = {"train": "rows.csv", "target": "label"}
TEXT = {"train": "words.txt", "context": 4}
datasets = st.sampled_from(
    [random_rows(4), random_rows(4, 4, classes=3), random_rows(4, 4, 2, classes=2), TEXT, TABLE]
)
model_configs = st.fixed_dictionaries(
    {
        "data": datasets,
        "model": items(uses, residuals).map(lambda drawn: [*drawn, "flatten", "head"]),
        "networks": st.just({"net": [{"dense": 4}]}),
        "blocks": st.just({"unit": {"args": {"size": 2}, "layers": [{"dense": "$size"}]}}),
    }
)
nested_configs = st.fixed_dictionaries(
    {
        "data": datasets,
        "model": st.lists(uses, min_size=1, max_size=2).map(lambda x: [*x, "flatten", "head"]),
        "networks": st.fixed_dictionaries({"net": mostly(st.just(["relu"]), items(uses), 1)}),
        "blocks": st.fixed_dictionaries(
            {
                "unit": st.fixed_dictionaries(
                    {
                        "args": st.fixed_dictionaries({"size": whole | awkward}),
                        "layers": mostly(st.lists(filled, min_size=1, max_size=2), items(uses), 3),
                    }
                )
            }
        ),
    }
)
training_configs = st.fixed_dictionaries(
    {
        "data": st.sampled_from([TABLE, random_rows(4)]),
        "networks": st.just({"net": [{"dense": 4}]}),
        "model": st.just([{"dense": 3, "as": "first"}, "net", "head"]),
        "train": training,
    },
    optional={"loss": losses, "seed": whole, "dtype": st.just("float64")},
)
data_configs = st.builds(
    lambda known, drawn: {"data": drawn | known, "model": ["flatten", "head"]},
    st.sampled_from([TABLE, {"train": "rows.csv", "target": "a"}, TEXT, random_rows(4, 4, 1)]),
    section(DataSpec, train=st.none()),
)
configs = st.one_of(model_configs, nested_configs, training_configs, data_configs)


def shrunken(path):
    """A shipped config, on a few rows that are like its own."""
    config = yaml.load(path.read_text(), yaml.BaseLoader)
    data = config["data"]
    if config.get("train", {}).pop("init_from", None):  # no mutant may ask the hub for anything
        return config | {"data": random_rows(8, 8, 3, classes=3)}
    if "context" in data:
        return config | {"data": TEXT}
    if "window" in data:
        return config | {"data": TABLE | {"target": "a", "window": {"length": 2, "horizon": 2}}}
    if "fashion" in str(data) or len(data.get("shape", ())) == 3:
        return config | {"data": random_rows(8, 8, 1, classes=3)}
    if "shape" in data:
        return config | {"data": random_rows(64)}
    if "penguins" in data["train"]:
        return config | {"data": data | {"root": str(path.parent)}}
    return config | {"data": TABLE}
