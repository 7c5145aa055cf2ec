"""Bands: kernels that a thread runs one after another on its own rows, with no barrier.

A band's kernels agree on a number of slabs (`slabs.py`), so that each reads only the slab that
the ones before it wrote. An array that never leaves the band is never whole: the slabs in hand
lie in the thread's scratch, and so in its cache. That keeps attention's scores, a padded image or
a convolution's output ahead of its pooling out of memory, with no kernel written for the purpose.

Bands choose who runs a chunk and when, never how it is computed, so they may depend on the number
of threads while the results and the compiled kernels do not.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from netcli.compiler.arena import Arena, lay_out
from netcli.compiler.effort import CACHE_BYTES, Effort, threads_for
from netcli.compiler.kernels import Kernel
from netcli.graph import Node


@dataclass(frozen=True, eq=False)
class Band:
    kernels: Sequence[Kernel]
    effort: Effort

    @property
    def slabs(self) -> int:
        return self.effort.slabs

    @property
    def is_loop(self) -> bool:
        return self.kernels[0].is_loop


def common_slabs(uses: Iterable[tuple[Node, int]]) -> dict[Node, int]:
    """For each array, the slabs that all its uses keep to."""
    slabs: dict[Node, int] = {}
    for x, count in uses:
        slabs[x] = math.gcd(count, slabs.get(x, 0))
    return slabs


def shared_out(bands: Sequence[Band], threads: int) -> dict[Band, range]:
    """The shares of a wave that each band is spread over. Small bands go where there is room."""
    loads = [0.0] * threads_for(sum(x.effort.turns * x.effort.work for x in bands), threads)
    places = {}
    for band in sorted(bands, key=lambda band: -band.effort.work):
        count = band.effort.shares(threads)
        first = min(range(len(loads) - count + 1), key=lambda i: max(loads[i : i + count]))
        places[band] = range(first, first + count)
        for share in places[band]:
            loads[share] += band.effort.work / count
    return places


@dataclass(frozen=True)
class Scratch:
    """Where a band's own arrays lie, while a thread works on `stride` slabs."""

    stride: int
    arena: Arena


def scratch_of(band: Band, leaving: Collection[Node], threads: int) -> Scratch:
    """For the arrays that are not `leaving` it, with as many slabs as the cache holds."""
    slabs = common_slabs(use for kernel in band.kernels for use in kernel.code.arguments.items())
    whole = {x for x, count in slabs.items() if count % band.slabs}
    results = (x for kernel in band.kernels for x in kernel.results)
    own = {x: x.nbytes // band.slabs for x in results if x not in leaving and x not in whole}
    uses = [(kernel.results, kernel.loads) for kernel in band.kernels]
    # Weights are read again for each stride, whose work must be enough to hide that.
    weights = {x for kernel in band.kernels if kernel.code.operations for x in kernel.loads} & whole
    least = sum(x.nbytes for x in weights) * band.slabs // (2 * band.effort.work + 1)
    stride = min(band.slabs, max(1, least, CACHE_BYTES // max(lay_out(uses, own).size, 1)))
    share = math.ceil(band.slabs / band.effort.shares(threads))
    if stride < share:  # so that the last stride is as long as the others
        stride = math.ceil(share / math.ceil(share / stride))
    return Scratch(stride, lay_out(uses, {x: size * stride for x, size in own.items()}))
