"""Barrier groups: the independent fusion groups that run between two thread barriers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from netcli.compiler.cost_model import BARRIER_COST, CostEstimate
from netcli.compiler.fusion_groups import FusionGroup, common_block_counts
from netcli.compiler.kernels import Kernel
from netcli.graph import Node

BarrierGroup = list[FusionGroup]
Links = dict[Kernel, dict[Node, int]]  # per other kernel: common arrays and block counts


def form_barrier_groups(
    kernels: Sequence[Kernel], overwrites: Mapping[Node, Node], threads: int | None
) -> list[BarrierGroup]:
    """Partition `kernels`, which are in a valid order. Without `threads`, each runs alone."""
    if not threads:
        return [[FusionGroup([kernel], CostEstimate.of(kernel))] for kernel in kernels]
    barrier_groups: list[BarrierGroup] = []
    for is_fence, run in groupby(kernels, lambda kernel: kernel.communicates):
        if is_fence:  # no kernel moves past one, so the order that overlaps them stands
            barrier_groups += form_barrier_groups([*run], overwrites, None)
        else:
            barrier_groups += _Grouper([*run], overwrites, threads).build()
    return barrier_groups


def fuse_across_iterations(
    barrier_groups: list[BarrierGroup],
    overwrites: Mapping[Node, Node],
    iterations: int,
    threads: int,
) -> list[BarrierGroup]:
    """Make a loop's body one fusion group across all its iterations, if that is faster.

    The carries must then split into blocks as well.
    """
    kernels = [kernel for groups in barrier_groups for group in groups for kernel in group.kernels]
    if (
        iterations == 1
        or len(barrier_groups) != 1
        or any(kernel.is_standalone for kernel in kernels)
    ):
        return barrier_groups
    carries = {x for kernel in kernels for x in kernel.loads} & set(overwrites.values())
    uses = ((overwrites.get(x, x), n) for k in kernels for x, n in k.code.arguments.items())
    carried = CostEstimate.of_intermediates(
        common_block_counts(use for use in uses if use[0] in carries)
    )
    fused = replace(
        sum((group.cost for group in barrier_groups[0]), carried), iterations=iterations
    )
    separate = sum(group.cost.time(threads) for group in barrier_groups[0]) + BARRIER_COST
    return [[FusionGroup(kernels, fused)]] if fused.time(threads) <= separate else barrier_groups


@dataclass(eq=False)
class _GrowingGroup:
    """A fusion group under construction, as a node of a union-find forest."""

    cost: CostEstimate
    is_standalone: bool
    merged_into: "_GrowingGroup | None" = None


class _Grouper:
    """Assigns each kernel to a fusion group and a level, which numbers its barrier group."""

    def __init__(
        self, kernels: Sequence[Kernel], overwrites: Mapping[Node, Node], threads: int
    ) -> None:
        self.threads = threads
        self.kernels = kernels
        self.before: dict[Kernel, Links] = {kernel: defaultdict(dict) for kernel in kernels}
        self.after: dict[Kernel, Links] = {kernel: defaultdict(dict) for kernel in kernels}
        self.producers = {result: kernel for kernel in kernels for result in kernel.results}
        self.readers: dict[Node, list[Kernel]] = defaultdict(list)
        for kernel in kernels:
            for x in (x for x in kernel.loads if x in self.producers):
                self._link(self.producers[x], x, kernel, x)
            for result in (result for result in kernel.results if result in overwrites):
                for reader in self.readers[overwrites[result]]:
                    self._link(reader, overwrites[result], kernel, result)
            for x in kernel.loads:
                self.readers[x].append(kernel)
        self.level: dict[Kernel, int] = {}
        self.group: dict[Kernel, _GrowingGroup] = {}

    def _link(self, first: Kernel, old: Node, second: Kernel, new: Node) -> None:
        """Make `second` wait for `first`, since `old` and `new` are the same memory."""
        blocks = math.gcd(first.code.arguments.get(old, 1), second.code.arguments.get(new, 1))
        self.before[second][first][old] = self.after[first][second][old] = blocks

    def build(self) -> list[BarrierGroup]:
        """Place each kernel as early as possible, then delay those for which that saves memory."""
        for kernel in self.kernels:
            earliest = max((self.level[other] for other in self.before[kernel]), default=0)
            self._place(kernel, self.before[kernel], earliest, otherwise=earliest + 1)
        for kernel in reversed(self.kernels):
            latest = min((self.level[other] for other in self.after[kernel]), default=0)
            if latest > self.level[kernel] and self._is_better_late(kernel, latest):
                self._place(kernel, self.after[kernel], latest, otherwise=latest - 1)
        for kernel in self.kernels:  # regroup: a group that lost a kernel may allow finer blocks
            self._join(kernel, *self._neighbours(self.before[kernel], self.level[kernel]))
        members: dict[_GrowingGroup, list[Kernel]] = defaultdict(list)
        for kernel in self.kernels:
            members[self._group_of(kernel)].append(kernel)
        barrier_groups: dict[int, BarrierGroup] = defaultdict(list)
        for group, kernels in members.items():
            barrier_groups[self.level[kernels[0]]].append(FusionGroup(kernels, group.cost))
        return [barrier_groups[number] for number in sorted(barrier_groups)]

    def _is_better_late(self, kernel: Kernel, level: int) -> bool:
        """Return whether its results are as large as the inputs that a delay would keep alive."""
        produced = (x for x in kernel.loads if x in self.producers)
        kept = (x for x in produced if all(self.level[other] < level for other in self.readers[x]))
        return sum(x.nbytes for x in kernel.results) >= sum(x.nbytes for x in kept)

    def _place(self, kernel: Kernel, links: Links, level: int, otherwise: int) -> None:
        """Put `kernel` at `level` if fusing there beats a barrier, or else at `otherwise`."""
        groups, intermediates = self._neighbours(links, level)
        separate = sum(group.cost.time(self.threads) for group in groups)
        separate += CostEstimate.of(kernel).time(self.threads, intermediates) + BARRIER_COST
        must_separate = kernel.is_standalone or any(group.is_standalone for group in groups)
        together = _combined_cost(kernel, groups, intermediates).time(self.threads)
        if not groups or (together <= separate and not must_separate):
            self.level[kernel] = level
            self._join(kernel, groups, intermediates)
        elif self.level.get(kernel) != otherwise:
            self.level[kernel] = otherwise
            self._join(kernel, [], {})

    def _neighbours(self, links: Links, level: int) -> tuple[list[_GrowingGroup], dict[Node, int]]:
        """Return the linked groups at `level`, and the arrays passed to or from them."""
        near = [other for other in links if self.level[other] == level]
        intermediates = common_block_counts(use for other in near for use in links[other].items())
        return list(dict.fromkeys(map(self._group_of, near))), intermediates

    def _join(
        self, kernel: Kernel, groups: list[_GrowingGroup], intermediates: dict[Node, int]
    ) -> None:
        first, *others = groups or [_GrowingGroup(CostEstimate(), kernel.is_standalone)]
        first.cost, self.group[kernel] = _combined_cost(kernel, groups, intermediates), first
        for other in others:
            other.merged_into = first

    def _group_of(self, kernel: Kernel) -> _GrowingGroup:
        while merged_into := self.group[kernel].merged_into:
            self.group[kernel] = merged_into
        return self.group[kernel]


def _combined_cost(
    kernel: Kernel, groups: list[_GrowingGroup], intermediates: dict[Node, int]
) -> CostEstimate:
    return sum(
        (group.cost for group in groups),
        CostEstimate.of(kernel) + CostEstimate.of_intermediates(intermediates),
    )
