"""Builds a stage's loop nest, with as few loops as keep its index arithmetic simple."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from netcli.compiler.access import Element, trace
from netcli.compiler.fusion import Stage
from netcli.graph.index import Counter, Index, ravel

MIN_OUTER_EXTENT = 32  # enough to split among threads


class Loop(NamedTuple):
    extent: int
    is_reduced: bool = False


@dataclass(frozen=True, eq=False)
class LoopNest:
    """Loops over a stage's elements or, if it reduces, over those of the reduction's input."""

    stage: Stage
    loops: tuple[Loop, ...]  # in row-major order

    @cached_property
    def counters(self) -> list[Counter]:
        return [Counter(f"i{number}", loop.extent) for number, loop in enumerate(self.loops)]

    @cached_property
    def kept(self) -> list[Counter]:
        return [c for c, loop in zip(self.counters, self.loops, strict=True) if not loop.is_reduced]

    @cached_property
    def reduced(self) -> list[Counter]:
        return [counter for counter in self.counters if counter not in self.kept]

    @cached_property
    def position(self) -> Index:
        """The flat position of the element that is written."""
        return flat_index(self.kept)

    @property
    def work(self) -> int:
        return math.prod(loop.extent for loop in self.loops)

    @cached_property
    def traced(self) -> tuple[list[Element], list[Index]]:
        elements = [(result, self.position) for result in self.stage.results]
        if self.stage.anchor is not None:
            elements.append((self.stage.anchor.inputs[0], flat_index(self.counters)))
        return trace(self.stage, elements)

    @cached_property
    def non_affine_count(self) -> int:
        """How many times a loop counter is divided, clamped or used in a lookup."""
        indices = self.traced[1]
        return sum(index.stride(counter) is None for index in indices for counter in self.counters)

    @cached_property
    def inner_non_affine_count(self) -> int:
        return sum(index.stride(self.counters[-1]) is None for index in self.traced[1])

    def merged(self, outer: int) -> "LoopNest | None":
        """Collapse the loop at `outer` with the next, or return None if only one is reduced."""
        first, second = self.loops[outer : outer + 2]
        if first.is_reduced != second.is_reduced:
            return None
        both = Loop(first.extent * second.extent, first.is_reduced)
        return LoopNest(self.stage, (*self.loops[:outer], both, *self.loops[outer + 2 :]))


def flat_index(counters: list[Counter]) -> Index:
    """Return the row-major position of nested `counters`."""
    return ravel(list(map(Index.of, counters)), tuple(counter.extent for counter in counters))


def _axes(stage: Stage) -> list[Loop]:
    if stage.anchor is None:
        loops = [Loop(length) for length in stage.main.shape]
    else:
        axes, shape = stage.anchor.attributes["axes"], stage.anchor.inputs[0].shape
        loops = [Loop(length, axis in axes) for axis, length in enumerate(shape)]
    return [loop for loop in loops if loop.extent > 1] or [Loop(1)]


def _merge_free_loops(nest: LoopNest, first: int) -> LoopNest:
    for outer in reversed(range(first, len(nest.loops) - 1)):
        merged = nest.merged(outer)
        if (
            merged
            and merged.non_affine_count <= nest.non_affine_count
            and merged.inner_non_affine_count <= nest.inner_non_affine_count
        ):
            nest = merged
    return nest


def build_nest(stage: Stage) -> LoopNest:
    """Return the loop nest for a stage that has a kernel to itself."""
    nest = _merge_free_loops(LoopNest(stage, tuple(_axes(stage))), first=0)
    while (
        len(nest.loops) > 2
        and nest.loops[0].extent < MIN_OUTER_EXTENT
        and (merged := nest.merged(0))
    ):
        nest = merged
    return nest


def count_rows(stage: Stage) -> int:
    """Return a reduction's independent rows: the product of the axes before any reduced one."""
    loops = _axes(stage)
    first = next((i for i, loop in enumerate(loops) if loop.is_reduced), 0)
    return math.prod(loop.extent for loop in loops[:first])


def build_row_nest(stage: Stage, rows: int) -> LoopNest | None:
    """Return a nest whose outermost loop has exactly `rows` iterations, if there is one."""
    loops, taken = _axes(stage), 1
    while taken % rows:
        if not loops or loops[0].is_reduced:
            return None
        taken *= loops.pop(0).extent
    rest = [Loop(taken // rows)] if taken > rows else []
    return _merge_free_loops(LoopNest(stage, (Loop(rows), *rest, *loops)), first=1)
