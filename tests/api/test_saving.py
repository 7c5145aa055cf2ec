import json
from pathlib import Path

import numpy as np
import pytest

import netcli
from netcli import State, grad, jit, load_graph, ops, save_graph, scan
from netcli.errors import InputError
from netcli.gradcheck import cases_of
from netcli.graph import gradients, registry
from tests.support import assert_close

HERE = Path(__file__).parent


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.npz"


def run(function, *arguments):
    return jit(function, device="reference")(*arguments)


@pytest.mark.parametrize("op", registry.values(), ids=str)
def test_every_op_and_its_gradient_survive(op, path):
    for case in cases_of(op):
        arrays = list(case.build(np.float64)[1].values())[:-1]  # without the random key

        def function(*nodes, sample=case.sample):
            remaining = iter(nodes)
            call = sample.map(lambda draw: next(remaining))
            result = op(*call.arguments, **call.keywords)
            results = list(result) if isinstance(result, tuple) else [result]
            return results + gradients(results, [x for x in nodes if x.is_float])

        save_graph(path, function, *arrays)
        found, expected = run(load_graph(path), *arrays), run(function, *arrays)
        for a, b in zip(found, expected, strict=True):
            if op.build.__module__ == "netcli.ops.random":  # a loaded graph draws from its own key
                assert (a.shape, a.dtype) == (b.shape, b.dtype)
            else:
                assert_close(a, b)


def test_a_loaded_graph_keeps_its_own_derivatives(path):
    def function(x):
        return ops.sum(ops.max_pool1d(x, 2)) + ops.sum(ops.log(ops.sigmoid(x)))

    x = np.full((1, 2, 1), -1000.0)
    save_graph(path, function, x)
    assert grad(load_graph(path))(x).ravel().tolist() == [2, 1]


def test_loops_constants_and_states(path):
    calls, table = State(0), np.array([1.0, np.nan, 3])

    def function(given):
        calls.set(calls.get() + 1)
        return {
            "total": scan(lambda c, x: (c + x, None), given["start"], table[::2])[0],
            "n": calls.get(),
        }

    jit(function)({"start": np.float64(0)})
    save_graph(path, function, {"start": np.float64(0)})
    loaded = load_graph(path)
    assert [loaded({"start": np.float64(10)}) for _ in range(2)] == [
        {"total": 14, "n": n} for n in (2, 3)
    ]
    assert calls.value == 1


def test_an_unstabilised_formula_stays_unstabilised_after_loading(path):
    save_graph(path, jit(lambda x: ops.log(ops.sigmoid(x)), stabilise=False), 0.0)
    assert run(load_graph(path), -1000.0) == -np.inf


def test_a_loaded_gradient_is_constant_under_an_outer_gradient(path):
    save_graph(path, grad(lambda x: x**3), 0.0)
    assert run(lambda x: grad(lambda y: y * load_graph(path)(x))(x), 2.0) == 12


def test_other_shapes_are_refused(path):
    save_graph(path, ops.exp, np.ones(3))
    with pytest.raises(netcli.ShapeError, match=r"takes \(float64\[3\],\), but got \(float64\[4\]"):
        load_graph(path)(np.ones(4))


def test_format_1_opens_and_computes_as_it_did():
    """Written by the release of that format, with the internal ops that gradients are made of."""
    with np.load(HERE / "format_1_values.npz") as values:
        found = run(load_graph(HERE / "format_1.npz"), values["argument"])
        assert len(found) == len(values) - 1
        for number, result in enumerate(found):
            assert_close(result, values[f"result {number}"], 1e-9)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 1', '"format_version": 2', "format 2"),
        ('"op": "matmul"', '"op": "__import__"', "needs the op `__import__`"),
        ('{"tuple": [3, 2]}', '{"tuple": [3, 9]}', "matmul cannot multiply"),
        ('{"tuple": [3, 2]}', '{"tuple": [3, "2"]}', "damaged"),
        ('"float64"', '"object"', "damaged"),
    ],
)
def test_a_changed_file_is_refused(old, new, words, path):
    save_graph(path, ops.matmul, np.ones((3, 2)), np.ones((2, 4)))
    with np.load(path) as file:
        text = json.dumps(json.loads(str(file["graph"])))
    np.savez(path, graph=text.replace(old, new))
    with pytest.raises(InputError, match=words):
        load_graph(path)
