"""Runs a program in the worst order that its threads could, to expose races."""

import ctypes

import numpy as np
import pytest

from netcli.backends.cpu.backend import CpuBackend
from netcli.backends.cpu.intrinsics.threads import BLOCKS_AT
from netcli.backends.cpu.launcher import shard_runner_address
from netcli.graph import Program

RunShards = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)


def run_shards_in_reverse(program, arrays, threads):
    """Split each fusion group as finely as possible, and run the shards last to first.

    Memory starts as NaN, so reading what another shard has yet to write shows in the result.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("netcli.compiler.cost_model.THREAD_COST", 1)
        patch.setattr("netcli.compiler.block_loops.CACHE_BYTES", 1)
        (executable,) = CpuBackend(threads).compile([program])
    executable._bind(arrays)
    executable._arena[:] = 255
    run_shards, scratch = RunShards(shard_runner_address()), executable._scratches[0]
    for words, shards in [*executable._setup, *executable._barrier_groups]:
        for shard in reversed(range(shards)):
            scratch[BLOCKS_AT:] = 255
            run_shards(words, shard, shard + 1, scratch.ctypes.data)
    executable._raise_any_fault()
    return [executable._output(output) for output in executable._plan.outputs]


def assert_same_for_any_threads(inputs, outputs, found):
    for threads in (1, 3, 16):
        others = run_shards_in_reverse(Program(outputs), inputs, threads)
        for other, expected in zip(others, found, strict=True):
            np.testing.assert_array_equal(other, expected)
