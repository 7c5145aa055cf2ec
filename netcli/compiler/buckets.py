"""Gathers all-reduces into buckets, each of which is one message."""

from collections.abc import Iterator, Sequence

from netcli.compiler import collectives
from netcli.compiler.collectives import all_reduce, communicating
from netcli.compiler.fusion import copied, storage
from netcli.compiler.loops import parts_of
from netcli.graph import Node, Op, Program, made_by, topological
from netcli.graph.forms import Collective, Part
from netcli.graph.node import TUPLE

bucket: Op[Node] = Op(
    "_bucket",
    "All-reduces its inputs in place. `tag` orders it among the other collectives.",
    lambda *inputs, ranks, tag: Node.of(bucket, inputs, (), TUPLE, ranks=ranks, tag=tag),
    form=Collective(),
)


def bucket_all_reduces(program: Program) -> Program:
    """Hold each all-reduce back until another exchange needs its result, or its bucket is full."""
    members = {x: sums for sums in _buckets(topological(program.results)) for x in sums[0]}
    if not members:
        return program

    def sources(node: Node) -> Sequence[Node]:
        return [x.inputs[0] for x in members[node][0]] if node in members else node.inputs

    done: dict[Node, Node] = {}
    for node in topological(program.results, sources):
        if node not in members:
            done[node] = node.with_inputs([done[x] for x in node.inputs])
        elif node not in done:
            sums, tag = members[node]
            totals = _bucket_of(sums, [done[x] for x in sources(node)], tag)
            done |= zip(sums, totals, strict=True)
    return program.with_results([_copy_out_of_bucket(done[x]) for x in program.results])


def _buckets(order: Sequence[Node]) -> Iterator[tuple[list[Node], float]]:
    """Yield each bucket's all-reduces, and its tag."""
    latest: dict[Node, float] = {}  # the tag of the last all-reduce among each node's ancestors
    for node in order:
        tags = (x.attributes["tag"] if x.op is all_reduce else latest[x] for x in node.inputs)
        latest[node] = max(tags, default=-1)
    held: list[Node] = []
    tag = 0.0
    for node in communicating(order):
        is_full = sum(x.nbytes for x in held) >= collectives.LARGE_BYTES
        if held and (is_full or latest[node] >= held[0].attributes["tag"]):
            yield held, tag + 0.5
            held = []
        held += [node] * (node.op is all_reduce)
        tag = collectives.tag_of(node) or 0
    if held:
        yield held, tag + 0.5


def _bucket_of(sums: Sequence[Node], partials: Sequence[Node], tag: float) -> list[Node]:
    """The bucket reduces in place, so each input is copied. The copy fuses into its producer."""
    copies = []
    for node, partial in zip(sums, partials, strict=True):
        with made_by(partial.origin):
            copies.append(copied(partial, (all_reduce, node.attributes["tag"])))
    with made_by(sums[0].origin):
        return parts_of(bucket(*copies, ranks=sums[0].attributes["ranks"], tag=tag))


def _copy_out_of_bucket(result: Node) -> Node:
    """Copy a result that is in a bucket, as it may have to live in the variable it updates."""
    source = storage(result)
    is_in_bucket = isinstance(source.op.form, Part) and source.inputs[0].op is bucket
    return copied(result) if is_in_bucket else result
