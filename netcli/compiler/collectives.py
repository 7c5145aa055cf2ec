"""Sums over the ranks, and their bundling into as few exchanges as can be."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netcli.compiler.fusion import copied, storage
from netcli.compiler.loops import parts_of
from netcli.graph import Array, Node, Op, Program, made_by, topological
from netcli.graph.forms import Collective, Loop, Part
from netcli.graph.loops import Body, fresh_variable
from netcli.graph.node import TUPLE
from netcli.system.ranks import Ranks


def _sum_meaning(x: Array, ranks: Ranks, tag: int) -> Array:
    ranks.add_up(total := np.array(x, order="C"))
    return total


summed: Op[Node] = Op(
    "_summed",
    "The sum of `x` over the ranks, which all know it by the same `tag`.",
    lambda x, ranks, tag: Node.of(summed, [x], x.shape, x.dtype, ranks=ranks, tag=tag),
    reference=_sum_meaning,
    form=Collective(),
)

_bundle: Op[Node] = Op(
    "_bundle",
    "The sums of the first `count` inputs, in their memory. It only waits for any other input.",
    lambda *inputs, ranks, count: Node.of(_bundle, inputs, (), TUPLE, ranks=ranks, count=count),
    form=Collective(),
)


def bundled(program: Program) -> Program:
    """Each sum waits until it is needed, so all the gradients of an update go in one bundle.

    Ranks must exchange in one order, though their shapes and schedules may differ. So each bundle,
    and each loop that exchanges, is made to read the one before it.
    """
    order = topological(program.results)
    first_tag = functools.cache(_first_tag)
    if all(first_tag(node) is None for node in order):
        return program
    later: dict[Node, int] = defaultdict(int)  # how many exchanges must follow, one after another
    levels: dict[int, list[Node]] = defaultdict(list)
    for node in reversed(order):
        levels[later[node]].append(node)
        for x in node.inputs:
            later[x] = max(later[x], later[node] + (first_tag(node) is not None))

    done: dict[Node, Node] = {}
    before: list[Node] = []
    for _, nodes in sorted(levels.items(), reverse=True):
        tagged = sorted((tag, x.serial, x) for x in nodes if (tag := first_tag(x)) is not None)
        for loop in (x for *_, x in tagged if x.op is not summed):
            done[loop] = _loop_after(before, loop, [done[x] for x in loop.inputs])
            before = parts_of(done[loop])[:1]
        if sums := [x for *_, x in tagged if x.op is summed]:
            parts = _bundle_after(before, sums, [done[x.inputs[0]] for x in sums])
            done |= zip(sums, parts, strict=True)
            before = parts[:1]
        for node in (x for x in reversed(nodes) if x not in done):
            done[node] = node.with_inputs([done[x] for x in node.inputs])
    return program.with_results([_out_of_any_bundle(done[x]) for x in program.results])


def _first_tag(node: Node) -> int | None:
    """Of the sums that the node is, or has in its body."""
    if not isinstance(node.op.form, Loop):
        return node.attributes["tag"] if node.op is summed else None
    tags = map(_first_tag, topological(node.attributes["body"].results))
    return min((tag for tag in tags if tag is not None), default=None)


def _loop_after(before: Sequence[Node], loop: Node, inputs: Sequence[Node]) -> Node:
    body: Body = loop.attributes["body"]
    unread = (fresh_variable(x.shape, x.dtype) for x in before)
    with made_by(loop.origin):
        result: Node = loop.op(*inputs, *before, body=replace(body, shared=(*body.shared, *unread)))
    return result


def _bundle_after(
    before: Sequence[Node], sums: Sequence[Node], terms: Sequence[Node]
) -> list[Node]:
    """A term is summed in place, so it is a copy; that fuses into whatever computes it."""
    own = []
    for node, term in zip(sums, terms, strict=True):
        with made_by(term.origin):
            own.append(copied(term, (summed, node.attributes["tag"])))
    with made_by(sums[0].origin):
        return parts_of(_bundle(*own, *before, ranks=sums[0].attributes["ranks"], count=len(own)))


def _out_of_any_bundle(result: Node) -> Node:
    """A program's result may have to lie elsewhere, such as in the variable that it updates."""
    source = storage(result)
    is_a_sum = isinstance(source.op.form, Part) and source.inputs[0].op is _bundle
    return copied(result) if is_a_sum else result
