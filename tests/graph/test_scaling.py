"""Large graphs take linear work, counted in function calls, and no recursion."""

import cProfile
import gc
import pstats

import pytest

from netcli import grad, ops, scan
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.graph import Program, gradients, variable


def chain(length):
    x = y = variable("x", (8,), "float32")
    for _ in range(length // 2):
        y = ops.tanh(y) * 1.5
    return Program(gradients([y], [x])).stabilised()


def residual(blocks):
    y = variable("x", (8, 16), "float32")
    weights = [variable(f"w{number}", (16, 16), "float32") for number in range(blocks)]
    for weight in weights:
        y = y + ops.gelu(ops.layer_norm(y) @ weight)
    return Program(gradients([y], weights)).stabilised()


def descent(steps):
    """Build a graph in which each gradient and each loop depends on all the earlier nodes."""
    x = variable("x", (), "float32")
    for _ in range(steps):
        x = scan(lambda carry, _: (ops.tanh(carry), None), x - grad(ops.sin)(x), length=2)[0]
    return x


def calls(function):
    gc.collect()  # or other tests' garbage would add its callbacks
    with cProfile.Profile() as profile:
        function()
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(("build", "size"), [(chain, 4000), (residual, 200), (descent, 300)])
def test_building_and_differentiating(build, size):
    assert calls(lambda: build(size)) < 11 * calls(lambda: build(size // 10))


@pytest.mark.parametrize(("build", "size"), [(chain, 2000), (residual, 50)])
def test_planning(build, size):
    large, small = (calls(lambda n=n: make_plan(build(n), cpu_target())) for n in (size, size // 5))
    assert large < 6 * small
