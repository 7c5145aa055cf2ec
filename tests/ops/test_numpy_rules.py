"""Ops match NumPy on what samples leave out: scalars, empty arrays, integers, NaN and ties."""

import itertools
from functools import partial
from math import inf, nan

import numpy as np
import pytest

from netcli import ops
from netcli.gradcheck import cases_of
from netcli.graph import Program, ShapeError, float_default, gradients, registry, variable
from netcli.ops.streams import random_stream
from tests.support import Inputs, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN

SHAPES = [(), (0,), (1,), (3, 0), (0, 3), (2, 1, 3)]
EDGE_CASES = np.array(
    [
        [2, nan, -inf, 2, nan],
        [0, inf, -0.0, inf, -1],
        [-inf] * 5,
        [3, 1, 3, 1, 3],
        [0, 2, inf, 1, 5],
    ]
)


def numbers(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape)


def computed(backend, function, *arrays):
    inputs = Inputs()
    return inputs.run(backend, function(*(inputs.of(x, x.dtype) for x in arrays)))[0]


def assert_like_numpy(backend, ours, theirs, *arrays):
    assert_close(computed(backend, ours, *arrays), np.asarray(theirs(*arrays)))


BINARY = """add subtract multiply divide floor_divide remainder pow maximum minimum equal not_equal
    greater greater_equal less less_equal logical_and logical_or""".split()  # noqa: SIM905
REDUCTIONS = ["sum", "mean", "prod", "max", "min", "var", "std", "any", "all", "argmax", "argmin"]


@pytest.mark.parametrize("name", BINARY)
def test_broadcasting(name, reference):
    op = getattr(ops, name)
    for shapes in itertools.product(SHAPES, repeat=2):
        arrays = [numbers(*shape) for shape in shapes]
        try:
            expected = getattr(np, name)(*arrays)
        except ValueError:
            with pytest.raises(ShapeError, match=name):
                computed(reference, op, *arrays)
        else:
            assert_close(computed(reference, op, *arrays), np.asarray(expected))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_take_what_numpy_takes(name, reference):
    arrays = [*(numbers(*shape) for shape in SHAPES), EDGE_CASES]
    for x, axis, keepdims in itertools.product(arrays, [None, 0, -1, (), (-1, 0)], [False, True]):
        try:
            expected = getattr(np, name)(x, axis=axis, keepdims=keepdims)
        except (TypeError, ValueError):
            continue
        found = computed(reference, partial(getattr(ops, name), axis=axis, keepdims=keepdims), x)
        assert_close(found, np.asarray(expected))


# Each holds for every one of `SHAPES` that NumPy takes.
REARRANGEMENTS = {
    "reshape": lambda library, x: library.reshape(x, (1, x.size)),
    "permute_dims": lambda library, x: library.permute_dims(x),
    "matrix_transpose": lambda library, x: library.matrix_transpose(x),
    "expand_dims": lambda library, x: library.expand_dims(x, -1),
    "squeeze": lambda library, x: library.squeeze(x),
    "broadcast_to": lambda library, x: library.broadcast_to(x, (0, 2, *x.shape)),
    "concat": lambda library, x: library.concat([x, x[..., :0], -x], -1),
    "stack": lambda library, x: library.stack([x, -x], -1),
    "tile": lambda library, x: library.tile(x, (2, 3)),
    "tile none": lambda library, x: library.tile(x, 0),
    "flip": lambda library, x: library.flip(x),
    "pad": lambda library, x: library.pad(x, 2),
    "pad by mirror": lambda library, x: library.pad(x, (4, 0), "reflect"),
    "slice": lambda library, x: x[None, ..., -9:9:2][..., ::-1],
    "slice of nothing": lambda library, x: x[-9:-99:-1],
    "take": lambda library, x: library.take(x, [[-1, 0]]),
    "take nothing": lambda library, x: library.take(x, []),
    "delete": lambda library, x: library.delete(x, [0, 0], -1),
    "delete nothing": lambda library, x: library.delete(x, [], -1),
    "cumsum": lambda library, x: library.cumsum(x, -1),
    "cumprod": lambda library, x: library.cumprod(x, 0),
    "sort": lambda library, x: library.sort(x),
    "matmul": lambda library, x: x @ library.ones_like(x.T if x.ndim < 3 else x[0, 0]),
    "outer": lambda library, x: library.outer(x, x),
    "tensordot": lambda library, x: library.tensordot(x, x, np.int64(x.ndim)),
    "einsum": lambda library, x: library.einsum("...,...", x, x),
    "array_equal": lambda library, x: library.array_equal(x, x.T),
}


