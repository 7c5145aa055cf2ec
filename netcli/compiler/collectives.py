"""The all-reduce op, and the pass that gathers all-reduces into as few buckets as possible."""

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


def _all_reduce_meaning(x: Array, ranks: Ranks, tag: int) -> Array:
    ranks.all_reduce_sum(total := np.array(x, order="C"))
    return total


all_reduce: Op[Node] = Op(
    "_all_reduce",
    "The sum of `x` over all ranks. `tag` identifies it, and is the same on every rank.",
    lambda x, ranks, tag: Node.of(all_reduce, [x], x.shape, x.dtype, ranks=ranks, tag=tag),
    reference=_all_reduce_meaning,
    form=Collective(),
)

_bucket: Op[Node] = Op(
    "_bucket",
    "All-reduces the first `count` inputs in place. Other inputs are only control dependencies.",
    lambda *inputs, ranks, count: Node.of(_bucket, inputs, (), TUPLE, ranks=ranks, count=count),
    form=Collective(),
)


def bucket_all_reduces(program: Program) -> Program:
    """Delay each all-reduce until it is needed, so that an update's gradients form one bucket.

    Ranks must communicate in the same order, though their shapes and schedules may differ. So each
    bucket, and each loop that communicates, gets a dependency on the previous one.
    """
    order = topological(program.results)
    first_tag = functools.cache(_first_tag)
    if all(first_tag(node) is None for node in order):
        return program
    later: dict[Node, int] = defaultdict(int)  # the longest chain of collectives downstream
    levels: dict[int, list[Node]] = defaultdict(list)
    for node in reversed(order):
        levels[later[node]].append(node)
        for x in node.inputs:
            later[x] = max(later[x], later[node] + (first_tag(node) is not None))

    done: dict[Node, Node] = {}
    before: list[Node] = []
    for _, nodes in sorted(levels.items(), reverse=True):
        tagged = sorted((tag, x.serial, x) for x in nodes if (tag := first_tag(x)) is not None)
        for loop in (x for *_, x in tagged if x.op is not all_reduce):
            done[loop] = _loop_after(before, loop, [done[x] for x in loop.inputs])
            before = parts_of(done[loop])[:1]
        if sums := [x for *_, x in tagged if x.op is all_reduce]:
            parts = _bucket_after(before, sums, [done[x.inputs[0]] for x in sums])
            done |= zip(sums, parts, strict=True)
            before = parts[:1]
        for node in (x for x in reversed(nodes) if x not in done):
            done[node] = node.with_inputs([done[x] for x in node.inputs])
    return program.with_results([_copy_out_of_bucket(done[x]) for x in program.results])


def _first_tag(node: Node) -> int | None:
    """Return the tag of an all-reduce, or the smallest tag in a loop's body."""
    if not isinstance(node.op.form, Loop):
        return node.attributes["tag"] if node.op is all_reduce else None
    tags = map(_first_tag, topological(node.attributes["body"].results))
    return min((tag for tag in tags if tag is not None), default=None)


def _loop_after(before: Sequence[Node], loop: Node, inputs: Sequence[Node]) -> Node:
    """Rebuild `loop` on `inputs`, with a control dependency on `before`."""
    body: Body = loop.attributes["body"]
    unread = (fresh_variable(x.shape, x.dtype) for x in before)
    with made_by(loop.origin):
        result: Node = loop.op(*inputs, *before, body=replace(body, shared=(*body.shared, *unread)))
    return result


def _bucket_after(
    before: Sequence[Node], sums: Sequence[Node], partials: Sequence[Node]
) -> list[Node]:
    """Return the results of a bucket of `partials`, with a control dependency on `before`.

    The bucket reduces in place, so each input is copied. The copy fuses into its producer.
    """
    copies = []
    for node, partial in zip(sums, partials, strict=True):
        with made_by(partial.origin):
            copies.append(copied(partial, (all_reduce, node.attributes["tag"])))
    with made_by(sums[0].origin):
        return parts_of(
            _bucket(*copies, *before, ranks=sums[0].attributes["ranks"], count=len(copies))
        )


def _copy_out_of_bucket(result: Node) -> Node:
    """Copy a result that is in a bucket, as it may have to live in the variable it updates."""
    source = storage(result)
    is_in_bucket = isinstance(source.op.form, Part) and source.inputs[0].op is _bucket
    return copied(result) if is_in_bucket else result
