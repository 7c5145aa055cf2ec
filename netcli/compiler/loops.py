"""Passes over `scan` loops: merging duplicates, removing dead values, and extracting bodies."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from netcli.graph import Node, Program, topological
from netcli.graph.forms import Loop, Part
from netcli.graph.loops import Body, fresh_variable
from netcli.ops.loops import part


class Window(NamedTuple):
    """The part of an outer `array` that a body's variable is. It moves `stride` bytes a step."""

    array: Node
    stride: int = 0


def merge_loops(program: Program) -> Program:
    """Give loops that differ only in their outputs the same body, so that they run once."""
    similar: dict[Hashable, dict[Body, None]] = defaultdict(dict)
    for body in (x.attributes["body"] for x in topological(program.results) if x.is_tuple):
        nodes = tuple(map(id, body.variables + body.next_carries))
        similar[body.length, body.reverse, len(body.slices), nodes][body] = None
    merged: dict[Body, Body] = {}
    for first, *others in (bodies for bodies in similar.values() if len(bodies) > 1):
        outputs = dict.fromkeys(x for body in (first, *others) for x in body.outputs)
        merged |= dict.fromkeys([first, *others], replace(first, outputs=tuple(outputs)))

    def rule(node: Node) -> Node | None:
        loop = node.inputs[0] if isinstance(node.op.form, Part) else None
        if loop is None or (body := loop.attributes["body"]) not in merged:
            return None
        number, count = node.attributes["number"], len(body.carries)
        if number >= count:
            number = count + [*map(id, merged[body].outputs)].index(id(body.results[number]))
        return part(loop.op(*loop.inputs, body=merged[body]), number)

    return program.rewritten(rule) if merged else program


def trim_loops(program: Program) -> Program:
    """Remove each loop's unread outputs, carries and inputs."""
    live = set(program.results)
    read: dict[Body, set[int]] = defaultdict(set)
    for node in reversed(topological(program.results)):
        inputs: Sequence[Node] = node.inputs if node in live else ()
        if inputs and isinstance(node.op.form, Part):
            read[inputs[0].attributes["body"]].add(node.attributes["number"])
        elif inputs and isinstance(node.op.form, Loop):
            body = node.attributes["body"]
            inputs = [inputs[number] for number in body.needed_for(read[body])[1]]
        live.update(inputs)
    trimmed = {body: _trim_body(body, parts) for body, parts in read.items()}

    def rule(node: Node) -> Node | None:
        loop = node.inputs[0] if isinstance(node.op.form, Part) else None
        if loop is None or loop.attributes["body"] not in trimmed:
            return None
        body, parts, inputs = trimmed[loop.attributes["body"]]
        if node.attributes["number"] not in parts:
            return None  # nothing live reads it
        smaller = loop.op(*(loop.inputs[number] for number in inputs), body=body)
        return part(smaller, parts.index(node.attributes["number"]))

    return program.rewritten(rule) if trimmed else program


def _trim_body(body: Body, wanted: set[int]) -> tuple[Body, list[int], list[int]]:
    parts, inputs = body.needed_for(wanted)
    kept, count = {body.variables[number] for number in inputs}, len(body.carries)
    smaller = replace(
        body,
        carries=tuple(x for x in body.carries if x in kept),
        slices=tuple(x for x in body.slices if x in kept),
        shared=tuple(x for x in body.shared if x in kept),
        next_carries=tuple(body.results[number] for number in parts if number < count),
        outputs=tuple(body.results[number] for number in parts if number >= count),
    )
    return smaller, parts, inputs


def parts_of(node: Node) -> list[Node]:
    """Return the individual results of a loop or of an all-reduce bucket."""
    if isinstance(node.op.form, Loop):
        return [part(node, number) for number in range(len(node.attributes["body"].results))]
    partials = enumerate(node.inputs)
    return [Node.of(part, [node], x.shape, x.dtype, number=number) for number, x in partials]


def loop_programs(loop: Node) -> tuple[Program, Program, dict[Node, Window]]:
    """Return a program that initialises the carries, one for an iteration, and their windows.

    A carry is updated in place in the loop's result, and slices are read and written in place.
    """
    body: Body = loop.attributes["body"]
    parts = parts_of(loop)
    firsts = [fresh_variable(x.shape, x.dtype) for x in body.carries]
    slots = [fresh_variable(x.shape, x.dtype) for x in body.outputs]
    moving = {*body.slices, *slots}
    variables = [*firsts, *body.slices, *body.shared, *body.carries, *slots]
    windows = {
        x: Window(array, x.nbytes if x in moving else 0)
        for x, array in zip(variables, [*loop.inputs, *parts], strict=True)
    }
    start = Program(updates=dict(zip(body.carries, firsts, strict=True)))
    updates = dict(zip([*body.carries, *slots], body.results, strict=True))
    return start, Program(updates=updates, invariant=set(body.shared)), windows
