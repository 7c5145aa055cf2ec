"""Bad arguments raise an error that names the op, and out-of-range indices are caught."""

from dataclasses import replace

import numpy as np
import pytest

from netcli import IndexFault, ShapeError, ops
from netcli.gradcheck import Case
from netcli.graph import gradients, registry, variable
from netcli.ops.streams import random_stream
from tests.support import Inputs


def floats(*shape):
    return variable("x", shape, np.float32)


def ints(*shape):
    return variable("i", shape, np.int64)


MATRIX, SERIES, IMAGES = floats(2, 3), floats(1, 5, 2), floats(1, 4, 4, 2)

# The op, its arguments, and something that the message must repeat.
BAD_CALLS = [
    (ops.clip, (MATRIX, floats(2)), "(2, 3) with (2,)"),
    (ops.softmax, (MATRIX, 2), "(2, 3)"),
    (ops.leaky_relu, (MATRIX, floats()), "needs a constant"),
    (ops.sum, (MATRIX, (0, -2)), "(2, 3)"),
    (ops.sum, (MATRIX, True), "True"),
    (ops.max, (floats(2, 0), 1), "(2, 0)"),
    (ops.argmin, (floats(0),), "(0,)"),
    (ops.argmax, (MATRIX, (0, 1)), "(0, 1)"),
    (ops.std, (MATRIX, None, "one"), "one"),
    (ops.norm, (MATRIX, None, 0.5), "0.5"),
    (ops.normalize, (MATRIX, -1, 0), "ord"),
    (ops.top_k, (MATRIX, 4), "(2, 3)"),
    (ops.setdiff1d, (ints(2), ints(2), 2, np.nan), "nan"),
    (ops.reshape, (MATRIX, (-1, 4)), "(2, 3)"),
    (ops.transpose, (MATRIX, (0,)), "(2, 3)"),
    (ops.squeeze, (MATRIX, 0), "(2, 3)"),
    (ops.split, (MATRIX, [1, 2]), "(2, 3)"),
    (ops.split, (MATRIX, 0), "(2, 3)"),
    (ops.pad, (MATRIX, -1), "(2, 3)"),
    (ops.pad, (MATRIX, 1, "wrap"), "wrap"),
    (ops.slice, (MATRIX, (0, 3)), "(2, 3)"),
    (ops.slice, (MATRIX, True), "True"),
    (ops.slice_update, (MATRIX, 0, floats(2)), "(2,)"),
    (ops.take, (MATRIX, [0, 6]), "length 6"),
    (ops.take, (MATRIX, floats(2)), "float32"),
    (ops.take_along_axis, (MATRIX, [[-4]]), "length 3"),
    (ops.scatter, (MATRIX, [2], 0), "length 2"),
    (ops.scatter_add, (MATRIX, [-3], 0), "length 2"),
    (ops.delete, (MATRIX, 2), "length 2"),
    (ops.delete, (MATRIX, [True, False]), "True"),
    (ops.tril, (MATRIX, 0.5), "0.5"),
    (ops.matmul, (floats(2), MATRIX, True), "(2,)"),
    (ops.tensordot, (MATRIX, MATRIX, -1), "-1"),
    (ops.einsum, ("ii", floats(1, 3)), "(1, 3)"),
    (ops.einsum, ("ij->ik", MATRIX), "(2, 3)"),
    (ops.sparse_matmul, (floats(2), ints(2), ints(2), MATRIX, -1), "-1"),
    (ops.conv1d, (SERIES, floats(6, 2, 1)), "(6,)"),
    (ops.conv1d, (SERIES, floats(2, 2, 1), None, 1, None), "None"),
    (ops.conv1d, (SERIES, floats(2, 2, 1), None, 1, "valid", 1, 1.0), "groups"),
    (ops.conv_transpose1d, (SERIES, floats(2, 1, 2), None, 2, "same", 1, 1, 11), "(11,)"),
    (ops.max_pool1d, (SERIES, 2, None, 2), "(1, 5, 2)"),
    (ops.avg_pool1d, (SERIES, 2, 1, (0, 3)), "(1, 5, 2)"),
    (ops.max_pool2d, (IMAGES, (3, 1), None, 1), "(1, 4, 4, 2)"),
    (ops.avg_pool2d, (IMAGES, 2, None, 2), "(1, 4, 4, 2)"),
    (ops.layer_norm, (MATRIX, None, None, -1, -1e-5), "epsilon"),
    (ops.instance_norm, (MATRIX,), "(2, 3)"),
    (ops.group_norm, (MATRIX, 1.5), "1.5"),
    (ops.attention, (floats(2, 4, 3), floats(3, 4, 3), floats(3, 4, 3)), "(2,) with (3,)"),
    (ops.cross_entropy, (MATRIX, ints(2), 1.5), "1.5"),
    (ops.huber_loss, (MATRIX, MATRIX, -1), "-1"),
    (ops.quantile_loss, (MATRIX, MATRIX, 90), "90"),
    (ops.random_normal, (3, 0, -1), "-1"),
    (ops.random_uniform, (3, 2, 1), "high"),
    (ops.random_bernoulli, (3, 50), "50"),
    (ops.random_integers, (3, 4, 4), "4 to 4"),
    (ops.dropout, (MATRIX, None), "None"),
    (ops.arange, (0, 5, 0), "steps of 0"),
    (ops.arange, (floats(),), "needs a constant"),
    (ops.eye, (2, 2, 0.5), "0.5"),
]


