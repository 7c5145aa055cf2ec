"""Everything that a generated kernel may name. All of our ties to Numba's internals are here."""

from math import inf, nan

from numba import boolean, float32, float64, int32, int64, uint8

from netcli.backends.cpu.intrinsics.arithmetic import (
    absolute,
    convert,
    floor_divide,
    high_half,
    low_half,
    maximum,
    minimum,
    remainder,
    split_mix,
    sqrt,
    where,
    widen,
)
from netcli.backends.cpu.intrinsics.entries import kernel
from netcli.backends.cpu.intrinsics.indices import (
    checked,
    clamp,
    inside,
    lane_positions,
    least,
    modulo,
    quotient,
    real_lanes,
)
from netcli.backends.cpu.intrinsics.memory import gather, load, on_stack, pointer, store, workspace
from netcli.backends.cpu.intrinsics.tile import register_tile
from netcli.backends.cpu.intrinsics.transcendental import erf, exp, expm1, log, log1p, pow, tanh
