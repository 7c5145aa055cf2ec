from collections import namedtuple

import numpy as np
import pytest

import netcli
from netcli import State, grad, jit, ops, value_and_grad, vjp


@pytest.fixture(params=["reference", "cpu"])
def compiled(request):
    return lambda function, **options: jit(function, device=request.param, **options)


def test_the_public_names():
    assert all(getattr(netcli, name) for name in netcli.__all__)
    assert not hasattr(netcli, "flatten")


def test_each_new_shape_or_dtype_is_traced_once():
    seen = []
    double = jit(lambda x: seen.append((x.shape, x.dtype)) or x * 2)
    for x in (np.ones(3), np.zeros(3), np.ones(6)[::2], np.ones((1, 2)), np.ones(3, np.int32)):
        np.testing.assert_array_equal(double(x), x * 2, strict=True)
    assert seen == [((3,), "float64"), ((1, 2), "float64"), ((3,), "int32")]


def test_nested_arguments_and_results(compiled):
    function = compiled(
        lambda pair, *, named: {"a": [pair[0] + named["b"], None], "c": (pair[1], 2)}
    )
    assert function((1.0, 5), named={"b": 2.0}) == {"a": [3, None], "c": (5, 2)}


def test_a_result_is_not_overwritten_by_the_next_call():
    double = jit(lambda x: x * 2)
    assert [double(1.0), double(2.0)] == [2, 4]


def test_floats_follow_a_float64_argument(compiled):
    third = compiled(lambda x, scale: ops.ones(2) / 3 * scale + x)
    assert third(np.float32(0), 1.0).dtype == np.float32
    assert third(np.float64(0), 0.1).tolist() == [1 / 3 * 0.1] * 2


def test_operators(compiled):
    def formula(x):
        return [
            (-x.T @ x) ** 2 % 7,
            9 // abs(x),
            ~(x > 1) | (x == 3) & (x != 2),
            x[::-1, None, 0],
            *x,
        ]

    x = np.array([[1.0, -2], [3, 4]])
    np.testing.assert_equal(compiled(formula)(x), formula(x))


def test_gradients_of_any_order(compiled):
    function, found = lambda x: x**4, []
    for _ in range(5):
        function = grad(function)
        found.append(compiled(function)(2.0))
    assert found == [32, 48, 48, 24, 0]


def test_an_argument_is_distinct_from_other_uses_of_its_value(compiled):
    assert compiled(lambda x: grad(lambda y: x * y)(x))(3.0) == 3
    assert compiled(grad(lambda x: x * grad(lambda y: x + y)(x)))(3.0) == 1
    assert compiled(lambda x: grad(lambda a, b: a * b * b, (0, 1))(x, x))(3.0) == (9, 18)


def test_several_results_with_cotangents(compiled):
    def function(x, y):
        value, pull_back = vjp(lambda a, b: {"p": a * b, "q": [a]}, x, y)
        return value, pull_back({"p": 2, "q": [100]})

    assert compiled(function)(5.0, 3.0) == ({"p": 15, "q": [5]}, (106, 10))


def test_a_result_that_is_not_differentiated(compiled):
    def function(x):
        return x * x, {"shown": 100 * x}

    assert compiled(grad(function, has_aux=True))(3.0) == (6, {"shown": 300})
    assert compiled(value_and_grad(function, has_aux=True))(3.0) == ((9, {"shown": 300}), 6)


def test_a_stable_form_never_bypasses_what_is_differentiated(compiled):
    assert compiled(lambda x: grad(lambda p: ops.log(1 - p))(ops.sigmoid(x)))(0.0) == -2


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda x: ops.log(np.exp(2) * ops.softmax(x)), [2, -998]),
        (lambda x: ops.log(ops.softmax(x) * [[1], [1]]), [[0, -1000]] * 2),
        (lambda x: ops.log(ops.ones_like(x) + x * 1e-20) * 1e20, [0, -1000]),
        (lambda x: (-1 + ops.exp(x * 1e-20)) * 1e20, [0, -1000]),
    ],
)
def test_a_pattern_is_found_however_it_is_spelled(formula, expected, compiled):
    np.testing.assert_allclose(compiled(formula)(np.float32([0, -1000])), expected, rtol=1e-6)


def test_stabilising_applies_to_the_code_inside_it(compiled):
    def function(x):
        with netcli.stabilising(False):
            as_written = ops.log(ops.sigmoid(x))
        return as_written, jit(ops.log, stabilise=False)(ops.sigmoid(x)), ops.log(ops.sigmoid(x))

    assert compiled(function)(-1000.0) == (-np.inf, -np.inf, -1000)


