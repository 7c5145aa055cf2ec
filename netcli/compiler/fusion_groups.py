"""Fusion groups: kernels that a thread runs back to back on its own rows, with no barrier.

A group's kernels split their arrays into the same number of blocks (`blocks.py`), so each reads
only the block that the earlier ones wrote. Attention scores, a padded image or a convolution's
output before pooling then stay in cache (`block_loops.py`), with no hand-written fused kernel.

Grouping decides which thread runs a chunk and when, never how it is computed. So it may depend on
the thread count, while the results and the compiled kernels do not.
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
    """Return, for each array, the largest block count that divides those of all its uses."""
    blocks: dict[Node, int] = {}
    for x, count in uses:
        blocks[x] = math.gcd(count, blocks.get(x, 0))
    return blocks


def assign_shards(groups: Sequence[FusionGroup], threads: int) -> dict[FusionGroup, range]:
    """Return the range of a barrier group's shards that each fusion group is spread over.

    A shard is one thread's work. Small groups go to the least loaded shards.
    """
    loads = [0.0] * useful_threads(sum(x.cost.iterations * x.cost.work for x in groups), threads)
    places = {}
    for group in sorted(groups, key=lambda group: -group.cost.work):
        count = group.cost.shard_count(threads)
        first = min(range(len(loads) - count + 1), key=lambda i: max(loads[i : i + count]))
        places[group] = range(first, first + count)
        for shard in places[group]:
            loads[shard] += group.cost.work / count
    return places
