"""A stored plan is used for the same program, and for no other."""

import numpy as np
import pytest

from netcli import ops, scan
from netcli.backends import load_backend
from netcli.compiler import planner
from netcli.compiler.fingerprint import fingerprint
from netcli.graph import Program, constant, gradients, variable
from netcli.ops.declare import families
from tests.support import Inputs, assert_close

X, Y = (variable(name, (4, 6), np.float32) for name in "xy")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def planned(monkeypatch):
    calls, make_plan = [], planner.make_plan
    monkeypatch.setattr(planner, "make_plan", lambda *given: calls.append(1) or make_plan(*given))
    return calls


def run(threads=2):
    inputs = Inputs()
    xs, weight = inputs.normal(5, 3, 4), inputs.normal(4, 4)
    last, _ = scan(lambda state, x: (ops.tanh(state @ weight + x), None), xs[0], xs)
    loss = ops.sum(ops.softmax(last) * constant(np.arange(4), np.float32))
    return inputs.run(load_backend("cpu", threads), loss, *gradients([loss], [xs, weight]))


def test_a_second_backend_plans_nothing_and_gives_the_same_bits(planned):
    np.testing.assert_equal(run(), run())
    assert len(planned) == 1


@pytest.mark.parametrize("setting", [("NETCLI_CHECKED", "1"), ("NETCLI_VECTOR_BITS", "128")])
def test_another_setting_is_planned_afresh(setting, planned, monkeypatch):
    monkeypatch.setenv("NETCLI_CHECKED", "0")
    monkeypatch.setenv("NETCLI_VECTOR_BITS", "256")
    first = run()
    monkeypatch.setenv(*setting)
    for pair in zip(run(), first, strict=True):
        assert_close(*pair)
    assert len(planned) == 2


def test_a_damaged_plan_is_made_again(planned, root):
    first = run()
    (path,) = root.glob("*/plan_*")
    path.write_bytes(path.read_bytes()[:-9])
    np.testing.assert_equal(run(), first)
    assert len(planned) == 2


def test_programs_that_differ_in_anything_have_other_fingerprints():
    def looped(step, reverse=False):
        return scan(lambda state, x: (step(state, x), None), X[0], Y, reverse=reverse)[0]

    large = np.zeros((2000, 4, 6), np.float32)
    results = [X - Y, Y - X, X - X, X - 1, X - 2, X * 0.0, X * -0.0, X[1:], X[:-1], X[::-1]]
    results += [ops.sum(X[:, :4], 0), ops.sum(X[:, :4], 1), ops.astype(X, np.float64) - 1]
    results += [X + constant(large), X + constant(large + (np.arange(2000) == 999)[:, None, None])]
    results += [looped(ops.subtract), looped(ops.subtract, True), looped(lambda a, b: b - a)]
    programs = [Program([result]) for result in results]
    programs += [Program(updates={X: X - Y}), Program(updates={Y: X - Y})]
    programs += [Program([X - Y], invariant={Y}), Program([X - Y, X]), Program([X, X - Y])]
    assert len(set(map(fingerprint, programs))) == len(programs)


def test_a_plugins_op_is_never_stored(monkeypatch):
    assert fingerprint(Program([ops.exp(X)]))
    monkeypatch.setitem(families, ops.exp, "my_plugin")
    assert fingerprint(Program([ops.exp(X)])) is None