def test_an_inner_function_keeps_its_dropout_off(compiled):
    @jit(training=False)
    def inner(x):
        return ops.sum(ops.dropout(x, 0.9))

    assert compiled(grad(inner))(np.ones(9)).tolist() == [1] * 9


def test_each_new_gradient_function_gets_new_random_numbers():
    assert len({float(grad(lambda x: x * ops.random_uniform([]))(1.0)) for _ in range(3)}) == 3


def test_a_named_tuple_keeps_its_type(compiled):
    point = namedtuple("point", "x y")
    assert compiled(grad(lambda p: p.x * p.y))(point(2.0, 3.0)).y == 2


def test_an_out_of_range_cast_to_integer_saturates(compiled):
    values = np.float32([300, -1e30, 1e30, np.nan, -2.5])
    small, large = compiled(lambda x: (ops.astype(x, "uint8"), ops.astype(x, "int64")))(values)
    assert small.tolist() == [255, 0, 255, 0, 0]
    assert large.tolist() == [300, -(2**63), 2**63 - 1, 0, -2]


def test_the_stabilise_setting_applies_to_the_gradient():
    slope = grad(lambda x: ops.log(ops.sigmoid(x)))
    with netcli.stabilising(False):
        assert np.isnan(slope(-1000.0))
    assert slope(-1000.0) == 1


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: grad(lambda x: x * x)(3), TypeError, "a float argument"),
        (lambda: grad(lambda x: (x, x))(3.0), TypeError, "has_aux"),
        (lambda: grad(ops.exp)(np.ones(2)), netcli.ShapeError, "needs a scalar"),
        (lambda: vjp(ops.exp, 1.0), TypeError, "under `jit`"),
        (lambda: jit(lambda x: np.dot(x, x))(np.eye(2)), TypeError, "not a NumPy array"),
        (lambda: jit(lambda x: x & 1)(np.arange(4)), netcli.ShapeError, "only bools"),
        (lambda: jit(lambda x: x[x])(np.arange(4)), netcli.ShapeError, "ops.take"),
        (lambda: jit(ops.exp)(State(0)), TypeError, "arrays and numbers"),
        (lambda: jit(lambda x: State(0).set(x))(1.5), netcli.ShapeError, "cannot be set"),
        (lambda: grad(lambda x: x, 1)(3.0), TypeError, "argnums"),
        (lambda: jit(lambda x: x)(np.ones(2, np.float16)), netcli.ShapeError, "float16"),
        (lambda: jit(lambda x: x, device="abacus")(1.0), ValueError, "the device is cpu, "),
        (lambda: jit(lambda x: x if x > 0 else -x)(1.0), TypeError, "where"),
        (lambda: jit(lambda x: State(0.0).set(x))(np.ones(2)), netcli.ShapeError, "cannot be set"),
        (lambda: State(0).get(), RuntimeError, "under `jit`"),
        (lambda: jit(ops.take)(np.ones(3), 3), netcli.IndexFault, "an index is out of range"),
    ],
)
def test_misuse(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_state_changes_in_the_order_written(compiled):
    a, b = State(1), State(10)

    def swap_and_count():
        old = a.get()
        a.set(b.get())
        b.set(old)
        b.set(b.get() + 1)
        return old, a.get()

    function = compiled(swap_and_count)
    assert [function(), function()] == [(1, 10), (10, 2)]
    assert (a.value, b.value) == (2, 11)


def test_a_state_changes_once_under_grad(compiled):
    calls = State(0)
    compiled(grad(grad(lambda x: calls.set(calls.get() + 1) or x**3)))(1.0)
    assert calls.value == 1


def test_random_numbers_differ_between_calls_and_follow_the_seed(compiled):
    first, again, other = (compiled(lambda: ops.random_uniform([4]), seed=s) for s in (1, 1, 2))
    draws = [tuple(function()) for function in (first, first, other)]
    assert len(set(draws)) == 3
    assert tuple(again()) == draws[0]


def test_dropout_does_nothing_outside_training(compiled):
    assert compiled(lambda x: ops.dropout(x, 0.9), training=False)(np.ones(9)).tolist() == [1] * 9


def test_check_gradients_checks_the_chosen_arguments():
    def half_right(a, b):
        return a * a + b * ops.stop_gradient(b)

    values = np.float32([1, 2]), np.float32([3, 4])
    assert 0 < netcli.check_gradients(half_right, *values, argnums=0, order=2) < 1e-7
    with pytest.raises(
        AssertionError,
        match=r"gradient of arguments\[1\] at \[.\], where the input is [34]: got .*, expected",
    ):
        netcli.check_gradients(half_right, *values)
    with pytest.raises(TypeError, match="no gradient to check"):
        netcli.check_gradients(lambda x: x > 0, values[0])
