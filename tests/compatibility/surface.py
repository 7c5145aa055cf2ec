"""The public surface that a user's program or config may rely on, one fact per line.

`python -m tests.compatibility.surface` adds new lines to `surface.txt`. It removes an outdated line
only if the changelog's newest section names what changed.
"""

import contextlib
import inspect
import re
import sys
import tempfile
import typing
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import netcli
from netcli import extend, nn, ops
from netcli.cli import main
from netcli.encoders import ENCODERS
from netcli.spec.architecture import ITEM_KEYS
from netcli.spec.calls import parameters_of
from netcli.spec.config import Spec
from netcli.spec.data import SPLITS
from netcli.spec.ranges import Interval
from netcli.spec.train import metric_examples
from tests.support import ROOT, config_file, netcli_json

PINNED = Path(__file__).with_name("surface.txt")
CHANGELOG = ROOT / "CHANGELOG.md"

CONFIGS = {
    "classes": f"data: {{train: {ROOT / 'data/penguins.csv'}, target: sex, test: 0.2}}",
    "number": "data: {train: {random: {rows: 40, shape: 2}}}",
    "ranges": "{data: {train: {random: {rows: 40, shape: 2}}}, sweep: {train.l2: [0, 1]}}",
    "text": "{data: {train: text.txt, context: 2}, model: [embedding: 2, head]}",
}
SCOPE = ["parameter", "state", "carry", "within", "is_training", "dtype"]
ONE_STEP = "--set train.steps=1 --device reference"
COMMANDS = [
    f"train classes.yaml {ONE_STEP}",
    f"train number.yaml {ONE_STEP}",
    f"train text.yaml {ONE_STEP}",
    f"train number.yaml --folds 2 {ONE_STEP}",
    "eval runs/classes --device reference",
    "evaluate runs/number --device reference",
    "predict runs/classes penguins.csv --device reference",
    "predict runs/classes penguins.csv -o answers.csv --device reference",
    "generate runs/text --length 1 --device reference",
    "generate runs/text --length 1 -o answer.txt --device reference",
    "init penguins.csv --target sex",
    "check classes.yaml",
    "bench number.yaml --device reference",
    "gradcheck exp --device reference",
    "gradcheck number.yaml --device reference",
    "export runs/classes",
    "export runs/classes -o model.safetensors",
    "inspect runs/classes",
    "report runs/classes --no-timing --device reference",
    "sweep ranges.yaml --trials 1 " + ONE_STEP,
    "schema -o schema.json",
    "ops",
    "ops dense",
    "ops exp",
]


def commands():
    for name, command in main.commands.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        yield from (f"command {name} argument {i} {x.name}" for i, x in enumerate(arguments))
        for option in (each for each in command.params if isinstance(each, click.Option)):
            default = option.default if isinstance(option.default, int | float | str) else None
            for flag in option.opts:
                yield f"command {name} {flag} default={default or None}"
                choices = getattr(option.type, "choices", ())
                yield from (f"command {name} {flag} takes {choice}" for choice in choices)


def annotation_lines(annotation, path):
    """Yield the choices of a type, and the keys of any sections in it."""
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"{path} takes {choice}" for choice in typing.get_args(annotation))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for key, field in annotation.model_fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            is_plain = isinstance(default, int | float | str | list | tuple | None)
            yield f"{path}.{key}" + (f" default={to_jsonable_python(default)}" if is_plain else "")
            yield from annotation_lines(field.annotation, f"{path}.{key}")
    else:
        for part in typing.get_args(annotation):
            yield from annotation_lines(part, path)


def parameters(path, found):
    """Yield parameters with their positions, which calls and a config's short form depend on."""
    yield path
    for position, each in enumerate(found):
        default = getattr(each.default, "__name__", each.default)
        place = position if each.kind < each.KEYWORD_ONLY else "keyword"
        name = "" if each.kind is each.POSITIONAL_ONLY else f" {each.name}"
        yield f"{path} {place}{name}" + f" default={default}" * (each.default is not each.empty)
        yield from annotation_lines(each.annotation, f"{path}{name}")


