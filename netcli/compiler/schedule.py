"""Orders kernels, and finds the updates that can overwrite their variable in place."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set

from netcli.compiler.kernels import Kernel
from netcli.graph import Node, constant, uniform


def schedule(kernels: Sequence[Kernel], replaces: Mapping[Node, Node]) -> list[Kernel]:
    """Order kernels so that, where possible, a variable's readers precede its next value.

    `replaces` maps each next value to its variable. Among the kernels that are ready, one that
    frees memory goes first, which also uses a gradient while it is still in the cache.
    """
    producer = {
        result: number for number, kernel in enumerate(kernels) for result in kernel.results
    }
    writer = {variable: producer[value] for value, variable in replaces.items()}
    needs = [{producer[x] for x in kernel.loads if x in producer} for kernel in kernels]
    for number, kernel in enumerate(kernels):
        for variable in kernel.loads:
            if writer.get(variable, number) != number:
                needs[writer[variable]].add(number)
    followers: dict[int, list[int]] = defaultdict(list)
    for number, needed in enumerate(needs):
        for other in needed:
            followers[other].append(number)

    def priority(number: int) -> tuple[bool, int]:
        taken = sum(x.nbytes for x in kernels[number].results if x not in replaces)
        return taken >= sum(x.nbytes for x in kernels[number].loads if x in producer), number

    ready = sorted(priority(number) for number, needed in enumerate(needs) if not needed)
    done: dict[int, None] = {}
    # To break a cycle (two variables that swap), run the first remaining kernel, whose inputs are
    # ready.
    stuck = (number for number in range(len(kernels)) if number not in done)
    while len(done) < len(kernels):
        number = heapq.heappop(ready)[1] if ready else next(stuck)
        done[number] = None
        for follower in followers[number]:
            needs[follower].remove(number)
            if not needs[follower] and follower not in done:
                heapq.heappush(ready, priority(follower))
    return [kernels[number] for number in done]


def find_in_place_updates(
    kernels: Sequence[Kernel], replaces: Mapping[Node, Node]
) -> dict[Node, Node]:
    """Return the entries of `replaces` whose old value is dead by the time it is overwritten."""
    last_reader = {x: number for number, kernel in enumerate(kernels) for x in kernel.loads}
    return {
        result: replaces[result]
        for number, kernel in enumerate(kernels)
        for stage in kernel.stages
        for result in stage.results
        if result in replaces
        and last_reader.get(replaces[result], number) <= number
        and stage.loads.get(replaces[result], True)
    }


def split_setup(
    kernels: Sequence[Kernel], invariants: Collection[Node], aliased: Set[Node]
) -> tuple[list[Kernel], list[Kernel]]:
    """Split kernels into those that depend only on `invariants`, and those needed every run.

    An `aliased` result has the same memory as another value, so it cannot be kept between runs.
    Nor is one that came from other ranks, which would end up holding all that they share.
    """
    known = set(invariants)
    once, every_run = list[Kernel](), list[Kernel]()
    for kernel in kernels:
        is_invariant = all(x in known or x.op in (constant, uniform) for x in kernel.loads)
        is_kept = is_invariant and aliased.isdisjoint(kernel.results)
        if invariants and is_kept and not kernel.communicates:
            known.update(kernel.results)
            once.append(kernel)
        else:
            every_run.append(kernel)
    return once, every_run
