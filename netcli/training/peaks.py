"""This machine's peak arithmetic rate and memory bandwidth, measured with a backend's kernels."""

import time
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.backends import Backend, variables_of
from netcli.graph import Program, variable

TRIALS = 15  # the fastest counts, since other processes may slow the rest


class Peaks(NamedTuple):
    operations: float  # floating-point operations per second
    bytes: float  # read and written per second, in an array too large for any cache


def measure_peaks(backend: Backend) -> Peaks:
    """For bandwidth, time a pass over 256 MB."""
    return Peaks(measure_operations(backend), measure_memory(backend, 2**26))


def measure_memory(backend: Backend, elements: int) -> float:
    """Time a pass that reads and writes so many float32 numbers."""
    large = variable("large", (elements,), np.float32)
    return 2 * large.nbytes / _best_seconds(backend, Program(updates={large: large + 1}), steps=1)


def measure_operations(backend: Backend) -> float:
    """Time a matrix product with cached operands."""
    row, matrix = variable("row", (96,), np.float32), variable("matrix", (96, 64), np.float32)
    products = variable("products", (4608, 64), np.float32)
    program = Program(updates={products: ops.broadcast_to(row, (4608, 96)) @ matrix})
    return 2 * products.size * row.size / _best_seconds(backend, program, steps=20)


def _best_seconds(backend: Backend, program: Program, steps: int) -> float:
    (executable,) = backend.compile([program])
    ones = {x.attributes["name"]: np.ones(x.shape, x.dtype) for x in variables_of(program)}
    arrays, seconds = backend.resident(ones), []
    for _ in range(TRIALS):
        start = time.perf_counter()
        executable.run(arrays, steps)
        seconds.append(time.perf_counter() - start)
    return min(seconds) / steps
