"""One block of memory for every intermediate value, reused after a value's last reader."""

import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from netcli.compiler.kernels import Kernel
from netcli.graph import Node

ALIGNMENT = 64  # a cache line, and the widest vector


@dataclass
class Arena:
    offsets: dict[Node, int] = field(default_factory=dict)
    size: int = 0
    _holes: list[tuple[int, int]] = field(default_factory=list)  # (start, stop), in order

    def allocate(self, node: Node) -> None:
        """Take the smallest hole that fits, or else grow."""
        need = _padded(node)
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

    def release(self, node: Node) -> None:
        start = self.offsets[node]
        stop = start + _padded(node)
        at = bisect.bisect(self._holes, (start, stop))
        if at < len(self._holes) and self._holes[at][0] == stop:
            stop = self._holes.pop(at)[1]
        if at > 0 and self._holes[at - 1][1] == start:
            start = self._holes.pop(at - 1)[0]
        bisect.insort(self._holes, (start, stop))


def _padded(node: Node) -> int:
    return -(-max(node.nbytes, 1) // ALIGNMENT) * ALIGNMENT


def lay_out(
    kernels: Sequence[Kernel], kept: Collection[Node], elsewhere: Collection[Node]
) -> Arena:
    """Give a place to every result that does not live `elsewhere`. Those `kept` are never freed."""
    last_use = {x: kernel for kernel in kernels for x in (*kernel.results, *kernel.loads)}
    arena = Arena()
    for kernel in kernels:
        for result in kernel.results:
            if result not in elsewhere:
                arena.allocate(result)
        for node in (*kernel.results, *kernel.loads):
            if last_use[node] is kernel and node in arena.offsets and node not in kept:
                arena.release(node)
    return arena