@pytest.mark.parametrize("expression", REARRANGEMENTS.values(), ids=REARRANGEMENTS)
def test_scalars_and_empty_arrays(expression, backend):
    compared = 0
    for x in (numbers(*shape) for shape in SHAPES):
        try:
            expected = expression(np, x)
        except (IndexError, ValueError):
            continue
        assert_close(computed(backend, partial(expression, ops), x), np.asarray(expected))
        compared += 1
    assert compared


ORDERINGS = {
    "max": lambda library, x: library.max(x, 1),
    "min": lambda library, x: library.min(x, 0),
    "argmax": lambda library, x: library.argmax(x, 1),
    "argmin": lambda library, x: library.argmin(x, 0),
    "sort": lambda library, x: library.sort(x, 0),
    "cumsum": lambda library, x: library.cumsum(x, 1),
    "cumprod": lambda library, x: library.cumprod(x, 1),
    "clip": lambda library, x: library.clip(x, x[::-1], 2.5),
    "triu": lambda library, x: library.triu(x, 1),
    "any": lambda library, x: library.any(x[:2, 1:3], 0),
}


@pytest.mark.parametrize("expression", ORDERINGS.values(), ids=ORDERINGS)
def test_nan_infinities_and_ties(expression, backend):
    ours, theirs = partial(expression, ops), partial(expression, np)
    assert_like_numpy(backend, ours, theirs, EDGE_CASES.astype(np.float32))


def test_nan_sorts_as_the_largest_either_way(backend):
    x = np.array([2, nan, -inf, 2, nan, inf])
    assert computed(backend, ops.argsort, x).tolist() == [2, 0, 3, 5, 1, 4]
    assert computed(backend, lambda x: ops.top_k(x, 5)[1], x).tolist() == [1, 4, 5, 0, 3]


def test_pooling_keeps_nan(backend):
    x = np.reshape([1, nan, -inf, -inf, 5], (1, 5, 1))
    found = computed(backend, lambda x: ops.max_pool1d(x, 2, padding="same"), x)
    np.testing.assert_array_equal(found.ravel(), [nan, -inf, 5])


@pytest.mark.parametrize("size", [0, 2, 30])
@pytest.mark.parametrize("b", [[], [2, inf], [nan, 0]])
def test_setdiff1d(b, size, reference):
    found = computed(reference, lambda a: ops.setdiff1d(a, np.array(b), size, 7), EDGE_CASES)
    np.testing.assert_array_equal(found, [*np.setdiff1d(EDGE_CASES, b), *[7] * size][:size])


def test_an_update_may_have_leading_ones(reference):
    x, row = np.zeros((2, 3)), np.ones((1, 1, 3))
    for update in (lambda x: ops.slice_update(x, 1, row), lambda x: ops.scatter(x, 1, row)):
        assert computed(reference, update, x).tolist() == [[0, 0, 0], [1, 1, 1]]


def test_an_exponent_of_zero_gives_a_zero_gradient_for_any_base(backend):
    def gradient(a, b):
        return gradients([a**b], [a])[0]

    bases = np.array([0, 1e-40, -2, inf, nan], np.float32)
    assert computed(backend, gradient, bases, np.zeros(5, np.float32)).tolist() == [0] * 5


def test_an_infinite_factor_leaves_no_nan_in_the_gradient_of_cumprod(reference):
    def gradient(x):
        return gradients([ops.cumprod(x)], [x])[0]

    assert computed(reference, gradient, np.array([2, 3, inf])).tolist() == [inf, inf, 6]


def test_divide_no_nan_gives_zeros_for_every_zero_divisor(backend):
    inputs = Inputs()
    a, b = inputs.of([1, 0, nan, inf]), inputs.of([0, 0, -0.0, 0])
    quotient = ops.divide_no_nan(a, b)
    assert not np.any(inputs.run(backend, quotient, *gradients([quotient], [a, b])))


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod"])
@pytest.mark.parametrize("x", [np.full(2, 2**31 - 1, np.int32), np.ones(3, bool)], ids=str)
def test_integers_add_up_in_int64(name, x, backend):
    assert_like_numpy(backend, getattr(ops, name), getattr(np, name), x)


def test_a_long_product_of_integer_matrices(backend):
    x = np.full((2, 5000), 2**20, np.int32)
    assert computed(backend, lambda x: x @ x.T, x).tolist() == [[5000 * 2**40] * 2] * 2


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_integer_division_at_its_limits(name, dtype, backend):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, -7, -1, 0, 2, limits.max], dtype)
    assert_like_numpy(backend, getattr(ops, name), getattr(np, name), x[:, None], x)


