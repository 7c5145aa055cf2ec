"""Memory planning: one arena for all intermediate values, reused after each one's last reader."""

import bisect
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netcli.graph import Node

ALIGNMENT = 64  # a cache line, and the widest vector

Use = tuple[Sequence[Node], Sequence[Node]]  # the values written and the values read at one time


class BufferSlice(NamedTuple):
    """A value's byte offset inside a larger array."""

    array: Node
    offset: int


def aligned(size: int) -> int:
    return -(-max(size, 1) // ALIGNMENT) * ALIGNMENT


@dataclass
class Arena:
    """A best-fit allocator of offsets in one buffer."""

    offsets: dict[Node, int] = field(default_factory=dict)
    size: int = 0
    _holes: list[tuple[int, int]] = field(default_factory=list)  # (start, stop), in order

    def allocate(self, node: Node, need: int) -> None:
        """Place `node` in the smallest hole of `need` bytes or more, or else grow the arena."""
        fitting = [hole for hole in self._holes if hole[1] - hole[0] >= need]
        at_end = [hole for hole in self._holes[-1:] if hole[1] == self.size]
        hole = min(fitting or at_end, key=lambda hole: hole[1] - hole[0], default=None)
        start, stop = hole or (self.size, self.size)
        if hole:
            self._holes.remove(hole)
        if start + need < stop:
            bisect.insort(self._holes, (start + need, stop))
        self.offsets[node] = start
        self.size = max(self.size, start + need)

    def release(self, node: Node, size: int) -> None:
        """Free the bytes of `node`, merging them with adjacent holes."""
        start = self.offsets[node]
        stop = start + size
        at = bisect.bisect(self._holes, (start, stop))
        if at < len(self._holes) and self._holes[at][0] == stop:
            stop = self._holes.pop(at)[1]
        if at > 0 and self._holes[at - 1][1] == start:
            start = self._holes.pop(at - 1)[0]
        bisect.insort(self._holes, (start, stop))


def plan_memory(
    uses: Sequence[Use], sizes: Mapping[Node, int], kept: Collection[Node] = ()
) -> Arena:
    """Allocate each value in `sizes` from its first write to its last use.

    The values in `kept` are never freed.
    """
    last_use = {x: time for time, (results, loads) in enumerate(uses) for x in (*results, *loads)}
    padded = {x: aligned(size) for x, size in sizes.items()}
    arena = Arena()
    for time, (results, loads) in enumerate(uses):
        for result in sorted((x for x in results if x in sizes), key=lambda x: -sizes[x]):
            if result not in arena.offsets:
                arena.allocate(result, padded[result])
        for node in dict.fromkeys([*results, *loads]):
            if last_use[node] == time and node in sizes and node not in kept:
                arena.release(node, padded[node])
    return arena


def plan_memory_with_slices(
    uses: Sequence[Use],
    values: Collection[Node],
    kept: Collection[Node],
    at: Mapping[Node, BufferSlice],
) -> Arena:
    """Like `plan_memory`, but the values in `at` are slices of larger arrays.

    Such an array is live as long as any of its slices is.
    """

    def containers(nodes: Iterable[Node]) -> list[Node]:
        return [at[x].array if x in at else x for x in nodes]

    sizes = {x: x.nbytes for x in containers(values)}
    arena = plan_memory(
        [(containers(results), containers(loads)) for results, loads in uses], sizes, kept
    )
    arena.offsets |= {x: arena.offsets[array] + offset for x, (array, offset) in at.items()}
    return arena
