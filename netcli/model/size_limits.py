"""Limits on the graph's size, checked while it is built, as a short config can ask for any size."""

import math
from dataclasses import dataclass, field
from typing import Any

from netcli.graph import Node, ShapeError, default_float
from netcli.graph.loops import fresh_variable
from netcli.graph.trees import flatten
from netcli.ops.arguments import MAX_PIECES

MAX_NODES = 100_000  # per forward pass; a dense layer creates about ten
MAX_AXES = 32  # NumPy's limit for broadcasting
MAX_ELEMENTS = 10**18  # per array, so that indices fit in int64


@dataclass(frozen=True)
class SizeLimits:
    """Checks new nodes against the size limits.

    Nodes are numbered in order of creation, so the newest one's serial number gives the count.
    """

    start: int = field(default_factory=lambda: fresh_variable((), default_float()).serial)

    def check(self, result: Any) -> None:
        arrays = [x for x in flatten(result)[0] if isinstance(x, Node)]
        if len(arrays) > MAX_PIECES:
            raise ShapeError(f"at most {MAX_PIECES:,} arrays can be passed on together")
        for x in arrays:
            if x.serial - self.start > MAX_NODES:
                raise ShapeError(f"a model has at most {MAX_NODES:,} operations")
            if x.ndim > MAX_AXES:
                raise ShapeError(f"an array has at most {MAX_AXES} axes, but this has {x.ndim}")
            if math.prod(filter(None, x.shape)) > MAX_ELEMENTS:
                raise ShapeError(f"an array holds at most 10**18 numbers, but this is {x.shape}")
