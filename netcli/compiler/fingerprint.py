"""A hash of everything in a program that its plan depends on."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from netcli.graph import Node, Program, topological, variable
from netcli.graph.forms import Collective
from netcli.graph.loops import Body
from netcli.graph.traversal import sources_of
from netcli.ops.declare import families


class _NotPortable(Exception):
    """The program means something only in this process."""


def fingerprint(program: Program) -> str | None:
    """Return None if it communicates, or has a plugin's primitive, whose code may change."""
    invariants = sorted(x.attributes["name"] for x in program.invariant)
    try:
        graph = _describe_graph([*program.results, *program.updates], ())
        text = repr((len(program.outputs), invariants, *graph))
    except _NotPortable:
        return None
    return hashlib.sha256(text.encode()).hexdigest()


def _describe_graph(results: Sequence[Node], local: Sequence[Node]) -> Iterator[Any]:
    """Describe each primitive. A loop's `local` variables go by their order, not their names."""
    numbers = {x: number for number, x in enumerate(local)}
    yield [(x.shape, x.dtype.char) for x in local]
    for node in topological(results, sources_of):
        if node.expansion is not None:
            numbers[node] = numbers[node.expansion]
            yield node.op.name  # since a target may have a kernel for it
        elif node.op is not variable or node not in numbers:
            is_builtin = families.get(node.op, "netcli.").startswith("netcli.")
            if isinstance(node.op.form, Collective) or not is_builtin:
                raise _NotPortable
            inputs, numbers[node] = [numbers[x] for x in node.inputs], len(numbers)
            attributes = [(name, _describe(x)) for name, x in node.attributes.items()]
            kind = node.op.name, node.shape, node.dtype.char, node.origin.layer
            yield numbers[node], kind, inputs, attributes
    yield [numbers[x] for x in results]


def _describe(attribute: Any) -> Any:
    if isinstance(attribute, np.ndarray):
        return hashlib.sha256(attribute.tobytes()).hexdigest()
    if isinstance(body := attribute, Body):
        sizes = body.length, body.reverse, len(body.carries), len(body.slices)
        return sizes, *_describe_graph(body.results, body.variables)
    return attribute
