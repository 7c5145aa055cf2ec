"""A config that `init` will write, and helpers for its YAML."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import yaml

from netcli.autoconfig.request import Kind

Choice = TypeVar("Choice")
Role = Literal["input", "target", "id", "ignore", "time", "series", "group"]

TEST_FRACTION = 0.2

_PLAIN = re.compile(r"(?:[^\W\d]|\.{0,2}/)[\w./-]*|[1-9][0-9]*\.\.[0-9]+")
_KEYWORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off"})


class Setting(NamedTuple):
    """A key of `data`. Text from the data enters a comment only through `quoted`."""

    key: str
    value: Any
    comment: str = ""


HELD_OUT = Setting("test", TEST_FRACTION, "held out for the final score; or name a file")


@dataclass(frozen=True)
class ColumnRole:
    """What `init` made of one column."""

    name: str
    type: str
    missing_share: float
    role: Role
    reason: str = ""


@dataclass(frozen=True)
class Draft:
    kind: Kind
    title: str
    data: list[Setting]  # all but `train`, whose path depends on where the config is saved
    recipe: str  # the other sections, as YAML
    notes: list[str] = field(default_factory=list)  # choices that the user may want to undo
    columns: list[ColumnRole] = field(default_factory=list)
    follows_time_limit: bool = False
    pretrained_use: str = ""  # what in these data a published model would do better on

    def written(self, source: Any) -> str:
        lines = [f"# {self.title}", "data:"]
        for key, value, comment in [Setting("train", source), *self.data]:
            lines.append(f"  {key}: {flow(value)}" + (f"  # {comment}" if comment else ""))
        return "\n".join([*lines, self.recipe])


def flow(value: Any) -> str:
    """Return YAML on one line, in which text stays text whatever it holds."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    if not isinstance(value, str):
        return str(value).lower()
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")


def model_section(layers: Iterable[str]) -> str:
    return "model:\n" + "".join(f"  - {layer}\n" for layer in layers)


def parallel_branches(branches: Mapping[str, Sequence[str]]) -> list[str]:
    """Apply each list of layers to the input of its name, and concatenate their outputs."""
    layers = []
    for name, branch in branches.items():
        items = [layer if ":" in layer else f"{layer}: {{}}" for layer in branch]
        items[0] += f", from: {name}"
        items[-1] += f", as: {name}_features"
        layers += [f"{{{item}}}" for item in items]
    return [*layers, f"{{concat: {{}}, from: {flow([f'{name}_features' for name in branches])}}}"]


def by_size(choices: Mapping[int, Choice], size: int) -> Choice:
    """Return the choice for `size`. Each key is the smallest size at which its choice holds."""
    return choices[max(least for least in choices if least <= size)]


def steps_for(rows: int, epochs: int, batch_size: int, low: int, high: int) -> int:
    """Return a round number. Few rows need more epochs to learn, and very many need fewer."""
    return min(max(low, round(epochs * rows // batch_size, -2)), high)


def one_or_all(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def rounded(value: float, digits: int) -> float:
    """Keep so many significant digits, for a number that a config will show."""
    return float(f"{value:.{digits}g}")