@pytest.mark.parametrize(("op", "arguments", "detail"), BAD_CALLS, ids=str)
def test_a_wrong_argument_is_named(op, arguments, detail):
    with random_stream(ints()), pytest.raises(ShapeError, match=f"^{op.name}\\b") as raised:
        op(*arguments)
    assert detail in str(raised.value)


@pytest.mark.parametrize("op", registry.values(), ids=str)
def test_any_shapes_either_run_or_are_refused_by_name(op, reference):
    random = np.random.default_rng(0)

    def reshaped(draw):
        similar = [random.choice([0, 1, length, length]) for length in draw.shape]
        choices = draw.shape, similar, random.integers(0, 4, random.integers(5))
        return replace(draw, shape=tuple(map(int, choices[random.integers(3)])))

    for sample in list(op.samples) * 8:
        try:
            results, inputs = Case(op, sample.map(reshaped)).build(np.float64)
        except ShapeError as error:
            assert str(error).startswith(op.name)
            continue
        results += gradients(results, [x for x in inputs if x.is_float])
        arrays = Inputs()
        arrays |= {x.attributes["name"]: array for x, array in inputs.items()}
        assert [x.shape for x in arrays.run(reference, *results)] == [x.shape for x in results]


def gradient_of_take(x, indices):
    return gradients([ops.take(x, indices)], [x])[0]


# Each reads two indices for an axis of length 3, and comes with the lowest valid index.
INDEXERS = {
    "take from a constant": (lambda x, i: ops.take(ops.ones(3), i), -3),
    "take from a broadcast": (lambda x, i: ops.take(ops.broadcast_to(ops.sum(x), 3), i), -3),
    "take": (ops.take, -3),
    "the gradient of take": (gradient_of_take, -3),
    "take_along_axis": (ops.take_along_axis, -3),
    "scatter": (lambda x, indices: ops.scatter(x, indices, 1), -3),
    "scatter_add": (lambda x, indices: ops.scatter_add(x, indices, 1), -3),
    "one_hot": (lambda x, indices: ops.one_hot(indices, 3), 0),
    "sparse rows": (lambda x, indices: ops.sparse_matmul(x[:2], indices, [0, 1], x, 3), 0),
    "sparse columns": (lambda x, indices: ops.sparse_matmul(x[:2], [0, 1], indices, x, 3), 0),
}


@pytest.mark.parametrize(("indexer", "lowest"), INDEXERS.values(), ids=INDEXERS)
def test_an_index_out_of_range_raises_at_run_time(indexer, lowest, backend):
    def run(index):
        inputs = Inputs()
        return inputs.run(backend, indexer(inputs.normal(3), inputs.of([index, 0], np.int64)))

    for index in (3, lowest - 1, 2**32, -(2**63)):
        with pytest.raises(IndexFault):
            run(index)
    np.testing.assert_array_equal(run(lowest), run(0))


def test_a_constant_class_index_out_of_range_raises(backend):
    with pytest.raises(IndexFault):
        Inputs().run(backend, ops.one_hot([0, 3], 3))
