"""Waves: what runs between two barriers. A wave's bands are independent of one another."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from netcli.compiler.bands import Band, common_slabs
from netcli.compiler.effort import BARRIER_COST, Effort
from netcli.compiler.kernels import Kernel
from netcli.graph import Node

Wave = list[Band]
Links = dict[Kernel, dict[Node, int]]  # to other kernels: the memory in common, and its slabs


def arrange(
    kernels: Sequence[Kernel], overwrites: Mapping[Node, Node], threads: int | None
) -> list[Wave]:
    """`kernels` are in a valid order. With no threads to share them out, they keep it."""
    if not threads:
        return [[Band([kernel], Effort.of(kernel))] for kernel in kernels]
    return _Arrangement(kernels, overwrites, threads).waves()


def across_turns(
    waves: list[Wave], overwrites: Mapping[Node, Node], turns: int, threads: int
) -> list[Wave]:
    """A loop's body as one band for all its turns, if its carries keep to slabs as well."""
    kernels = [kernel for wave in waves for band in wave for kernel in band.kernels]
    if turns == 1 or len(waves) != 1 or any(kernel.runs_alone for kernel in kernels):
        return waves
    carries = {x for kernel in kernels for x in kernel.loads} & set(overwrites.values())
    uses = ((overwrites.get(x, x), n) for k in kernels for x, n in k.code.arguments.items())
    carried = Effort.of_passing(common_slabs(use for use in uses if use[0] in carries))
    whole = replace(sum((band.effort for band in waves[0]), carried), turns=turns)
    apart = sum(band.effort.time(threads) for band in waves[0]) + BARRIER_COST
    return [[Band(kernels, whole)]] if whole.time(threads) <= apart else waves


@dataclass(eq=False)
class _Group:
    """A band as it grows. Once it has joined another, it only leads there."""

    effort: Effort
    runs_alone: bool
    joined: "_Group | None" = None


class _Arrangement:
    def __init__(
        self, kernels: Sequence[Kernel], overwrites: Mapping[Node, Node], threads: int
    ) -> None:
        self.threads = threads
        self.kernels = kernels
        self.before: dict[Kernel, Links] = {kernel: defaultdict(dict) for kernel in kernels}
        self.after: dict[Kernel, Links] = {kernel: defaultdict(dict) for kernel in kernels}
        self.makers = {result: kernel for kernel in kernels for result in kernel.results}
        self.readers: dict[Node, list[Kernel]] = defaultdict(list)
        for kernel in kernels:
            for x in (x for x in kernel.loads if x in self.makers):
                self._link(self.makers[x], x, kernel, x)
            for result in (result for result in kernel.results if result in overwrites):
                for reader in self.readers[overwrites[result]]:
                    self._link(reader, overwrites[result], kernel, result)
            for x in kernel.loads:
                self.readers[x].append(kernel)
        self.wave: dict[Kernel, int] = {}
        self.group: dict[Kernel, _Group] = {}

    def _link(self, first: Kernel, old: Node, second: Kernel, new: Node) -> None:
        """`second` must wait for `first`, since `old` and `new` are the same memory."""
        slabs = math.gcd(first.code.arguments.get(old, 1), second.code.arguments.get(new, 1))
        self.before[second][first][old] = self.after[first][second][old] = slabs

    def waves(self) -> list[Wave]:
        """Each kernel goes as early as it can, and then those that only take memory go late."""
        for kernel in self.kernels:
            earliest = max((self.wave[other] for other in self.before[kernel]), default=0)
            self._place(kernel, self.before[kernel], earliest, otherwise=earliest + 1)
        for kernel in reversed(self.kernels):
            latest = min((self.wave[other] for other in self.after[kernel]), default=0)
            if latest > self.wave[kernel] and self._is_better_late(kernel, latest):
                self._place(kernel, self.after[kernel], latest, otherwise=latest - 1)
        for kernel in self.kernels:  # afresh, as a band that a kernel left may be cut more finely
            self._join(kernel, *self._neighbours(self.before[kernel], self.wave[kernel]))
        members: dict[_Group, list[Kernel]] = defaultdict(list)
        for kernel in self.kernels:
            members[self._group_of(kernel)].append(kernel)
        waves: dict[int, Wave] = defaultdict(list)
        for group, kernels in members.items():
            waves[self.wave[kernels[0]]].append(Band(kernels, group.effort))
        return [waves[number] for number in sorted(waves)]

    def _is_better_late(self, kernel: Kernel, wave: int) -> bool:
        """Whether its results take as much memory as the inputs that waiting would keep alive."""
        made = (x for x in kernel.loads if x in self.makers)
        kept = (x for x in made if all(self.wave[other] < wave for other in self.readers[x]))
        return sum(x.nbytes for x in kernel.results) >= sum(x.nbytes for x in kept)

    def _place(self, kernel: Kernel, links: Links, wave: int, otherwise: int) -> None:
        """In `wave`, if joining the linked bands there costs less than a barrier does."""
        groups, passed = self._neighbours(links, wave)
        apart = sum(group.effort.time(self.threads) for group in groups)
        apart += Effort.of(kernel).time(self.threads, passed) + BARRIER_COST
        must_part = kernel.runs_alone or any(group.runs_alone for group in groups)
        together = _together(kernel, groups, passed).time(self.threads)
        if not groups or (together <= apart and not must_part):
            self.wave[kernel] = wave
            self._join(kernel, groups, passed)
        elif self.wave.get(kernel) != otherwise:
            self.wave[kernel] = otherwise
            self._join(kernel, [], {})

    def _neighbours(self, links: Links, wave: int) -> tuple[list[_Group], dict[Node, int]]:
        """The linked bands in `wave`, and the arrays that would pass to or from them."""
        near = [other for other in links if self.wave[other] == wave]
        passed = common_slabs(use for other in near for use in links[other].items())
        return list(dict.fromkeys(map(self._group_of, near))), passed

    def _join(self, kernel: Kernel, groups: list[_Group], passed: dict[Node, int]) -> None:
        first, *others = groups or [_Group(Effort(), kernel.runs_alone)]
        first.effort, self.group[kernel] = _together(kernel, groups, passed), first
        for other in others:
            other.joined = first

    def _group_of(self, kernel: Kernel) -> _Group:
        while joined := self.group[kernel].joined:
            self.group[kernel] = joined
        return self.group[kernel]


def _together(kernel: Kernel, groups: list[_Group], passed: dict[Node, int]) -> Effort:
    return sum((group.effort for group in groups), Effort.of(kernel) + Effort.of_passing(passed))
