"""`scan` against JAX's, in value and in its first two derivatives."""

from types import SimpleNamespace

import numpy as np
import pytest

import netcli
from netcli import ops
from tests.support import assert_close

jax = pytest.importorskip("jax")

OURS = SimpleNamespace(scan=netcli.scan, grad=netcli.grad, ops=ops)
THEIRS = SimpleNamespace(scan=jax.lax.scan, grad=jax.grad, ops=jax.numpy)


def recurrent(library, weight, first, xs, reverse=False):
    def step(state, x):
        state = library.ops.tanh(state @ weight + x)
        return state, state * x

    last, outputs = library.scan(step, first, xs, reverse=reverse)
    return last * outputs * xs  # the order of the outputs matters


def backwards(library, weight, first, xs):
    return recurrent(library, weight, first, xs, reverse=True)


def structured(library, weight, first, xs):
    """Carries that change places, a counter, and an output that is never used."""

    def step(carry, x):
        a, b, count = carry
        return (b, library.ops.sin(a * x["gate"]) + weight[0], count + 1), (a * count, x["other"])

    carry = first, first * 2, 0
    (a, b, _), (ys, _) = library.scan(step, carry, {"gate": xs, "other": xs[::-1]})
    return a * b + ys


def without_inputs(library, weight, first, xs):
    step = lambda state, _: (library.ops.sin(weight @ state), None)  # noqa: E731
    return library.scan(step, first, None, length=4)[0] * xs


def nested(library, weight, first, xs):
    def inner(total, element):
        return library.ops.sin(total) * element + weight[0, 1], total

    def outer(state, x):
        total, history = library.scan(inner, state[0], x)
        return library.ops.tanh(state * total + history), total

    last, totals = library.scan(outer, first, xs)
    return last * totals[:, None]


def to_second_order(library, model):
    def loss(*arguments):
        return library.ops.sum(library.ops.sin(model(library, *arguments)))

    grads = library.grad(loss, (0, 1, 2))

    def penalty(*arguments):
        return sum(library.ops.sum(library.ops.sin(gradient)) for gradient in grads(*arguments))

    curvatures = library.grad(penalty, (0, 1, 2))
    return lambda *given: [model(library, *given), *grads(*given), *curvatures(*given)]


@pytest.mark.parametrize(
    ("model", "device"),
    [(model, "reference") for model in (recurrent, backwards, structured, without_inputs, nested)]
    + [(backwards, "cpu")],
)
def test_scan_agrees(model, device):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape) for shape in [(3, 3), (3,), (5, 3)]]
    found = netcli.jit(to_second_order(OURS, model), device=device)(*arrays)
    with jax.enable_x64(True):
        expected = jax.jit(to_second_order(THEIRS, model))(*arrays)
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, np.asarray(theirs), tolerance=1e-10)
