"""Orders a rank's kernels around its exchanges, so that it computes while they are under way.

An exchange starts as soon as its inputs exist, because every other kernel is put off until some
exchange needs it. It is waited for only when its result is read, or to bound the memory in flight.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from netcli.compiler import collectives
from netcli.compiler.collectives import communicating, receive, send
from netcli.compiler.exchanges import Exchange, Wait
from netcli.compiler.kernels import Kernel
from netcli.graph import Node

MAX_IN_FLIGHT = 2  # large exchanges: one on the link, and the next queued behind it
MIN_SHRINKAGE = 8  # of a kernel that is not put off, as its inputs would have to be kept for it


def overlap(kernels: Sequence[Kernel], replaces: Mapping[Node, Node]) -> list[Kernel]:
    """Reorder `kernels`, which are in a valid order, and add the waits."""
    by_node = {kernel.stages[0].main: kernel for kernel in kernels if kernel.is_standalone}
    if not (exchanges := [by_node[node] for node in communicating([*by_node])]):
        return list(kernels)
    order = _Order(kernels, exchanges, replaces)
    result: list[Kernel] = []
    started: list[Exchange] = []
    first = 0  # the number of the first of them

    def wait_through(number: int) -> None:
        nonlocal first
        if done := started[: max(0, number + 1 - first)]:
            del started[: len(done)]
            first += len(done)
            result.append(Wait([], exchanges=done, pending=len(started)))

    for kernel in sorted(kernels, key=order.key):
        wait_through(max(order.awaited[kernel], order.retires.get(kernel, -1)))
        if isinstance(kernel, Exchange):
            started.append(kernel)
        elif kernel in order.numbers:  # a loop, which waits for its own exchanges
            wait_through(len(exchanges))
            first += 1
        result.append(kernel)
    wait_through(len(exchanges))
    return result


class _Order:
    """Each kernel runs after the exchange that it has `awaited`, and before its `deadline`."""

    def __init__(
        self, kernels: Sequence[Kernel], exchanges: Sequence[Kernel], replaces: Mapping[Node, Node]
    ) -> None:
        self.numbers = {kernel: number for number, kernel in enumerate(exchanges)}
        self._kernels = kernels
        producers = {x: kernel for kernel in kernels for x in kernel.results}
        self._needs = {k: [producers[x] for x in k.loads if x in producers] for k in kernels}
        self.deadline = {kernel: self.numbers.get(kernel, len(exchanges)) for kernel in kernels}
        self.awaited: dict[Kernel, int] = {}
        self._propagate_deadlines()
        self._find_awaited(replaces)

        # Before a large exchange starts, an earlier one ends, and its results are used and freed.
        large = [kernel for kernel in exchanges if _is_large(kernel)]
        pairs = list(zip(large, large[MAX_IN_FLIGHT:], strict=False))
        self.retires = {later: self.numbers[earlier] for earlier, later in pairs}
        retired_by = {self.numbers[earlier]: self.numbers[later] for earlier, later in pairs}
        for kernel in (kernel for kernel in kernels if kernel not in self.numbers):
            limit = retired_by.get(self.awaited[kernel], len(exchanges))
            self.deadline[kernel] = min(self.deadline[kernel], limit)
        self._propagate_deadlines()
        for kernel in filter(self._shrinks, kernels):
            self.deadline[kernel] = max(self.deadline[other] for other in self._needs[kernel])

    def key(self, kernel: Kernel) -> tuple[int, bool, int]:
        return self.deadline[kernel], kernel in self.numbers, self.awaited[kernel]

    def _propagate_deadlines(self) -> None:
        for kernel in reversed(self._kernels):
            for other in (x for x in self._needs[kernel] if x not in self.numbers):
                self.deadline[other] = min(self.deadline[other], self.deadline[kernel])

    def _find_awaited(self, replaces: Mapping[Node, Node]) -> None:
        """An update also needs its variable's readers, so that it can be made in place."""

        def last_exchange(kernel: Kernel) -> int:
            return self.numbers.get(kernel, self.awaited[kernel])

        readers: dict[Node, list[Kernel]] = defaultdict(list)
        for kernel in self._kernels:
            earlier = (k for x in kernel.results if x in replaces for k in readers[replaces[x]])
            needs = self._needs[kernel]
            needs += [other for other in earlier if last_exchange(other) < self.deadline[kernel]]
            self.awaited[kernel] = max(map(last_exchange, needs), default=-1)
            assert self.awaited[kernel] < self.deadline[kernel], "exchanges are out of order"
            for x in kernel.loads:
                readers[x].append(kernel)

    def _shrinks(self, kernel: Kernel) -> bool:
        """Whether it is a reduction, such as a bias's gradient, that waits for no exchange."""
        needs = self._needs[kernel]
        if not (kernel.nests and needs) or any(other in self.numbers for other in needs):
            return False
        written, read = (sum(x.nbytes for x in each) for each in (kernel.results, kernel.loads))
        return MIN_SHRINKAGE * written <= read


def _is_large(kernel: Kernel) -> bool:
    if not isinstance(kernel, Exchange) or kernel.stages[0].main.op in (send, receive):
        return False
    return max(x.nbytes for x in kernel.operands) >= collectives.LARGE_BYTES
