import numpy as np
import pytest

import netcli
from netcli import State, grad, jit, ops, scan
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.graph import Program, gradients, variable

devices = pytest.mark.parametrize("device", ["reference", "cpu"])


def recurrent(weight, bias, xs, reverse=False):
    doubled = 2 * bias  # shared by every iteration, beside the `bias` that it comes from

    def step(carry, x):
        count, hidden = carry
        hidden = ops.tanh(hidden @ weight + x * doubled + bias)
        return (count + 1, hidden), hidden * count

    return scan(step, (0, ops.zeros(xs.shape[1:])), xs, reverse=reverse)


def arguments(length=5):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape) / 2 for shape in [(3, 3), (3,), (length, 2, 3)]]


@devices
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_matches_a_python_loop(reverse, device):
    weight, bias, xs = arguments()
    hidden, expected = np.zeros((2, 3)), np.empty_like(xs)
    for count, i in enumerate(range(5)[:: -1 if reverse else 1]):
        hidden = np.tanh(hidden @ weight + xs[i] * 2 * bias + bias)
        expected[i] = hidden * count
    (count, last), ys = jit(lambda *given: recurrent(*given, reverse), device=device)(
        weight, bias, xs
    )
    assert count == 5
    np.testing.assert_allclose(last, hidden)
    np.testing.assert_allclose(ys, expected)


@pytest.mark.parametrize(("device", "order"), [("reference", 1), ("reference", 3), ("cpu", 2)])
def test_scan_gradients(device, order):
    assert netcli.check_gradients(recurrent, *arguments(3), order=order, device=device) < 1e-6


@devices
def test_a_loop_in_a_loop(device):
    def horner(x, table):
        def row(total, coefficients):
            value = scan(lambda inner, c: (inner * x + c, None), total, coefficients)[0]
            return value, value

        return scan(row, 0.0, table)[1]

    table = np.arange(6.0).reshape(2, 3)
    assert jit(horner, device=device)(2.0, table).tolist() == [4, np.polyval(range(6), 2)]
    assert netcli.check_gradients(horner, 0.7, table, device=device) < 1e-6


@devices
def test_carries_that_swap_and_outputs_that_do_not_change(device):
    def fibonacci(x):
        return scan(
            lambda pair, _: ((pair[1], pair[0] + pair[1]), (pair[0], x, 7)), (0, 1), length=6
        )

    last, (numbers, xs, sevens) = jit(fibonacci, device=device)(0.5)
    assert (last, numbers.tolist()) == ((8, 13), [0, 1, 1, 2, 3, 5])
    assert (xs.tolist(), sevens.tolist()) == ([0.5] * 6, [7] * 6)


@devices
def test_no_iterations_and_empty_carries(device):
    (count, _), ys = jit(recurrent, device=device)(*arguments(0))
    assert (count, ys.shape) == (0, (0, 2, 3))
    empty = jit(lambda x, xs: scan(lambda c, y: (c + y, ops.sum(c) + y), x, xs), device=device)
    assert empty(np.ones(0), np.ones(2))[1].tolist() == [1, 1]


@devices
def test_each_iteration_gets_new_random_numbers_that_its_gradient_reuses(device):
    def noisy(x):
        draws = scan(lambda carry, _: (carry, x * ops.random_uniform([])), 0.0, length=4)[1]
        return ops.sum(draws), draws

    slope, draws = jit(grad(noisy, has_aux=True), device=device)(1.0)
    assert len(set(draws)) == 4
    assert slope == pytest.approx(draws.sum())


@devices
def test_a_loop_updates_the_state_that_it_starts_from(device):
    total = State(np.ones(3))
    add = jit(
        lambda xs: total.set(scan(lambda c, x: (c + x * total.get(), None), total.get(), xs)[0]),
        device=device,
    )
    for _ in range(2):
        add(np.ones((2, 3)))
    assert total.value.tolist() == [9] * 3


@devices
def test_a_carry_widens_to_what_the_step_gives(device):
    total = jit(lambda xs: scan(lambda c, x: (c + x, None), 0, xs)[0], device=device)
    assert (total(np.float32([0.5, 2])), total(np.int32([1, 2]))) == (2.5, 3)


@devices
def test_a_stable_form_upstream_does_not_cut_the_gradient(device):
    def loop(weight):
        return scan(lambda total, x: (total + weight * x, None), 0.0, np.float32([1, 2]))[0]

    assert jit(lambda x: grad(loop)(ops.log(1 + x)), device=device)(0.5) == 3


def plan_for(length, outputs):
    xs = [variable(str(i), x.shape, "float32") for i, x in enumerate(arguments(length))]
    return make_plan(Program(outputs(recurrent(*xs), xs)), cpu_target())


def test_a_loops_kernels_do_not_depend_on_the_length():
    def sources(length):
        plan = plan_for(length, lambda result, xs: gradients([result[0][1]], xs))
        loops = [kernel for kernel in plan.kernels if kernel.is_standalone]
        return [[kernel.code.source for kernel in loop.body.kernels] for loop in loops]

    assert len(sources(10)) == 2  # forward, once, and backward
    assert sources(10) == sources(5000)


def test_unused_outputs_are_not_stacked():
    assert plan_for(5000, lambda result, xs: [result[0][1]]).arena.size < 1000


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (
            lambda x: scan(lambda c, y: (c + y, None), 0.0, x[None]),
            netcli.ShapeError,
            r"\(\) into \(3,\)",
        ),
        (lambda x: scan(lambda c, y: (c, None), 0.0, (x, x[1:])), netcli.ShapeError, "one length"),
        (lambda x: scan(lambda c, y: (c, None), 0.0), netcli.ShapeError, "one length"),
        (lambda x: scan(lambda c, y: c + y, 0.0, x), TypeError, "a pair"),
        (
            lambda x: scan(lambda c, y: (c, State(0).set(1)), 0.0, x),
            RuntimeError,
            "inside `scan`",
        ),
    ],
)
def test_misuse(function, error, words):
    with pytest.raises(error, match=words):
        grad(function)(np.ones(3))
