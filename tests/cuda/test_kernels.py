"""The generated kernels and the calls of cuBLAS, against the reference backend."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from netcli import ops, scan
from netcli.backends import load_backend
from netcli.backends.cuda.gpu import GRID
from netcli.backends.cuda.lowering import lowering
from netcli.backends.cuda.simulator import Simulator
from netcli.gradcheck import Settings, cases_of, check_cases
from netcli.graph import Program, registry
from netcli.ops.gather_scatter import IndexFault, put_rows
from tests.backends.random_graphs import RandomGraph
from tests.support import Inputs, assert_close, assert_matches_at_its_edges

IS_THOROUGH = bool(os.environ.get("NETCLI_TEST_GPU") or os.environ.get("NETCLI_TEST_CUDA"))
PRODUCTS = ["matmul", "einsum", "attention", "conv1d", "conv2d", "conv_transpose2d"]


def assert_pass(cases, backend):
    for result in check_cases(cases, backend, Settings()):
        assert not result.failures, "\n".join(map(str, result.failures))


def assert_matches(inputs, *outputs, tolerance=None):
    """The second step is a replay, in which independent kernels may run in any order."""
    found = load_backend("cuda").compile([Program(outputs)])[0].run(inputs, steps=2)
    expected = inputs.run(load_backend("reference"), *outputs)
    for pair in zip(found, expected, strict=True):
        assert_close(*pair, tolerance)


@pytest.mark.parametrize("op", registry.values(), ids=str)
def test_an_op_and_its_gradient(op, cuda):
    assert_pass(cases_of(op)[: None if IS_THOROUGH else 1], cuda)


@pytest.mark.parametrize("op", [op for op in registry.values() if op.edges], ids=str)
def test_an_op_on_edge_cases(op, cuda, reference):
    assert_matches_at_its_edges(op, cuda, reference)


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_through_cublas(name, cuda, all_products_are_large):
    assert_pass(cases_of(registry[name])[: None if IS_THOROUGH or name == "matmul" else 1], cuda)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:4, 1:5],
        lambda x: x.T[2:5, :4],
        lambda x: x[::2, ::2][:3, :4],
        lambda x: x[::-1][:3, :4],
        lambda x: ops.broadcast_to(x[0, :4], (3, 4)),
        lambda x: ops.permute_dims(ops.reshape(x, (2, 3, 2, 4)), (0, 2, 1, 3)),
        lambda x: ops.permute_dims(ops.reshape(x, (3, 4, 4)), (1, 0, 2)),
    ],
)
def test_cublas_reads_a_view_in_place_or_gets_a_copy(view, all_products_are_large):
    inputs = Inputs()
    left = view(inputs.normal(6, 8))
    assert_matches(
        inputs, left @ inputs.normal(*left.shape[:-2], 4, 5), left @ ops.matrix_transpose(left)
    )


@pytest.mark.parametrize("rule", lowering.examples, ids=lambda rule: rule.__name__)
def test_a_rule_applies_to_its_example_and_keeps_its_value(rule, cuda, reference):
    inputs = Inputs(np.float64)
    before = lowering.examples[rule](inputs.normal(4, 6))
    assert_close(inputs.run(cuda, rule(before))[0], inputs.run(reference, before)[0])


@pytest.mark.parametrize("seed", range(200 if IS_THOROUGH else 6))
def test_a_random_graph(seed):
    graph = RandomGraph(seed)
    assert_matches(graph.inputs, *graph.outputs, tolerance=2e-4)


def test_a_scaled_softmax_of_masked_scores_is_finite():
    inputs = Inputs()
    masked = inputs.of(-1e30 * inputs.random.uniform(1, 2, (16, 1)).repeat(8, 1))
    assert_matches(inputs, ops.softmax(masked * 0.3))


@pytest.mark.parametrize("max_nodes", [3, 1000])
def test_a_long_loop_replays_from_any_thread(max_nodes, cuda, reference, monkeypatch):
    monkeypatch.setattr("netcli.backends.cuda.executable.MAX_GRAPH_NODES", max_nodes)
    inputs = Inputs()
    last, _ = scan(lambda x, row: (ops.tanh(x + row), x), inputs.normal(3), inputs.normal(9, 3))
    (executable,) = cuda.compile([Program([last])])
    for _ in range(3):
        inputs["input 1"] += 0.1
        with ThreadPoolExecutor() as new_thread:
            (found,) = new_thread.submit(executable.run, inputs).result()
        assert_close(found, inputs.run(reference, last)[0])


def test_wider_blocks(monkeypatch):
    monkeypatch.setattr(Simulator, "grid", GRID if IS_THOROUGH else GRID._replace(threads=16))
    inputs = Inputs()
    rows, columns = inputs.normal(9, 130), inputs.normal(70, 5)
    assert_matches(inputs, ops.softmax(rows), ops.max(columns, 0), ops.sum(rows))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_arithmetic_on_edge_cases(dtype):
    inputs, limits = Inputs(dtype), np.iinfo(dtype)
    pairs = itertools.product([limits.min, -7, -1, 0, 1, 3, limits.max], repeat=2)
    a, b = map(inputs.of, zip(*pairs, strict=True))
    floats = inputs.of([np.nan, np.inf, -np.inf, 3e9, -3e9, 1e19, -2.7], np.float32)
    power = ops.pow(ops.clip(a, -7, 7), ops.clip(b, 0, 5))
    assert_matches(inputs, a // b, a % b, a * b, abs(a), power, ops.astype(floats, dtype))


def test_rows_are_put_in_place(cuda):
    inputs = Inputs()
    table, rows = inputs.normal(6, 3), inputs.normal(3, 3)
    expected = inputs["input 0"].copy()
    expected[[4, 1]] = inputs["input 1"][[2, 1]]
    program = Program(updates={table: put_rows(table, inputs.of([4, 1, 4], np.int32), rows)})
    cuda.compile([program])[0].run(inputs)
    np.testing.assert_array_equal(inputs["input 0"], expected)


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_an_out_of_range_index_raises_and_the_next_run_succeeds(index, cuda):
    inputs = Inputs()
    x, indices = inputs.normal(5, 2), inputs.of([0, index], np.int64)
    (executable,) = cuda.compile([Program([ops.take(x, indices, axis=0)])])
    with pytest.raises(IndexFault):
        executable.run(inputs)
    inputs["input 1"][1] = 4
    np.testing.assert_array_equal(executable.run(inputs)[0], inputs["input 0"][[0, 4]])
