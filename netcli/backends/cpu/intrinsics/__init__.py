"""The names that generated kernels import. All use of Numba's internals is in this package."""

from math import inf, nan

from numba import boolean, float32, float64, int32, int64, uint8, uint32

from netcli.backends.cpu.intrinsics.arithmetic import (
    absolute,
    ceil,
    convert,
    floor,
    floor_divide,
    high_half,
    low_half,
    maximum,
    minimum,
    remainder,
    rint,
    split_mix,
    sqrt,
    top_bits,
    trunc,
    where,
    widen,
)
from netcli.backends.cpu.intrinsics.attention import Rows, attend, attend_gradients
from netcli.backends.cpu.intrinsics.bfloat16 import pair_bfloat16
from netcli.backends.cpu.intrinsics.bounds import bounded
from netcli.backends.cpu.intrinsics.decorators import kernel, routine
from netcli.backends.cpu.intrinsics.indices import (
    checked,
    clamp,
    index_max,
    index_min,
    inside,
    lane_mask,
    lane_positions,
    modulo,
    quotient,
)
from netcli.backends.cpu.intrinsics.memory import (
    gather,
    load,
    load_between,
    load_near,
    on_stack,
    pointer,
    prefetch,
    store,
    transpose,
    workspace,
)
from netcli.backends.cpu.intrinsics.tile import register_tile, tile_height
from netcli.backends.cpu.intrinsics.transcendental import (
    acos,
    asin,
    atan,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    log,
    log1p,
    log2,
    log10,
    pow,
    sin,
    sinh,
    tan,
    tanh,
)
from netcli.backends.cpu.intrinsics.winograd import winograd_transform
from netcli.backends.cpu.lowering.attention import Blocks