def spec():
    yield from annotation_lines(Spec, "config")
    yield from annotation_lines(Interval, "range")
    for name, encoder in ENCODERS.items():
        yield f"config.data.columns.type takes {name}"
        yield from annotation_lines(encoder.Options, "config.data.columns")
    yield "config.data.columns.type default=None"
    words = {"item": ITEM_KEYS, "metric": metric_examples(), "split": SPLITS}
    yield from (f"{kind} {word}" for kind, each in words.items() for word in each)
    tables = {"layer": nn.LAYERS, "loss": nn.LOSSES}
    tables |= {"optimizer": nn.OPTIMIZERS, "schedule": nn.SCHEDULES}
    for kind, table in tables.items():
        for name, function in table.items():
            if function.__module__.startswith("netcli."):  # other tests add their own
                yield from parameters(f"{kind} {name}", parameters_of(function))


def python():
    def signature_lines(path, value):
        function = getattr(value, "build", value)  # an op's signature is that of its `build`
        is_called = inspect.isclass(value) and not issubclass(value, netcli.Node | BaseModel)
        if inspect.isfunction(function) or is_called:
            with contextlib.suppress(ValueError):  # an exception with no signature of its own
                yield from parameters(path, inspect.signature(function).parameters.values())
        yield path

    for module in (netcli, extend, ops):
        for name in module.__all__:
            if name != "Scope":  # layers receive one, and never construct it
                yield from signature_lines(
                    f"python {module.__name__}.{name}", getattr(module, name)
                )
    members = {netcli.Node: ["shape", "dtype", "ndim", "size", "T"], extend.Scope: SCOPE}
    members[netcli.State] = [name for name in vars(netcli.State) if not name.startswith("_")]
    members[netcli.Model] = ["predict"]
    for owner, names in members.items():
        for name in (n for n in names if hasattr(owner, n) or n in owner.__annotations__):
            yield from signature_lines(
                f"python {owner.__name__}.{name}", getattr(owner, name, None)
            )


def fields(value, path):
    yield path
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}.{key}")
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from fields(value[0], f"{path}[]")


def outputs():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("text.txt").write_text("abc" * 50)
        Path("penguins.csv").write_bytes((ROOT / "data/penguins.csv").read_bytes())
        for name, text in CONFIGS.items():
            config_file(text, f"{name}.yaml")
        for words in map(str.split, COMMANDS):
            yield from fields(netcli_json(*words), f"json {words[0]}")
        yield from (f"run {path.name}" for path in Path("runs/classes").iterdir())
        header = Path("runs/classes/metrics.csv").read_text().splitlines()[0]
        yield from (f"run metrics.csv {column}" for column in header.split(","))


def environment():
    for path in (ROOT / "netcli").rglob("*.py"):
        yield from (f"variable {x}" for x in re.findall(r'"(NETCLI_\w+)"', path.read_text("utf-8")))


def current():
    return {*commands(), *spec(), *python(), *outputs(), *environment()}


def pinned():
    return set(PINNED.read_text("utf-8").splitlines())


def name_in(line):
    """Return the option, key, field or choice that a line is about."""
    return re.split(r"[ .]", re.sub(r"( default=.*|( \d+)?(\[\])?)$", "", line, count=1))[-1]


def missing_from_changelog(lines, changelog):
    """Return the lines whose names are not shown as code in the changelog's newest section."""
    newest = changelog.split("\n## ")[1]
    names = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", newest))))
    return sorted(line for line in lines if name_in(line) not in names)


if __name__ == "__main__":
    lines = current()
    if broken := missing_from_changelog(pinned() - lines, CHANGELOG.read_text("utf-8")):
        sys.exit("\n".join(["Keep these, or give the upgrade step in CHANGELOG.md:", *broken]))
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
