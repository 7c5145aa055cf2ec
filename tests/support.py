"""Helpers that tests of several packages share."""

import csv
import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from netcli.cli import main
from netcli.graph import Program, variable

ROOT = Path(__file__).parents[1]

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such thing")
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")


def slow(*values, unless=False, id=None):
    """A case for `parametrize` that CI has no time for."""
    return pytest.param(*values, marks=() if unless else pytest.mark.slow, id=id)


class Inputs(dict):
    """Makes variables, and keeps their arrays by name."""

    def __init__(self, dtype=np.float32, seed=0):
        self.dtype, self.random = dtype, np.random.default_rng(seed)

    def of(self, array, dtype=None):
        array = np.array(array, dtype or self.dtype)
        self[name := f"input {len(self)}"] = array
        return variable(name, array.shape, array.dtype)

    def normal(self, *shape):
        return self.of(self.random.standard_normal(shape))

    def run(self, backend, *outputs):
        return backend.compile([Program(outputs)])[0].run(self)


def assert_close(found, expected, tolerance=None):
    """Relative to the largest finite value expected, since sums carry their terms' rounding."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if found.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected)
        return
    tolerance = tolerance or (2e-5 if found.dtype == np.float32 else 1e-12)
    scale = np.max(np.abs(expected), where=np.isfinite(expected), initial=1)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * scale)


def assert_matches_at_its_edges(op, backend, reference):
    inputs = Inputs()
    points = np.array(list(itertools.product(op.edges, repeat=len(op.samples[0].draws))))
    output = op(*map(inputs.of, points.T))
    (found,), (expected,) = inputs.run(backend, output), inputs.run(reference, output)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-37)


def netcli(*arguments, status=0):
    """Run a command in this process."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def netcli_json(*arguments, status=0):
    return json.loads(netcli(*arguments, "--json", status=status).stdout)


def in_new_process(*arguments, status=0, **environment):
    """Run Python with these arguments, and return what it prints."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result.stdout


def config_file(text, name="config.yaml"):
    """Written to the working folder."""
    Path(name).write_text(text, "utf-8")
    return name


def saved_arrays(path):
    with np.load(path, allow_pickle=False) as checkpoint:
        return {name: checkpoint[name] for name in checkpoint if not re.match("meta$|split/", name)}


def epochs(run):
    with Path(run, "metrics.csv").open() as file:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
