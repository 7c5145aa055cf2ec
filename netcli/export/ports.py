"""An exported model's inputs and outputs, as its users see them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netcli.graph import Node, variable
from netcli.interchange.onnx_export.operators import TEXT

BATCH = "batch"


@dataclass(frozen=True, eq=False)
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

    def named(self, outputs: Collection[str]) -> dict[str, Port]:
        """Inputs and outputs share one set of names, in which an input gives way."""
        sources = {port.details["source"] for port in self.ports.values()}
        named: dict[str, Port] = {}
        for port in self.ports.values():
            name = source = port.details["source"]
            while (
                not name or name in named or name in outputs or (name != source and name in sources)
            ):
                name += "_input"
            named[name] = port
        return named
