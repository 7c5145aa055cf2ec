"""Choosing a published model for some texts or images, and estimating the time that it takes."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.backends import load_backend
from netcli.encoders.subwords import Subwords
from netcli.errors import input_error
from netcli.graph import Shape, topological, variable
from netcli.nn import Scope, VariableRegistry
from netcli.nn.pretrained_layer import Pretrained
from netcli.pretrained.family import Family
from netcli.pretrained.network import build_network
from netcli.pretrained.published import Published
from netcli.spec.imports import model_location
from netcli.system.machine import usable_cores
from netcli.training.peaks import measure_operations

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
IMAGE_MODEL = "facebook/dinov2-small"
TEXT_MODEL, CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"

DEFAULT_SECONDS = 600
LAPTOP_OPERATIONS = 1.8e11  # a second, in a whole step
EFFICIENCY = 0.65  # of a whole step, against the machine's peak
WEIGHT_SECONDS = 3e-8  # to load and to save one weight, over a whole run
MIN_WHOLE_WORDS = 0.5  # of an English text's longer words, which are one token each
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")


class Machine(NamedTuple):
    cores: int
    operations: float  # a second

    @staticmethod
    def for_limit(seconds: float | None) -> "Machine":
        """With no time limit, choose as for a laptop, so that the config is the same anywhere."""
        return measure_machine() if seconds else Machine(2, LAPTOP_OPERATIONS)


@cache
def measure_machine() -> Machine:
    """The speed is rounded coarsely, so that noise seldom changes a config."""
    operations = EFFICIENCY * measure_operations(load_backend("cpu"))
    return Machine(usable_cores(), 2 ** (round(3 * math.log2(operations)) / 3))


@dataclass(frozen=True)
class Workload:
    """A published model, and the shape of the typical row that it reads."""

    published: Published
    shape: Shape
    predicts_tokens: bool = False

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        scope = Scope(VariableRegistry(), np.dtype(np.float32), is_training=False)
        x = variable("x", (1, *self.shape), "int32" if len(self.shape) == 1 else "float32")
        options = Pretrained(self.published.name)
        network = build_network(
            self.published, options, scope, x, predicts_tokens=self.predicts_tokens
        )
        operations = 0
        for node in topological([network.output]):
            if node.op is ops.matmul:
                operations += 2 * node.size * node.inputs[0].shape[-1]
            elif node.op is ops.conv2d:
                operations += 2 * node.size * math.prod(node.inputs[1].shape[:-1])
        return operations, sum(state.size for state in network.states)

    @property
    def parameters(self) -> int:
        return self._sizes[1]

    def forward_seconds(self, rows: float, machine: Machine) -> float:
        return rows * self._sizes[0] / machine.operations

    @property
    def storage_seconds(self) -> float:
        return WEIGHT_SECONDS * self.parameters


def named_models(names: Sequence[str]) -> list[Published]:
    """Read the models that `--pretrained` names. An unknown architecture is refused here."""
    found = [Published.read(model_location(name, Path())) for name in dict.fromkeys(names) if name]
    for each in found:
        _ = each.family
    return found


def model_of(models: Sequence[Published], kind: type[Family], what: str) -> Published | None:
    """Return the one of `models` that is of this `kind`, which reads `what`."""
    if len(found := [each for each in models if isinstance(each.family, kind)]) > 1:
        raise input_error(f"--pretrained names {len(found)} models for {what}", help="name one")
    return found[0] if found else None


def default_text_model(texts: Sequence[str]) -> Published:
    """Return the English model, unless its vocabulary lacks most of these texts' words."""
    words = _LONG_WORD.findall(" ".join(text[:1000] for text in texts))
    pieces = Subwords.of_model(ENGLISH_MODEL, None).encode(words, adds_special=False)
    whole = sum(len(own) == 1 and word.isascii() for word, own in zip(words, pieces, strict=True))
    return Published.read(
        ENGLISH_MODEL if whole >= MIN_WHOLE_WORDS * len(words) else MULTILINGUAL_MODEL
    )


def written_name(published: Published, folder: Path) -> str:
    """Return a model's name as a config in `folder` must write it."""
    if not (path := Path(published.name)).is_absolute():
        return published.name
    if path.anchor != (folder := folder.resolve()).anchor or not path.is_relative_to(
        Path.cwd().resolve()
    ):
        return path.as_posix()
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return relative if relative.startswith(".") else f"./{relative}"


def time_note(seconds: float, limit: float | None) -> str:
    """`seconds` are those on this machine."""
    amount = (
        f"{math.ceil(seconds / 10) * 10} s" if seconds < 115 else f"{seconds / 60:,.0f} minutes"
    )
    note = f"Training should take about {amount} here."
    return note + " This model can do it no faster." * bool(limit and seconds > limit)
