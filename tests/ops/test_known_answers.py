"""Small cases with precomputed answers, chosen where autodiff is easy to get wrong.

A gradient is that of the sum of the result. `given(...)` names the inputs, and each `case` has an
expression, its value, and then a gradient for each input, or none if none is fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan
from typing import Any

import numpy as np
import pytest

import netcli
from netcli import grad, ops
from netcli.graph import Program, gradients, topological, variable
from netcli.ops import exp, log, log1p, sigmoid, softmax
from tests.support import slow

FLOATS = (np.float32, np.float64)
LOG_2 = 0.693147


@dataclass(frozen=True)
class Case:
    expression: Callable
    value: Any
    grads: tuple


@dataclass(frozen=True)
class Row:
    inputs: dict
    cases: tuple
    dtypes: tuple


def case(expression, value, *grads):
    return Case(expression, value, grads)


def given(dtypes=FLOATS, **inputs):
    return lambda *cases: Row(inputs, cases, dtypes)


def slide(op, x, k=None, **options):
    """A convolution or pooling of one image with one channel."""
    kernel = [] if k is None else [k[..., None, None]]
    return op(x[None, ..., None], *kernel, **options)[0, ..., 0]


def attend(q, k, v, mask):
    return ops.attention(q[None, None], k[None, None], v[None, None], mask=mask)[0, 0]


MATRICES = given(a=[[1, 2], [3, 4]], b=[[5, 6], [7, 8]])
WEIGHTS = [[1, 2], [0, -1]]  # asymmetric, so that a wrong transpose shows

SHARING = {
    "one node as both operands": given(x=3)(
        case(lambda x: x * x, 9, 6),
        case(lambda x: x - x, 0, 0),
        case(lambda x: x / x, 1, 0),
    ),
    "a node with several users": given(x=2)(case(lambda x: (x * x + x) * (x * x), 24, 44)),
    "a column times a row": given(a=[[1], [2]], b=[10, 20, 30])(
        case(lambda a, b: a * b, [[10, 20, 30], [20, 40, 60]], [[60], [60]], [3, 3, 3]),
    ),
    "the axes of a square": given(x=[[1, 2], [3, 4]])(
        case(lambda x: ops.sum(x, axis=0) * [1, 10], [4, 60], [[1, 10], [1, 10]]),
        case(lambda x: ops.mean(x, axis=1) * [1, 10], [1.5, 35], [[0.5, 0.5], [5, 5]]),
    ),
    "what is unused gets zeros": given(x=[1.5, 2, 3], y=5)(
        case(lambda x, y: x * ops.stop_gradient(x), [2.25, 4, 9], [1.5, 2, 3], 0),
        case(lambda x, y: ops.split(x, [1, 2])[1], [2, 3], [0, 1, 1], 0),
    ),
}

MATRIX_ALGEBRA = {
    "the left transposed": MATRICES(
        case(
            lambda a, b: ops.matmul(a, b, transpose_a=True) * WEIGHTS,
            [[26, 60], [0, -44]],
            [[17, -6], [23, -8]],
            [[1, 0], [3, 2]],
        ),
    ),
    "the right transposed": MATRICES(
        case(
            lambda a, b: ops.matmul(a, b, transpose_b=True) * WEIGHTS,
            [[17, 46], [0, -53]],
            [[19, 22], [-7, -8]],
            [[1, 2], [-1, 0]],
        ),
    ),
    "both transposed": MATRICES(
        case(
            lambda a, b: ops.matmul(a, b, transpose_a=True, transpose_b=True) * WEIGHTS,
            [[23, 62], [0, -46]],
            [[19, -7], [22, -8]],
            [[1, 3], [0, 2]],
        ),
    ),
    "a stack times a vector": given(a=[[[1, 2]], [[3, 4]]], b=[5, 6])(
        case(lambda a, b: ops.matmul(a, b), [[17], [39]], [[[5, 6]], [[5, 6]]], [4, 6]),
    ),
    "a zero in the corner": given(x=[[0, 2], [1, 3]])(
        case(lambda x: ops.det(x), -2, [[3, -1], [-2, 0]]),
        case(lambda x: ops.inv(x), [[-1.5, 1], [0.5, 0]], [[-0.5, 0.5], [0.5, -0.5]]),
    ),
    "cofactors without an inverse": given(x=[[1, 2, 3], [2, 4, 6], [1, 0, 1]])(
        case(lambda x: ops.det(x), 0, [[4, 4, -4], [-2, -2, 2], [0, 0, 0]]),
    ),
}

WINDOWS = {
    "one cell of padding is last": given(x=[1, 2, 3, 4], k=[1, 10])(
        case(
            lambda x, k: slide(ops.conv1d, x, k, padding="same") * [1, 2, 3, 4],
            [21, 64, 129, 16],
            [1, 12, 23, 34],
            [30, 20],
        ),
    ),
    "each axis has its own padding": given(
        x=[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]], k=[[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    )(
        case(
            lambda x, k: slide(ops.conv2d, x, k, stride=2, padding="same"),
            [[178, 145], [190, 127]],
            [[4, 5, 10, 5], [8, 10, 20, 10], [4, 5, 10, 5]],
            [[12, 14, 7], [24, 28, 14], [12, 14, 7]],
        ),
    ),
    "elements that no window covers": given(x=[1, 2, 3, 4, 5, 6], k=[1, 10])(
        case(
            lambda x, k: slide(ops.conv1d, x, k, stride=2, dilation=2),
            [31, 53],
            [1, 0, 11, 0, 10, 0],
            [4, 8],
        ),
    ),
    "a transposed convolution": given(x=[1, 2], k=[1, 10, 100])(
        case(
            lambda x, k: slide(ops.conv_transpose1d, x, k, stride=2, padding="same"),
            [1, 10, 102, 20],
            [111, 11],
            [3, 3, 1],
        ),
    ),
    "negatives beat the padding": given(x=[[-1, -2, -3], [-4, -5, -6], [-7, -8, -9]])(
        case(
            lambda x: slide(ops.max_pool2d, x, size=2, padding="same"),
            [[-1, -3], [-7, -9]],
            [[1, 0, 1], [0, 0, 0], [1, 0, 1]],
        ),
    ),
    "one cell wins four windows": given(x=[[1, 2, 3], [4, 9, 5], [6, 7, 8]])(
        case(
            lambda x: slide(ops.max_pool2d, x, size=2, stride=1),
            [[9, 9], [9, 9]],
            [[0, 0, 0], [0, 4, 0], [0, 0, 0]],
        ),
    ),
    "a tie within a window": given(x=[[1, 7], [7, 7]])(
        case(lambda x: slide(ops.max_pool2d, x, size=2), [[7]], [[0, 1], [0, 0]]),
    ),
    "a mean that excludes padding": given(x=[[1, 2, 3], [4, 5, 6]])(
        case(
            lambda x: slide(ops.avg_pool2d, x, size=2, padding="same"),
            [[3, 4.5]],
            [[0.25, 0.25, 0.5], [0.25, 0.25, 0.5]],
        ),
    ),
    "flat padding": given(x=[1, 2, 3])(
        case(lambda x: ops.pad(x, [[1, 2]], value=9), [9, 1, 2, 3, 9, 9], [1, 1, 1]),
        case(lambda x: ops.pad(x, [[2, 1]], mode="edge"), [1, 1, 1, 2, 3, 3], [3, 1, 2]),
    ),
    "mirrored padding": given(x=[1, 2, 3])(
        case(lambda x: ops.pad(x, [[2, 1]], mode="reflect"), [3, 2, 1, 2, 3, 2], [1, 3, 2]),
        case(lambda x: ops.pad(x, [[2, 1]], mode="symmetric"), [2, 1, 1, 2, 3, 3], [2, 2, 2]),
        case(lambda x: ops.pad(x, [[0, 5]], mode="reflect"), [1, 2, 3, 2, 1, 2, 3, 2], [2, 4, 2]),
    ),
}

POSITIONS = {
    "gathering a repeated index": given(x=[10, 20, 30])(
        case(lambda x: ops.take(x, [0, 0, 2, -1, 0]), [10, 10, 30, 30, 10], [3, 0, 2]),
    ),
    "scattering to a repeated index": given(x=[1, 2, 3], u=[10, 20, 30])(
        case(lambda x, u: ops.scatter_add(x, [0, 0, 2], u), [31, 2, 33], [1, 1, 1], [1, 1, 1]),
        case(lambda x, u: ops.scatter(x, [0, 0, 2], u), [20, 2, 30], [0, 1, 0], [0, 1, 1]),
    ),
    "ties keep their order": given(x=[1, 3, 3, 2, 3])(
        case(lambda x: ops.top_k(x, 2)[0], [3, 3], [0, 1, 1, 0, 0]),
        case(lambda x: ops.argsort(x, descending=True), [1, 2, 4, 3, 0]),
        case(lambda x: ops.argmax(x), 1),
    ),
}

REDUCTIONS = {
    "a shared maximum": given(x=[1, 3, 3])(
        case(lambda x: ops.max(x), 3, [0, 0.5, 0.5]),
        case(lambda x: ops.maximum(x, 3), [3, 3, 3], [0, 0.5, 0.5]),
    ),
    "a product with one zero or two": given(x=[[2, 0, 3], [0, 0, 3]])(
        case(lambda x: ops.prod(x, axis=1), [0, 0], [[0, 6, 0], [0, 0, 0]]),
    ),
    "a running product through zero": given(x=[2, 0, 3, 4])(
        case(lambda x: ops.cumprod(x), [2, 0, 0, 0], [1, 32, 0, 0]),
    ),
    "a small variance about a large mean": given(x=[10000, 10001, 10002])(
        case(lambda x: ops.var(x), 0.666667, [-0.666667, 0, 0.666667]),
        case(lambda x: ops.layer_norm(x), [-1.22474, 0, 1.22474]),
    ),
    "zero variance": given(x=[5, 5, 5])(case(lambda x: ops.std(x), 0, [0, 0, 0])),
    "a million small terms": given(x=np.full(1_000_000, 0.1))(case(lambda x: ops.mean(x), 0.1)),
    "norms with a negative element": given(x=[-3, 4])(
        case(lambda x: ops.norm(x), 5, [-0.6, 0.8]),
        case(lambda x: ops.norm(x, ord=1), 7, [-1, 1]),
        case(lambda x: ops.norm(x, ord=3), 4.49794, [-0.444851, 0.790847]),
    ),
    "the norm at the origin": given(x=[0, 0])(
        case(lambda x: ops.norm(x), 0, [0, 0]),
        case(lambda x: (ops.norm(x) - 1) ** 2, 1, [0, 0]),
    ),
}

KINKS = {
    "a kink at zero": given(x=[-2, 0, 2])(
        case(lambda x: ops.relu(x), [0, 0, 2], [0, 0, 1]),
        case(lambda x: ops.abs(x), [2, 0, 2], [-1, 0, 1]),
        case(lambda x: ops.leaky_relu(x), [-0.02, 0, 2], [0.01, 0.01, 1]),
    ),
    "right on a bound": given(x=[-2, -1, 0, 1, 2])(
        case(lambda x: ops.clip(x, -1, 1), [-1, -1, 0, 1, 1], [0, 1, 1, 1, 0]),
    ),
    "fixed powers of zero and below": given(x=[0, -2])(
        case(lambda x: x**2, [0, 4], [0, -4]),
        case(lambda x: x**1, [0, -2], [1, 1]),
        case(lambda x: x**0, [1, 1], [0, 0]),
    ),
    "varying powers of zero": given(a=[0, 0, 2], b=[2, 0, 3])(
        case(lambda a, b: ops.pow(a, b), [0, 1, 8], [0, 0, 12], [0, 0, 5.54518]),
    ),
    "NaN in the branch not taken": given(a=[1, nan], b=[nan, 2])(
        case(lambda a, b: ops.where(a == 1, a, b), [1, 2], [1, 0], [0, 1]),
    ),
    # Guarding the result still multiplies a zero by NaN; guarding the argument does not.
    "a guard after or before a root": given(x=[-1, 4])(
        case(lambda x: ops.where(x > 0, ops.sqrt(x), 0), [0, 2], [nan, 0.25]),
        case(lambda x: ops.sqrt(ops.where(x > 0, x, 1)), [1, 2], [0, 0.25]),
    ),
    "NaN survives a comparison": given(x=[1, nan, -3])(
        case(lambda x: ops.max(x), nan),
        case(lambda x: ops.relu(x), [1, nan, 0]),
        case(lambda x: ops.clip(x, 0, 2), [1, nan, 0]),
        case(lambda x: ops.argmax(x), 1),
    ),
    "algebra that holds only when finite": given(x=[inf, nan])(
        case(lambda x: x * 0, [nan, nan]),
        case(lambda x: x - x, [nan, nan]),
    ),
    "halves": given(x=[-2.5, -0.5, 0.5, 1.5, 2.5])(
        case(lambda x: ops.round(x), [-2, 0, 0, 2, 2], [0, 0, 0, 0, 0]),
        case(lambda x: ops.frac(x), [-0.5, -0.5, 0.5, 0.5, 0.5], [1, 1, 1, 1, 1]),
    ),
    "signs in integer division": given((np.int32, np.int64), a=[7, -7, 7, -7], b=[2, 2, -2, -2])(
        case(lambda a, b: ops.floor_divide(a, b), [3, -4, -4, 3]),
        case(lambda a, b: ops.remainder(a, b), [1, 1, -1, -1]),
    ),
    "signs in a float remainder": given(a=[5.5, -5.5], b=[2, 2])(
        case(lambda a, b: ops.remainder(a, b), [1.5, 0.5], [1, 1], [-2, 3]),
    ),
}

EXTREMES = {
    "rows of very different sizes": given(x=[[0, 1], [1000, 1001]])(
        case(lambda x: softmax(x) * [1, 0], [[0.268941, 0]] * 2, [[0.196612, -0.196612]] * 2),
    ),
    "confident logits, right and wrong": given(x=[[1000, 0], [1000, 0]])(
        case(lambda x: ops.cross_entropy(x, [0, 1]), [0, 1000], [[0, 0], [1, -1]]),
    ),
    "a target that is no distribution": given(x=[[0, 0]], t=[[1, 2]])(
        case(lambda x, t: ops.cross_entropy(x, t), [2.07944], [[0.5, -0.5]], [[LOG_2, LOG_2]]),
    ),
    "binary logits at zero and far from it": given(x=[-1000, 0, 1000])(
        case(
            lambda x: ops.binary_cross_entropy_with_logits(x, [1, 1, 0]),
            [1000, LOG_2, 1000],
            [-1, -0.5, 1],
        ),
    ),
    "saturation": given(x=[-inf, -1000, 0, 1000])(
        case(lambda x: ops.softplus(x), [0, 0, LOG_2, 1000], [0, 0, 0.5, 1]),
        case(lambda x: sigmoid(x), [0, 0, 0.5, 1], [0, 0, 0.25, 0]),
        case(lambda x: ops.tanh(x), [-1, -1, 0, 1], [0, 0, 1, 0]),
    ),
    "smooth rectifiers at large inputs": given(x=[-1000, 1000])(
        case(lambda x: ops.gelu(x), [0, 1000], [0, 1]),
        case(lambda x: ops.silu(x), [0, 1000], [0, 1]),
        case(lambda x: ops.elu(x), [-1, 1000], [0, 1]),
    ),
    "a sum of huge or tiny exponentials": given(x=[[1000, 1000], [-1000, -1000], [0, -inf]])(
        case(
            lambda x: ops.logsumexp(x, axis=1),
            [1000.69, -999.307, 0],
            [[0.5, 0.5], [0.5, 0.5], [1, 0]],
        ),
    ),
    "nothing but minus infinity": given(x=[-inf, -inf])(
        case(lambda x: ops.logsumexp(x), -inf),
        case(lambda x: exp(x), [0, 0]),
    ),
    "a query that sees no key": given(q=[[1], [1]], k=[[1], [2]], v=[[10], [20]])(
        case(
            lambda q, k, v: attend(q, k, v, mask=[[True, False], [False, False]]),
            [[10], [0]],
            [[0], [0]],
            [[0], [0]],
            [[1], [0]],
        ),
    ),
}

SECOND_ORDER = {
    "curvature": given(x=[0, 2])(
        case(lambda x: grad(lambda x: ops.sum(x**3))(x), [0, 12], [0, 12]),
        case(
            lambda x: grad(lambda x: ops.sum(ops.softplus(x)))(x), [0.5, 0.880797], [0.25, 0.104994]
        ),
        case(lambda x: grad(lambda x: ops.sum(ops.relu(x) ** 2))(x), [0, 4], [0, 2]),
    ),
    "through the custom VJP of cross entropy": given(x=[[0, 0]])(
        case(
            lambda x: grad(lambda x: ops.sum(ops.cross_entropy(x, [0])))(x) * [1, 0],
            [[-0.5, 0]],
            [[0.25, -0.25]],
        ),
    ),
    "a penalty on the gradient of a convolution": given(x=[1, 2, 3], k=[1, 2])(
        case(
            lambda x, k: ops.sum(grad(lambda x: ops.sum(slide(ops.conv1d, x, k) ** 2))(x) ** 2),
            2420,
            [328, 1056, 800],
            [2480, 3600],
        ),
    ),
}

# Computed as written, each of these overflows or cancels.
UNSTABLE = {
    "logarithms of saturated values": given(x=[-1000, 1000])(
        case(lambda x: log(sigmoid(x)), [-1000, 0], [1, 0]),
        case(lambda x: log1p(exp(x)), [0, 1000], [0, 1]),
        case(lambda x: log1p(-sigmoid(x)), [0, -1000], [0, -1]),
        case(lambda x: log(1 - sigmoid(x)), [0, -1000], [0, -1]),
        case(lambda x: log(1 + exp(x)), [0, 1000], [0, 1]),
    ),
    "a tiny number added to one": given(x=1e-20)(
        case(lambda x: log(1 + x), 1e-20, 1),
        case(lambda x: log(1 - x), -1e-20, -1),
        case(lambda x: exp(x) - 1, 1e-20, 1),
    ),
    "the complement of near certainty": given(x=40)(
        case(lambda x: 1 - sigmoid(x), 4.24835e-18, -4.24835e-18),
    ),
    "the logarithm of a vanishing probability": given(x=[1000, 0])(
        case(lambda x: log(softmax(x)), [0, -1000], [-1, 1]),
        case(lambda x: log(2 * softmax(x)), [LOG_2, -999.307], [-1, 1]),
    ),
}
AS_WRITTEN = {
    "logarithms of saturated values": [[-inf, 0], [0, inf], [0, -inf], [0, -inf], [0, inf]],
    "a tiny number added to one": [0, 0, 0],
    "the complement of near certainty": [0],
    "the logarithm of a vanishing probability": [[0, -inf], [LOG_2, -inf]],
}

NEGATION = {"two negations": given(x=[-1, 2])(case(lambda x: ops.negative(-x), [-1, 2], [1, 1]))}

ROWS = SHARING | MATRIX_ALGEBRA | WINDOWS | POSITIONS | REDUCTIONS
ROWS |= KINKS | EXTREMES | SECOND_ORDER | UNSTABLE | NEGATION


def each_case(rows):
    return [
        pytest.param(name, number, dtype, id=f"{name}-{number + 1}-{dtype.__name__}")
        for name, row in rows.items()
        for number in range(len(row.cases))
        for dtype in row.dtypes
    ]


def on_each_device(rows):
    for each in each_case(rows):
        name, _, dtype = each.values
        yield pytest.param(*each.values, "reference", id=f"{each.id}-reference")
        yield slow(*each.values, "cpu", unless=dtype is rows[name].dtypes[0], id=f"{each.id}-cpu")


def arrays_of(row, dtype):
    return [np.array(values, dtype) for values in row.inputs.values()]


def assert_answer(found, expected):
    expected = np.array(expected, np.float64)
    assert found.shape == expected.shape
    is_zero = expected == 0
    np.testing.assert_allclose(found[~is_zero], expected[~is_zero], rtol=1e-5)
    np.testing.assert_allclose(found[is_zero], 0, atol=1e-6)


@pytest.mark.parametrize(("name", "number", "dtype", "device"), list(on_each_device(ROWS)))
def test_known_answer(name, number, dtype, device):
    chosen = ROWS[name].cases[number]

    def answer(*inputs):
        value = chosen.expression(*inputs)
        return value, gradients([value], inputs) if chosen.grads else ()

    value, grads = netcli.jit(answer, device=device)(*arrays_of(ROWS[name], dtype))
    assert value.dtype in (dtype, np.int64)  # the latter for positions
    assert_answer(value, chosen.value)
    for found, expected in zip(grads, chosen.grads, strict=True):
        assert found.dtype == dtype
        assert_answer(found, expected)


@pytest.mark.parametrize(("name", "number", "dtype"), each_case(UNSTABLE))
def test_without_stabilising_the_answer_is_wrong(name, number, dtype):
    expression, arrays = ROWS[name].cases[number].expression, arrays_of(ROWS[name], dtype)
    by_option = netcli.jit(expression, device="reference", stabilise=False)(*arrays)
    with netcli.stabilising(False):
        by_context = netcli.jit(expression, device="reference")(*arrays)
    for found in (by_option, by_context):
        np.testing.assert_allclose(found, AS_WRITTEN[name][number], rtol=1e-5)


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_without_stabilising_the_gradient_is_nan(device):
    both = netcli.value_and_grad(lambda x: log(sigmoid(x)))
    value, gradient = netcli.jit(both, device=device, stabilise=False)(np.float32(-1000))
    assert value == -inf
    assert np.isnan(gradient)


def test_two_negations_leave_none_in_the_graph():
    def negations():
        program = Program([ops.negative(-variable("x", (2,), np.float32))]).stabilised()
        return sum(node.op is ops.negative for node in topological(program.outputs))

    assert negations() == 0
    with netcli.stabilising(False):
        assert negations() == 2
