"""Kernel forms: what a primitive tells the compiler about how its elements are computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from netcli.graph.index import Index
from netcli.graph.node import DType, Node
from netcli.graph.op import Op

# What every backend supplies to the templates of `Elementwise`, besides operators.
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
    expensive: bool = False  # worth a store to avoid computing it twice


@dataclass(frozen=True, eq=False)
class Read:
    """The element of `node` at `coordinates`."""

    node: Node
    coordinates: Sequence[Index]


@dataclass(frozen=True)
class Within:
    """`inside` where `index` lies from 0 to below `extent`, and `outside` elsewhere.

    Kernels read both and select, so each must keep its own coordinates in bounds.
    """

    index: Index
    extent: int
    inside: Source
    outside: Source


Source = Read | Within | Index  # a bare index is itself the element


def guard_bounds(inside: Source, bounds: Sequence[tuple[Index, int]], outside: Source) -> Source:
    """`inside` where every index is within its extent. One that always is costs no test."""
    for index, extent in bounds:
        if not index.within(extent):
            inside = Within(index, extent, inside, outside)
    return inside


@dataclass(frozen=True)
class View:
    """Index arithmetic: `source(coordinates, *inputs, **attributes)` finds an element."""

    source: Callable[..., Source]


@dataclass(frozen=True)
class Reshape:
    """The input's elements in the same order, and so in the same memory."""


@dataclass(frozen=True)
class Reduction:
    """Combines the input over the attribute `axes`, in any order, keeping them with length 1."""

    combine: Op[Node]
    identity: Callable[[DType], Any]


@dataclass(frozen=True)
class Tuned:
    """Each backend brings its own kernel, which reads from memory, or rewrites the op."""

    has_epilogue: bool = False  # whether the elementwise work after it can join its kernel


@dataclass(frozen=True)
class Routine:
    """A sequential algorithm, such as a sort, run for each of many independent tasks.

    `function(task, result, *inputs, *sizes)` is plain Python over flat arrays of numbers (Numba
    cannot index a pointer to bools) and integers, which a backend compiles from its source.
    `sizes(*inputs, **attributes)` gives the number of tasks, and then the sizes.
    """

    function: Callable[..., None]
    sizes: Callable[..., Sequence[int]]
    # Whether the result may take the first input's memory. A last argument says whether it has.
    may_alias_input: bool = False
    gpu_sizes: Callable[..., Sequence[int]] | None = None  # for a device with thousands of threads


@dataclass(frozen=True)
class Loop:
    """Runs the program in the attribute `body` many times. Its value is a tuple."""


@dataclass(frozen=True)
class Collective:
    """A sum over the processes that train together."""


@dataclass(frozen=True)
class Part:
    """One array of a tuple."""


Form = Elementwise | View | Reshape | Reduction | Tuned | Routine | Loop | Collective | Part
