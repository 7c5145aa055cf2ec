"""How a thread sweeps through its share of a band: a few slabs at a time, to stay in its cache.

An array that never leaves the band is never whole. The slabs in hand lie in the thread's scratch.
Where even one slab is too large, the kernels that agree on finer slabs make a sweep of their own.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netcli.compiler.arena import Arena, lay_out
from netcli.compiler.bands import common_slabs
from netcli.compiler.effort import CACHE_BYTES
from netcli.compiler.kernels import Kernel
from netcli.graph import Node


@dataclass(frozen=True, eq=False)
class Sweep:
    parts: Sequence["Kernel | Sweep"]  # each runs in turn, on `stride` of the `slabs`
    slabs: int
    stride: int
    scratch: Arena  # of the arrays that no other sweep touches, but for those of its parts

    @property
    def inner(self) -> list["Sweep"]:
        return [part for part in self.parts if isinstance(part, Sweep)]

    @property
    def size(self) -> int:
        """Bytes of scratch, where an inner sweep's follow its own."""
        return self.scratch.size + max((sweep.size for sweep in self.inner), default=0)

    @property
    def own(self) -> set[Node]:
        """The arrays in scratch, at every depth."""
        return set(self.scratch.offsets).union(*(sweep.own for sweep in self.inner))


class Sweeper:
    def __init__(self, readers: Mapping[Node, int], overwrites: Mapping[Node, Node]) -> None:
        """`readers` counts the kernels that load each array which is free to lie in scratch."""
        self._readers, self._overwrites = readers, overwrites

    def sweep(self, kernels: Sequence[Kernel], slabs: int, share: int) -> Sweep:
        """A thread takes `share` slabs at one go."""
        used = common_slabs(use for kernel in kernels for use in kernel.code.arguments.items())
        whole = {x for x, count in used.items() if count % slabs}
        own = {x: x.nbytes // slabs for x in self._confined(kernels) if x not in whole}
        parts: Sequence[Kernel | Sweep] = kernels
        uses = [(kernel.results, kernel.loads) for kernel in kernels]
        if lay_out(uses, own).size > CACHE_BYTES:
            runs = list(self._runs(kernels, slabs))
            parts = [self.sweep(run, n, n // slabs) if n > slabs else run[0] for run, n in runs]
            inner = set[Node]().union(*(x.own for x in parts if isinstance(x, Sweep)))
            own = {x: size for x, size in own.items() if x not in inner}
            uses = [uses_of(run) for run, _ in runs]
        # Weights are read again for each stride, whose work must be enough to hide that.
        weights = {x for kernel in kernels if kernel.code.operations for x in kernel.loads} & whole
        work = sum(kernel.code.work for kernel in kernels)
        least = sum(x.nbytes // used[x] for x in weights) * slabs // (2 * work + 1)
        stride = min(slabs, max(1, least, CACHE_BYTES // max(lay_out(uses, own).size, 1)))
        if stride < share:  # so that the last stride is as long as the others
            stride = math.ceil(share / math.ceil(share / stride))
        return Sweep(parts, slabs, stride, lay_out(uses, {x: n * stride for x, n in own.items()}))

    def _confined(self, kernels: Sequence[Kernel]) -> list[Node]:
        """The results that no other kernel reads."""
        unread = {x: self._readers.get(x) for kernel in kernels for x in kernel.results}
        for x in (x for kernel in kernels for x in kernel.loads):
            if count := unread.get(x):
                unread[x] = count - 1
        return [x for x, count in unread.items() if count == 0]

    def _runs(self, kernels: Sequence[Kernel], slabs: int) -> Iterator[tuple[list[Kernel], int]]:
        """The longest runs of kernels that agree on more than `slabs`, and lone kernels."""
        run: list[Kernel] = []
        agreed, touched, written = 0, dict[Node, int](), set[Node]()
        for kernel in kernels:
            uses = common_slabs((self._memory(x), n) for x, n in kernel.code.arguments.items())
            writes = set(map(self._memory, kernel.results))
            passed = (x for x in uses if x in touched and (x in written or x in writes))
            finer = math.gcd(agreed, *(math.gcd(uses[x], touched[x]) for x in passed))
            if finer == slabs:
                yield from _closed(run, agreed, slabs)
                run, finer, touched, written = [], 0, {}, set()
            run.append(kernel)
            touched |= {x: math.gcd(count, touched.get(x, 0)) for x, count in uses.items()}
            agreed, written = finer, written | writes
        yield from _closed(run, agreed, slabs)

    def _memory(self, node: Node) -> Node:
        return self._overwrites.get(node, node)


def _closed(run: list[Kernel], agreed: int, slabs: int) -> list[tuple[list[Kernel], int]]:
    return [(run, agreed)] if agreed else [([kernel], slabs) for kernel in run]


def uses_of(kernels: Sequence[Kernel]) -> tuple[list[Node], list[Node]]:
    """What some kernels write and read, as if at one time."""
    return [x for k in kernels for x in k.results], [x for k in kernels for x in k.loads]
