"""Kernel forms: how the compiler should compute each kind of primitive op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from netcli.graph.index import Index
from netcli.graph.node import DType, Node
from netcli.graph.op import Op

# The functions that an `Elementwise` template may call. Every backend implements them.
KERNEL_FUNCTIONS = frozenset(
    {"where", "minimum", "maximum", "absolute", "sqrt", "pow", "floor_divide", "remainder"}
    | {"floor", "ceil", "trunc", "rint", "exp", "expm1", "log", "log1p", "log2", "log10", "erf"}
    | {"sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"}
    | {"split_mix", "top_bits"}
)


@dataclass(frozen=True)
class Elementwise:
    """A Python expression over the inputs' elements `{0}`, `{1}`... and the result's `{dtype}`."""

    template: str
    expensive: bool = False  # store the result rather than recompute it


@dataclass(frozen=True, eq=False)
class Read:
    """The element of `node` at `coordinates`."""

    node: Node
    coordinates: Sequence[Index]


@dataclass(frozen=True)
class Within:
    """A conditional read: `inside` where `index` is in `[0, extent)`, else `outside`.

    Kernels read both and select, so each must keep its own coordinates in bounds.
    """

    index: Index
    extent: int
    inside: Source
    outside: Source


Source = Read | Within | Index  # a bare index is itself the element


def guard_bounds(inside: Source, bounds: Sequence[tuple[Index, int]], outside: Source) -> Source:
    """Wrap `inside` in a `Within` for each (index, extent) that is not provably in bounds."""
    for index, extent in bounds:
        if not index.within(extent):
            inside = Within(index, extent, inside, outside)
    return inside


@dataclass(frozen=True)
class View:
    """Index arithmetic: `source(coordinates, *inputs, **attributes)` says which element to read."""

    source: Callable[..., Source]


@dataclass(frozen=True)
class Reshape:
    """A change of shape that keeps the element order, and so shares the input's memory."""


@dataclass(frozen=True)
class Reduction:
    """A reduction over the attribute `axes`, in any order, which keeps them with length 1."""

    combine: Op[Node]
    identity: Callable[[DType], Any]


@dataclass(frozen=True)
class Tuned:
    """An op such as a convolution, for which each backend has its own kernel or rewrite.

    The kernel reads its inputs from memory, so their producers are not fused into it.
    """

    has_epilogue: bool = False  # whether later elementwise ops can be fused into its kernel


@dataclass(frozen=True)
class Routine:
    """A sequential algorithm, such as a sort, run for each of many independent tasks.

    `function(task, result, *inputs, *sizes)` is plain Python over flat arrays of numbers (Numba
    cannot index a pointer to bools) and integers, which a backend compiles from its source.
    `sizes(*inputs, **attributes)` gives the number of tasks, and then the sizes.
    """

    function: Callable[..., None]
    sizes: Callable[..., Sequence[int]]
    # Whether the result may reuse the first input's buffer. A last argument says whether it does.
    may_alias_input: bool = False
    gpu_sizes: Callable[..., Sequence[int]] | None = None  # like `sizes`, with more, smaller tasks


@dataclass(frozen=True)
class Loop:
    """A loop over the graph in the attribute `body`. Its value is a tuple."""


@dataclass(frozen=True)
class Collective:
    """Communication among the processes that train together.

    `run(result, *inputs, **attributes)` does it on the host, and fills the array `result`.
    """

    run: Callable[..., None] | None = None


@dataclass(frozen=True)
class Part:
    """One element of a tuple, like XLA's `GetTupleElement`."""


Form = Elementwise | View | Reshape | Reduction | Tuned | Routine | Loop | Collective | Part
