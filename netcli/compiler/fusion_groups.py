"""Bands: kernels that a thread runs one after another on its own rows, with no barrier.

A band's kernels agree on a number of slabs (`blocks.py`), so that each reads only the slab that
the ones before it wrote. That keeps attention's scores, a padded image or a convolution's output
ahead of its pooling out of memory (`block_loops.py`), with no kernel written for the purpose.

Bands choose who runs a chunk and when, never how it is computed, so they may depend on the number
of threads while the results and the compiled kernels do not.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from netcli.compiler.cost_model import CostEstimate, useful_threads
from netcli.compiler.kernels import Kernel
from netcli.graph import Node


@dataclass(frozen=True, eq=False)
class FusionGroup:
    kernels: Sequence[Kernel]
    cost: CostEstimate

    @property
    def is_standalone(self) -> bool:
        return self.kernels[0].is_standalone


def common_block_counts(uses: Iterable[tuple[Node, int]]) -> dict[Node, int]:
    """For each array, the slabs that all its uses keep to."""
    blocks: dict[Node, int] = {}
    for x, count in uses:
        blocks[x] = math.gcd(count, blocks.get(x, 0))
    return blocks


def assign_shards(groups: Sequence[FusionGroup], threads: int) -> dict[FusionGroup, range]:
    """The shares of a wave that each band is spread over. Small bands go where there is room."""
    loads = [0.0] * useful_threads(sum(x.cost.iterations * x.cost.work for x in groups), threads)
    places = {}
    for group in sorted(groups, key=lambda group: -group.cost.work):
        count = group.cost.shard_count(threads)
        first = min(range(len(loads) - count + 1), key=lambda i: max(loads[i : i + count]))
        places[group] = range(first, first + count)
        for shard in places[group]:
            loads[shard] += group.cost.work / count
    return places
