"""Bands: kernels that a thread runs one after another on its own rows, with no barrier.

A band's kernels agree on a number of slabs (`slabs.py`), so that each reads only the slab that
the ones before it wrote. That keeps attention's scores, a padded image or a convolution's output
ahead of its pooling out of memory (`sweeps.py`), with no kernel written for the purpose.

Bands choose who runs a chunk and when, never how it is computed, so they may depend on the number
of threads while the results and the compiled kernels do not.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from netcli.compiler.effort import Effort, threads_for
from netcli.compiler.kernels import Kernel
from netcli.graph import Node


@dataclass(frozen=True, eq=False)
class Band:
    kernels: Sequence[Kernel]
    effort: Effort

    @property
    def runs_alone(self) -> bool:
        return self.kernels[0].runs_alone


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
