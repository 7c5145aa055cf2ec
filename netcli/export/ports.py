"""An exported model's inputs and outputs, as its users see them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netcli.graph import Node, variable
from netcli.interchange.exporting.operators import TEXT

BATCH = "batch"


@dataclass(frozen=True)
class Port:
    node: Node
    holds: str  # in words
    details: dict[str, Any] = field(default_factory=dict)  # for programs

    @property
    def type(self) -> str:
        return "string" if self.node.dtype == TEXT else self.node.dtype.name

    @property
    def shape(self) -> list[int | str]:
        return [BATCH, *self.node.shape[1:]]

    def summary(self, name: str) -> dict[str, Any]:
        return {"name": name, "type": self.type, "shape": self.shape, "holds": self.holds}


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken or not name:
        name += "_input"
    return name


@dataclass
class Inputs:
    """Hands out the variables that hold raw values, and remembers what each is."""

    batch: int
    ports: dict[Node, Port] = field(default_factory=dict)

    def ask(
        self, source: str, row: Sequence[int], dtype: DTypeLike, holds: str, **details: Any
    ) -> Node:
        """A column that two of the model's inputs read in the same form is asked for once."""
        name, shape = f"raw/{source}/{holds}", (self.batch, *row)
        node = Node.of(variable, [], shape, np.dtype(dtype), name=name)
        self.ports.setdefault(node, Port(node, holds, {"source": source, **details}))
        return node
