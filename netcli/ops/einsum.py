"""Sums of products in index notation."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from netcli import ops
from netcli.graph import Node, Shape, ShapeError
from netcli.graph.samples import Sample, normal
from netcli.ops.declare import composite
from netcli.ops.linear_algebra import diagonal
from netcli.ops.promotion import promote

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Labelled(NamedTuple):
    """An array with a label for each axis: a letter, or a number for an axis under `...`."""

    node: Node
    labels: list[str]

    def permute_to(self, order: Sequence[str]) -> Node:
        return ops.permute_dims(self.node, [self.labels.index(label) for label in order])

    def reduce_to(self, needed: Collection[str]) -> "_Labelled":
        """Take the diagonal for each repeated label, then sum the axes that are not `needed`."""
        node, labels = self
        while repeated := [label for label in labels if labels.count(label) > 1]:
            pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
            others = [axis for axis in range(node.ndim) if axis not in pair]
            node = diagonal(ops.permute_dims(node, others + pair))
            labels = [*(labels[axis] for axis in others), repeated[0]]
        summed = [axis for axis, label in enumerate(labels) if label not in needed]
        return _Labelled(ops.sum(node, summed), [label for label in labels if label in needed])


def _labels(term: str, ndim: int | None, ellipsis_ndim: int = 0) -> list[str] | None:
    """Return a label for each axis, or None if `term` is invalid. The output's `ndim` is None."""
    if not (parts := _TERM.fullmatch(term)):
        return None
    before, dots, after = parts.groups()
    covered = 0 if not dots else ellipsis_ndim if ndim is None else ndim - len(before) - len(after)
    labels = [*before, *map(str, range(covered, 0, -1)), *after]
    return labels if ndim in (None, len(labels)) else None


def _parse(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[list[str]], list[str]]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    mismatch = ShapeError(f"einsum cannot read {subscripts!r} for the shapes {list(shapes)}")
    terms = left.split(",")
    found = [_labels(term, len(shape)) for term, shape in zip(terms, shapes, strict=False)]
    inputs = [labels for labels in found if labels is not None]
    if not len(inputs) == len(terms) == len(shapes):
        raise mismatch
    counts = Counter(label for labels in inputs for label in labels)
    covered = sum(label.isdigit() for label in counts)
    lone = sorted(label for label, count in counts.items() if count == 1 and label.isalpha())
    output = _labels(right if arrow else "..." + "".join(lone), None, covered)
    if output is None or len(set(output) & set(counts)) < len(output):
        raise mismatch
    return inputs, output


def _multiply(
    a: _Labelled, b: _Labelled, needed: Collection[str], lengths: dict[str, int]
) -> _Labelled:
    """Contract `a` with `b` over the shared labels that are not `needed`, as one batched matmul."""
    a, b = a.reduce_to({*needed, *b.labels}), b.reduce_to({*needed, *a.labels})
    stack = [label for label in a.labels if label in b.labels and label in needed]
    depth = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(x: _Labelled, *groups: list[str]) -> Node:
        shape = [math.prod(lengths[label] for label in group) for group in groups]
        return ops.reshape(x.permute_to([label for group in groups for label in group]), shape)

    left, right = matrices(a, stack, rows, depth), matrices(b, stack, depth, columns)
    labels = stack + rows + columns
    product = left @ right if depth else left * right
    return _Labelled(ops.reshape(product, [lengths[label] for label in labels]), labels)


@composite(
    samples=[
        Sample("bij,bjk->bki", normal(2, 3, 4), normal(2, 4, 5)),
        Sample("...ii,...j,jk", normal(2, 3, 3), normal(1, 4), normal(4, 2)),
    ]
)
def einsum(subscripts: str, /, *operands: Node) -> Node:
    """A sum of products in index notation, with `...` and repeated letters, as in NumPy.

    The operands are contracted in pairs, from left to right.
    """
    shapes = [x.shape for x in operands]
    inputs, output = _parse(str(subscripts), shapes)
    lengths: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        if len(set(zip(labels, shape, strict=True))) > len(set(labels)):
            raise ShapeError(f"einsum cannot take the diagonals of {subscripts!r} in {shapes}")
        for label, length in zip(labels, shape, strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label] = length
            elif length not in (1, lengths[label]):
                raise ShapeError(f"einsum cannot match the axes of {subscripts!r} in {shapes}")
    result, *rest = (
        _Labelled(ops.broadcast_to(x, [lengths[label] for label in labels]), labels)
        for x, labels in zip(promote(operands, "total"), inputs, strict=True)
    )
    while rest:
        operand = rest.pop(0)
        needed = {*output, *(label for later in rest for label in later.labels)}
        result = _multiply(result, operand, needed, lengths)
    return result.reduce_to(output).permute_to(output)
