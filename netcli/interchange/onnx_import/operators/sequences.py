"""Sequences of tensors, which are lists that exist only at import."""

import numpy as np

from netcli import ops
from netcli.graph import Node
from netcli.graph.leaves import constant
from netcli.interchange.onnx_import.registry import Static, converter
from netcli.ops.arguments import MAX_PIECES, check_limit


@converter("SequenceEmpty")
def empty(*, dtype: int = 1) -> list[Node]:
    return []


@converter("SequenceConstruct")
def construct(*arrays: Node) -> list[Node]:
    return list(arrays)


@converter("SequenceLength")
def length(sequence: list[Node]) -> Node:
    return constant(len(sequence), np.int64)


@converter("SequenceAt")
def at(sequence: list[Node], position: Static) -> Node:
    return sequence[int(np.asarray(position).item())]


@converter("SequenceInsert")
def insert(sequence: list[Node], x: Node, position: Static = None) -> list[Node]:
    place = len(sequence) if position is None else np.asarray(position).item()
    return [*sequence[:place], x, *sequence[place:]]


@converter("SplitToSequence")
def split(x: Node, split: Static = None, axis: int = 0, keepdims: int = 1) -> list[Node]:
    if split is None and not keepdims:
        return list(ops.unstack(x, axis))
    if not isinstance(split, list):
        count, rest = divmod(x.shape[axis], split or 1)
        split = [split or 1] * check_limit("it", "results", count, MAX_PIECES) + [rest] * (rest > 0)
    return list(ops.split(x, split, axis))


@converter("ConcatFromSequence")
def join(sequence: list[Node], *, axis: int, new_axis: int = 0) -> Node:
    return (ops.stack if new_axis else ops.concat)(sequence, axis)
