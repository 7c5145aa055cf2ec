"""Compiled values and gradients against the reference, on random graphs.

`NETCLI_TEST_GRAPHS=500 pytest -n 2 tests/backends/test_random_graphs.py` runs a long campaign.
"""

import os

import numpy as np
import pytest

from netcli.backends import load_backend
from tests.backends.random_graphs import RandomGraph
from tests.backends.support import assert_same_for_any_threads
from tests.support import assert_close


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETCLI_TEST_GRAPHS", "12"))))
def test_a_random_graph(seed, reference, monkeypatch, checked):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", str(128 << seed % 3))
    graph = RandomGraph(seed)
    found = graph.inputs.run(load_backend("cpu"), *graph.outputs)
    for compiled, expected in zip(found, graph.inputs.run(reference, *graph.outputs), strict=True):
        assert np.isfinite(expected).all()
        assert_close(compiled, expected, 2e-4 if expected.dtype == np.float32 else 1e-11)
    assert_same_for_any_threads(graph.inputs, graph.outputs, found)
