"""Runs a program in the worst order that its threads could, to expose races."""

import ctypes

import numpy as np
import pytest

from netcli.backends.cpu import cache
from netcli.backends.cpu.executable import CompiledProgram
from netcli.backends.cpu.intrinsics.threads import BLOCKS_AT
from netcli.backends.cpu.launcher import SHARD_RUNNER
from netcli.backends.cpu.table import TableWriter
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.graph import Program

RunShards = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)


def run_shards_in_reverse(program, arrays, threads):
    """Split each fusion group as finely as possible, and run the shards last to first.

    Memory starts as NaN, so reading what another shard has yet to write shows in the result.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("netcli.compiler.cost_model.THREAD_COST", 1)
        patch.setattr("netcli.compiler.block_loops.CACHE_BYTES", 1)
        table = TableWriter(make_plan(program, cpu_target(threads)), threads).write()
    executable = CompiledProgram(table)
    executable._bind(arrays, table.variables)
    executable._arena[:] = 255
    run_shards, scratch = RunShards(cache.load(SHARD_RUNNER).address), executable._scratches[0]
    for first, shards in [*table.setup, *table.barrier_groups]:
        for shard in reversed(range(shards)):
            scratch[BLOCKS_AT:] = 255
            run_shards(executable._words[first:].ctypes.data, shard, shard + 1, scratch.ctypes.data)
    if executable._faults.any():
        raise executable._fault()
    return executable._outputs


def assert_same_for_any_threads(inputs, outputs, found):
    for threads in (1, 3, 16):
        others = run_shards_in_reverse(Program(outputs), inputs, threads)
        for other, expected in zip(others, found, strict=True):
            np.testing.assert_array_equal(other, expected)
