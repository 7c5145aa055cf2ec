import os
import sys

import numpy as np
import pytest

from netcli import ops
from netcli.graph import Program
from netcli.system.machine import usable_cores
from tests.support import Inputs, posix_only

WIDE = np.concatenate(
    [np.linspace(-87, 88, 20001), np.geomspace(1e-30, 30, 10000) * [[-1], [1]]], None
)


@pytest.mark.parametrize("op", [ops.exp, ops.expm1, ops.log, ops.log1p, ops.tanh, ops.erf], ids=str)
def test_polynomials_are_within_four_units_in_the_last_place(op, cpu):
    inputs = Inputs()
    points = np.geomspace(2e-38, 3e38, len(WIDE)) if op is ops.log else WIDE
    (found,) = inputs.run(cpu, op(inputs.of(points)))
    with np.errstate(all="ignore"):
        expected = op.reference(inputs["input 0"].astype(np.float64))
    np.testing.assert_allclose(found, expected, rtol=4 * 2.0**-23)


@pytest.mark.parametrize("op", [ops.sin, ops.cos], ids=str)
def test_sinusoids_are_accurate_at_small_and_huge_angles(op, cpu):
    inputs = Inputs()
    angles = np.r_[WIDE, np.linspace(-2e4, 2e4, 20001), np.geomspace(1e4, 3e38, 999), np.inf]
    (found,) = inputs.run(cpu, op(inputs.of(angles)))
    with np.errstate(all="ignore"):
        expected = op.reference(inputs["input 0"].astype(np.float64))
    np.testing.assert_allclose(found, expected, rtol=4 * 2.0**-23, atol=1e-12)


@pytest.mark.parametrize(
    "op", [ops.exp, ops.expm1, ops.log, ops.log1p, ops.tanh, ops.sin, ops.cos, ops.tan], ids=str
)
def test_float64_is_within_four_units_in_the_last_place(op, cpu):
    inputs, ends = Inputs(np.float64), [0, np.inf, -np.inf, np.nan, 709.78, 709.79, -750]
    points = np.r_[WIDE, 8 * WIDE, np.geomspace(1e-300, 1e300, 9999), np.arange(999) * np.pi, ends]
    (found,) = inputs.run(cpu, op(inputs.of(points)))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, op.reference(points), rtol=4 * 2.0**-52)


def test_denormals_are_flushed_only_inside_the_runner(cpu):
    inputs = Inputs()
    assert inputs.run(cpu, inputs.of([1e-30, 1]) * 1e-10)[0][0] == 0
    assert np.float32(1e-30) * np.float32(1e-10) > 0
    assert sys.float_info.min / 4 > 0


@pytest.mark.parametrize(
    "array", [np.zeros(5, "float32"), np.zeros(4, "float64"), np.zeros(8, "float32")[::2]]
)
def test_an_array_of_the_wrong_shape_dtype_or_layout_is_rejected(array, cpu):
    x = Inputs().normal(4)
    (executable,) = cpu.compile([Program([x + 1])])
    with pytest.raises(ValueError, match="contiguous float32 array of shape"):
        executable.run({"input 0": array})


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({}, 16),
    ],
)
@posix_only
def test_a_container_quota_limits_the_threads(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_a_tail_of_one_lane_does_not_abort_llvm(cpu, checked, monkeypatch):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", "128")
    inputs = Inputs(np.float64)
    (found,) = inputs.run(cpu, inputs.normal(153) * inputs.normal())
    np.testing.assert_array_equal(found, inputs["input 0"] * inputs["input 1"])