@pytest.mark.parametrize(
    ("expression", "given", "expected"),
    [
        (lambda x: x + 1, "int32", "int32"),
        (lambda x: x + 2**40, "int32", "int64"),
        (lambda x: x + x, "uint8", "int64"),  # bytes and bools never wrap round
        (lambda x: x + x, "bool", "int64"),
        (lambda x: x / x, "int64", "float32"),
        (lambda x: x * 0.5, "int64", "float32"),
        (lambda x: x * np.arange(3), "float32", "float32"),
        (lambda x: x * np.ones(3), "float32", "float64"),
        (ops.reciprocal, "int32", "float32"),
        (ops.mean, "bool", "float32"),
        (ops.round, "int32", "int32"),
        (ops.max, "uint8", "uint8"),
        (ops.sort, "bool", "bool"),
        (ops.argmax, "bool", "int64"),
        (ops.isfinite, "int64", "bool"),
        (ops.zeros_like, "uint8", "uint8"),
        (lambda x: ops.pad(x, 1), "bool", "bool"),
        (lambda x: ops.where(x, x, x), "uint8", "uint8"),
    ],
)
def test_result_dtype(expression, given, expected, reference):
    assert computed(reference, expression, np.ones(3, given)).dtype == expected


def results_and_gradients(case, reference):
    """Return a case's results and gradients for float64 inputs, under the current default float."""
    inputs, random = Inputs(), case.random(0)

    def bind(draw):
        array = draw(random)
        return inputs.of(array, array.dtype)

    call = case.sample.map(bind)
    with random_stream(inputs.of(1, np.int64)):
        results = case.op(*call.arguments, **call.keywords)
    results = list(results) if isinstance(results, tuple) else [results]
    wrt = [variable(name, x.shape, x.dtype) for name, x in inputs.items() if x.dtype.kind == "f"]
    program = Program([*results, *gradients(results, wrt)]).stabilised()
    return reference.compile([program])[0].run(inputs)


WITH_FLOATS = [
    case
    for op in registry.values()
    for case in cases_of(op)
    if any(draw(case.random(0)).dtype.kind == "f" for draw in case.sample.draws)
]


@pytest.mark.parametrize("case", WITH_FLOATS, ids=str)
def test_float64_results_do_not_depend_on_the_default_float(case, reference):
    found = results_and_gradients(case, reference)
    with float_default(np.float64):
        expected = results_and_gradients(case, reference)
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, exact, strict=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ops.full((), 0.1, np.float64),
        lambda: ops.astype(0.1, np.float64),
        lambda: ops.arange(0, 1, 0.1, np.float64)[1],
    ],
)
def test_a_python_float_converts_to_float64_exactly(build, reference):
    assert computed(reference, build).item() == 0.1


@pytest.mark.parametrize(
    "expression",
    [
        lambda x, option: ops.leaky_relu(x, option),
        lambda x, option: ops.elu(x, option),
        lambda x, option: ops.attention(x, x, x, scale=option),
        lambda x, option: ops.var(x, correction=option),
        lambda x, option: ops.norm(x, ord=3 * option),
        lambda x, option: ops.normalize(x, epsilon=option),
        lambda x, option: ops.layer_norm(x, epsilon=option),
        lambda x, option: ops.batch_norm(x, 1, 0, 0, 1, epsilon=option),
        lambda x, option: ops.cross_entropy(x, x, option),
        lambda x, option: ops.huber_loss(x, -x, option),
        lambda x, option: ops.quantile_loss(x, -x, option),
    ],
)
def test_an_option_from_numpy_does_not_widen_the_result(expression):
    assert expression(Inputs().normal(2, 3), 1 / np.sqrt(4)).dtype == np.float32


@pytest.mark.parametrize(
    "bounds", [(0,), (5, 2), (5, -3, -2), (0.5, 2), (1, 1.3, 0.1), (2**60, 2**60 + 3)], ids=str
)
def test_arange(bounds, reference):
    with float_default(np.float64):
        assert_close(computed(reference, lambda: ops.arange(*bounds)), np.arange(*bounds))


def test_a_long_cumsum_stays_accurate(backend):
    found = computed(backend, ops.cumsum, np.full(1_000_000, 0.1, np.float32))
    assert found[-1] == pytest.approx(100_000, rel=1e-6)
