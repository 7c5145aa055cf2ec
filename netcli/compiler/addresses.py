"""The address of each value of a plan, in each iteration of each loop."""

from collections.abc import Callable
from typing import NamedTuple

from netcli.compiler.fusion import storage
from netcli.compiler.plan import LoopKernel, Plan
from netcli.graph import Node, variable


class Address(NamedTuple):
    """A byte offset into a variable's or a constant's array or, with no `leaf`, into the arena."""

    leaf: Node | None
    offset: int = 0

    def plus(self, offset: int) -> "Address":
        return Address(self.leaf, self.offset + offset)


ARENA = Address(None)

Locate = Callable[[Node], Address]


def locator(plan: Plan, arena: Address = ARENA, of_variable: Locate = Address) -> Locate:
    """Return a function that gives the address of a node of `plan`."""

    def locate(node: Node) -> Address:
        node = plan.overwrites.get(storage(node), storage(node))
        if node in plan.arena.offsets:
            return arena.plus(plan.arena.offsets[node])
        return of_variable(node) if node.op is variable else Address(node)

    return locate


def loop_locator(loop: LoopKernel, plan: Plan, outside: Locate, iteration: int = 0) -> Locate:
    """Return the locator for `plan`, which is the loop's `start` or its `body`."""
    places = {x: outside(at.array).plus(iteration * at.stride) for x, at in loop.windows.items()}
    return locator(plan, outside(loop.workspace), places.__getitem__)
