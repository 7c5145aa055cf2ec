"""A plan as a flat list of kernel calls. A loop's kernels are listed once for each iteration."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from netcli.compiler import Plan
from netcli.compiler.fusion import storage
from netcli.compiler.kernels import Kernel
from netcli.compiler.plan import Repeat
from netcli.graph import Node, variable


class Address(NamedTuple):
    """Bytes into the array of a leaf or, without one, into the arena."""

    leaf: Node | None
    offset: int = 0

    def plus(self, offset: int) -> "Address":
        return Address(self.leaf, self.offset + offset)


ARENA = Address(None)

Locate = Callable[[Node], Address]


def locator(plan: Plan, arena: Address = ARENA, of_variable: Locate = Address) -> Locate:
    def locate(node: Node) -> Address:
        node = plan.overwrites.get(storage(node), storage(node))
        if node in plan.arena.offsets:
            return arena.plus(plan.arena.offsets[node])
        return of_variable(node) if node.op is variable else Address(node)

    return locate


def calls(plan: Plan, locate: Locate) -> Iterator[tuple[Kernel, Locate]]:
    """Each kernel as it is run, with the means to find its arguments."""
    for kernel in plan.kernels:
        if not isinstance(kernel, Repeat):
            yield kernel, locate
            continue
        arena = locate(kernel.workspace)
        for inner, turn in [(kernel.start, 0), *((kernel.body, turn) for turn in kernel.turns)]:
            places = {
                x: locate(at.array).plus(turn * at.stride) for x, at in kernel.windows.items()
            }
            yield from calls(inner, locator(inner, arena, places.__getitem__))
