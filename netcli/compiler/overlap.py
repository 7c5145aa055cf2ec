"""Orders a rank's kernels around its exchanges, so that it computes while they are under way.

Over a network, an exchange starts as soon as its inputs exist, because every other kernel is put
off until some exchange needs it. It is waited for only when its result is read, or to bound the
memory in flight. In shared memory it is the cores that move the data, so nothing is gained by that,
and kernels run early instead, where they fuse with their producers.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence

from netcli.compiler import collectives
from netcli.compiler.collectives import all_gather, communicating, receive, send
from netcli.compiler.exchanges import Exchange, Wait
from netcli.compiler.kernels import Kernel
from netcli.graph import Node

MIN_IN_FLIGHT = 2  # large exchanges: one on the link, and the next queued behind it
MAX_BYTES_IN_FLIGHT = 2**25  # of any more than those
MIN_OVERLAPPED_WORK = 500_000  # vector instructions, or about 0.1 ms
MIN_SHRINKAGE = 8  # of a kernel that is not put off, as its inputs would have to be kept for it


def overlap(kernels: Sequence[Kernel], replaces: Mapping[Node, Node]) -> list[Kernel]:
    """Reorder `kernels`, which are in a valid order, and add the waits."""
    by_node = {kernel.stages[0].main: kernel for kernel in kernels if kernel.is_standalone}
    if not (exchanges := [by_node[node] for node in communicating([*by_node])]):
        return list(kernels)
    overlaps = any(map(_is_worth_overlapping, exchanges))
    order = _Order(kernels, exchanges, replaces, overlaps)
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
    if overlaps:
        _mark_overlapped(result)
    return result


def _is_worth_overlapping(kernel: Kernel) -> bool:
    """A pipeline's stages must not wait for each other, whatever their link."""
    return isinstance(kernel, Exchange) and (_is_transfer(kernel) or not kernel.ranks.shares_memory)


def _is_transfer(exchange: Exchange) -> bool:
    return exchange.stages[0].main.op in (send, receive)


def _mark_overlapped(kernels: Sequence[Kernel]) -> None:
    """Find the exchanges that have enough work beside them to be worth a thread's latency."""
    work, starts = 0, dict[Kernel, int]()
    for kernel in kernels:
        is_loop = kernel.is_standalone and not kernel.communicates
        starts[kernel], work = work, work + (MIN_OVERLAPPED_WORK if is_loop else kernel.code.work)
        for each in kernel.exchanges if isinstance(kernel, Wait) else ():
            each.is_overlapped = work - starts[each] >= MIN_OVERLAPPED_WORK


class _Order:
    """Each kernel runs after the exchange that it has `awaited`, and before its `deadline`."""

    def __init__(
        self,
        kernels: Sequence[Kernel],
        exchanges: Sequence[Kernel],
        replaces: Mapping[Node, Node],
        overlaps: bool,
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
        pairs = [*_retirements([kernel for kernel in exchanges if _is_large(kernel)], replaces)]
        self.retires = {later: self.numbers[earlier] for earlier, later in pairs}
        retired_by = {self.numbers[earlier]: self.numbers[later] for earlier, later in pairs}
        for kernel in (kernel for kernel in kernels if kernel not in self.numbers):
            limit = retired_by.get(self.awaited[kernel], len(exchanges))
            self.deadline[kernel] = min(self.deadline[kernel], limit)
        self._propagate_deadlines()
        others = [kernel for kernel in kernels if kernel not in self.numbers]
        self._advance([*filter(self._is_reduction, others)] if overlaps else others)
        if not overlaps:
            self.awaited = {kernel: self.deadline[kernel] - 1 for kernel in kernels}
        self._delay({kernel for kernel in others if _growth(kernel) >= 1})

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

    def _is_reduction(self, kernel: Kernel) -> bool:
        """Whether it is like a bias's gradient, which frees memory and waits for no exchange."""
        needs = self._needs[kernel]
        is_free = kernel.nests and needs and not any(other in self.numbers for other in needs)
        return bool(is_free) and _growth(kernel) <= 1 / MIN_SHRINKAGE

    def _advance(self, kernels: Sequence[Kernel]) -> None:
        """Run these as early as they can."""
        for kernel in kernels:
            deadlines = (self.deadline[x] for x in self._needs[kernel] if x not in self.numbers)
            self.deadline[kernel] = max([self.awaited[kernel] + 1, *deadlines])

    def _delay(self, kernels: Container[Kernel]) -> None:
        """Run these, which take more memory than they free, beside their first reader."""
        first_read: dict[Kernel, tuple[int, int]] = {}
        for kernel in reversed(self._kernels):
            if kernel in kernels and kernel in first_read:
                self.deadline[kernel], self.awaited[kernel] = first_read[kernel]
            own = self.deadline[kernel], self.awaited[kernel]
            for other in self._needs[kernel]:
                first_read[other] = min(first_read.get(other, own), own)


def _retirements(
    large: Sequence[Kernel], replaces: Mapping[Node, Node]
) -> Iterator[tuple[Kernel, Kernel]]:
    """Yield each exchange with the later one that must not start before it has ended.

    Weights that are gathered for a while get no allowance, so that few are ever whole at once.
    """

    def size(kernel: Kernel) -> int:
        node = kernel.stages[0].main
        is_borrowed = node.op is all_gather and node not in replaces
        return MAX_BYTES_IN_FLIGHT if is_borrowed else sum(x.nbytes for x in kernel.loads)

    in_flight = deque[Kernel]()
    for kernel in large:
        in_flight.append(kernel)
        while len(in_flight) > MIN_IN_FLIGHT and sum(map(size, in_flight)) > MAX_BYTES_IN_FLIGHT:
            yield in_flight.popleft(), kernel


def _growth(kernel: Kernel) -> float:
    """Return the ratio of the bytes that a kernel writes to those that it reads."""
    return sum(x.nbytes for x in kernel.results) / max(sum(x.nbytes for x in kernel.loads), 1)


def _is_large(kernel: Kernel) -> bool:
    if not isinstance(kernel, Exchange) or _is_transfer(kernel):
        return False
    return max(x.nbytes for x in kernel.operands) >= collectives.LARGE_BYTES
