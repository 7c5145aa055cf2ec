"""Branches and loops."""

import itertools
from collections.abc import Sequence

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError, constant
from netcli.interchange.onnx_import.constants import NotStatic, static_value
from netcli.interchange.onnx_import.registry import CallSite, Static, Subgraph, Value, converter
from netcli.ops.loops import scan
from netcli.ops.shapes import move_axis


@converter("If")
def branch(condition: Node, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    """Choose a branch. For a run-time condition both run, so their shapes must match."""
    try:
        holds = static_value(condition).item()
    except NotStatic:
        pairs = list(zip(then_branch(), else_branch(), strict=True))
        if not all(isinstance(a, Node) and a.shape == b.shape for a, b in pairs):
            raise
        return tuple(ops.where(ops.reshape(condition, ()), a, b) for a, b in pairs)
    return tuple(then_branch() if holds else else_branch())


@converter("Loop")
def loop(
    trip_count: Static = None, keep_going: Static = None, *first: Value, body: Subgraph
) -> tuple[Value, ...]:
    """Unroll the loop, whose condition must therefore be known at import in every iteration."""
    carries, outputs = list(first), []
    condition = constant(True if keep_going is None else keep_going)
    for iteration in (
        itertools.count() if trip_count is None else range(np.asarray(trip_count).item())
    ):
        if keep_going is not None and not static_value(condition).item():
            break
        condition, *results = body(constant(iteration, np.int64), condition, *carries)
        carries = results[: len(first)]
        outputs.append(results[len(first) :])
    return *carries, *(ops.stack(each) for each in zip(*outputs, strict=True))


def _apply_directions(arrays: Sequence[Node], directions: Sequence[int]) -> list[Node]:
    pairs = itertools.zip_longest(arrays, directions)
    return [ops.flip(x, 0) if backwards else x for x, backwards in pairs]


@converter("Scan")
def scan_over(
    *inputs: Node,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    site: CallSite,
) -> tuple[Node, ...]:
    def run(*inputs: Node) -> list[Node]:
        count = len(inputs) - num_scan_inputs

        def step(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
            results = body(*carries, *slices)
            return results[:count], results[count:]

        pairs = itertools.zip_longest(inputs[count:], scan_input_axes)
        arrays = [move_axis(x, axis or 0, 0) for x, axis in pairs]
        arrays = _apply_directions(arrays, scan_input_directions or directions)
        last, outputs = scan(step, list(inputs[:count]), arrays)
        pairs = itertools.zip_longest(
            _apply_directions(outputs, scan_output_directions), scan_output_axes
        )
        return [*last, *(move_axis(x, 0, axis or 0) for x, axis in pairs)]

    if site.opset >= 9:
        return tuple(run(*inputs))
    if inputs[0] is not None:
        raise ShapeError("netcli takes no `sequence_lens` here; export with a later opset")
    # In opset 8, every array has a batch axis first.
    return tuple(scan(lambda _, rows: (None, run(*rows)), None, list(inputs[1:]))[1])
