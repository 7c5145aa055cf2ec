"""Recognises stages that differ only in their arrays, so that a repeated block is planned once."""

from collections.abc import Hashable, Sequence

from netcli.compiler.fusion import Stage, storage
from netcli.graph import Node, topological, uniform
from netcli.graph.node import exact_key


def signature(stages: Sequence[Stage]) -> tuple[Hashable, dict[Node, int]]:
    """Return all that the stages' loops and code depend on, and a number for each node."""
    numbers: dict[Node, int] = {}
    parts: list[Hashable] = []
    for stage in stages:

        def inputs_of(node: Node, stage: Stage = stage) -> list[Node]:
            return [*map(storage, node.inputs)] if node in stage.computed else []

        for x in topological(stage.results, inputs_of):
            parts += numbers.setdefault(x, len(numbers)), x.op, x.shape, x.dtype
            parts += stage.loads.get(x), x is stage.anchor
            if x in stage.computed or x.op is uniform:
                inputs = tuple((numbers[storage(each)], each.shape) for each in x.inputs)
                parts += inputs, exact_key(x.attributes)
        parts += tuple(numbers[x] for x in stage.results), stage.operations
    return tuple(parts), numbers
