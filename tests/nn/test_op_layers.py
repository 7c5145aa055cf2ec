"""Every op as a layer gives, for each row, what the op gives for that row alone."""

import inspect

import numpy as np
import pytest

from netcli import ops
from netcli.graph import Node, registry, topological
from netcli.graph.trees import flatten
from netcli.nn.op_layers import apply_per_row, inputs_and_arguments
from netcli.ops.declare import families
from netcli.ops.streams import random_stream
from tests.support import Inputs, assert_close

ROWS = 3
CASES = [
    pytest.param(op, sample, id=f"{name}-{number}")
    for name, op in registry.items()
    if not families[op].endswith(("convolution", "pooling", "random"))
    for number, sample in enumerate(op.samples)
]


@pytest.mark.parametrize(("op", "sample"), CASES)
def test_each_row_matches_the_op_on_that_row_alone(op, sample, reference):
    inputs, signature = Inputs(np.float64), inspect.signature(op.build)

    def drawn(draw):
        array = np.stack([draw(inputs.random) for _ in range(ROWS)])
        return inputs.of(array, None if array.dtype.kind == "f" else array.dtype)

    call = sample.map(drawn)
    given = dict(signature.bind(*call.arguments, **call.keywords).arguments)
    if "axis" in signature.parameters:
        given.setdefault("axis", signature.parameters["axis"].default)
    by_row = [name for name, x in given.items() if any(map(is_node, flatten(x)[0]))]
    fed = [each.name for each in inputs_and_arguments(op, 1)[0]]
    arrays = flatten([given[name] for name in fed])[0] or [inputs.normal(ROWS)]
    if "more" in given or not all(map(is_node, arrays)):
        pytest.skip("its first operand is not an array of its own")
    others = {name: x for name, x in given.items() if name not in fed}
    found = flatten(
        apply_per_row(op, arrays, others, [name for name in by_row if name not in fed])
    )[0]
    for row in range(ROWS):
        alone = signature.bind_partial()
        alone.arguments.update(given | {name: row_of(given[name], row) for name in by_row})
        expected = flatten(op(*alone.args, **alone.kwargs))[0]
        results = inputs.run(reference, *(x[row] for x in found), *expected)
        for a, b in zip(results[: len(found)], results[len(found) :], strict=True):
            assert_close(a, b)


def is_node(value):
    return isinstance(value, Node)


def row_of(value, row):
    return value[row] if is_node(value) else type(value)(x[row] for x in value)


@pytest.mark.parametrize(
    ("op", "given", "shape"),
    [
        (ops.gelu, {}, (4, 6)),
        (ops.mean, {}, (4,)),
        (ops.max, {"axis": 0}, (6,)),
        (ops.sum, {"axis": None}, ()),
        (ops.softmax, {"axis": 0}, (4, 6)),
        (ops.reshape, {"shape": [-1, 3]}, (8, 3)),
        (ops.transpose, {}, (6, 4)),
        (ops.pad, {"widths": 1}, (6, 8)),
        (ops.tile, {"repetitions": 2}, (4, 12)),
        (ops.slice, {"index": -1}, (6,)),
        (ops.expand_dims, {}, (4, 6, 1)),
        (ops.random_normal, {"shape": [7]}, (7,)),
        (ops.clip, {"min": 0}, (4, 6)),
    ],
)
def test_common_ops_need_no_loop_over_the_rows(op, given, shape):
    inputs = Inputs()
    with random_stream(inputs.of(0, np.int64)):
        output = apply_per_row(op, [inputs.normal(ROWS, 4, 6)], given, [])
    assert output.shape == (ROWS, *shape)
    assert not any(node.is_tuple for node in topological([output]))
