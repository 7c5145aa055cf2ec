"""Where a plan's values lie, in each turn of each loop."""

from collections.abc import Callable
from typing import NamedTuple

from netcli.compiler.fusion import storage
from netcli.compiler.plan import LoopKernel, Plan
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


def loop_locator(loop: LoopKernel, plan: Plan, outside: Locate, iteration: int = 0) -> Locate:
    """For the loop's `start` or its `body`."""
    places = {x: outside(at.array).plus(iteration * at.stride) for x, at in loop.windows.items()}
    return locator(plan, outside(loop.workspace), places.__getitem__)
