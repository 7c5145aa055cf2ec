"""Loads and stores. Lanes past `count` never touch memory, so any length works."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import builtin, integer, integers
from netcli.backends.cpu.intrinsics.indices import (
    Index,
    index_max,
    index_min,
    lane_mask,
    lane_positions,
)
from netcli.backends.cpu.intrinsics.pointers import Pointer, storage_type
from netcli.backends.cpu.intrinsics.threads import WORKSPACE_AT
from netcli.backends.cpu.intrinsics.vector import (
    INT32,
    Lanes,
    call,
    element_type,
    mangled,
    vector_type,
)


@builtin
def pointer(builder: Any, address: Lanes, dtype: Any) -> Pointer:
    kind = element_type(storage_type(dtype)).as_pointer()
    return Pointer(builder.inttoptr(integer(address), kind), dtype)


def workspace(scratch: Lanes, dtype: Any) -> Pointer:
    memory: Pointer = pointer(scratch + pointer(scratch + WORKSPACE_AT, types.int64)[0], dtype)
    return memory


@builtin
def on_stack(builder: Any, length: int, dtype: Any) -> Pointer:
    memory = cgutils.alloca_once(builder, element_type(dtype), size=length)
    memory.align = 64
    return Pointer(memory, dtype)


def _full_or_masked(builder: Any, width: int, count: Index, access: Callable[[bool], None]) -> None:
    """Emit `access(True)` for a full vector, and `access(False)` for a partial one."""
    if isinstance(count, int):
        access(count >= width)
        return
    with builder.if_else((count >= width).value) as (whole, part):
        with whole:
            access(True)
        with part:
            access(False)


def gather(base: Pointer, offsets: Index) -> Lanes:
    offsets = integers(offsets)
    elements = [base[offsets.shuffle([lane])] for lane in range(offsets.width)]
    return elements[0].with_lanes([x.value for x in elements]).astype(base.dtype)


@builtin
def load(
    builder: Any, base: Pointer, offset: Index, stride: int, width: int, count: Index
) -> Lanes:
    if width == 1:
        return gather(base, offset)
    first = base + offset
    if stride != 1:
        return gather(first, lane_positions(0, width, count) * stride)
    loaded = []

    def access(is_full: bool) -> None:
        address = first.checked_address(width if is_full else count)
        mask = None if is_full else lane_mask(width, count)
        loaded.append((_load_vector(builder, address, base.dtype, width, mask), builder.block))

    _full_or_masked(builder, width, count, access)
    result = builder.phi(loaded[0][0].type) if len(loaded) > 1 else loaded.pop()[0]
    for value, block in loaded:
        result.add_incoming(value, block)
    return Lanes(builder, result, storage_type(base.dtype)).astype(base.dtype)


def _load_vector(builder: Any, address: Any, dtype: Any, width: int, mask: Lanes | None) -> Any:
    kind = vector_type(element_type(storage_type(dtype)), width)
    address = builder.bitcast(address, kind.as_pointer())
    if mask is None:
        return builder.load(address, align=1)
    name = f"llvm.masked.load.{mangled(kind)}.p0"
    return call(builder, name, kind, address, INT32(1), mask.value, kind(None))


@builtin
def load_between(
    builder: Any, base: Pointer, offset: Index, low: Lanes, high: Lanes, width: int
) -> Lanes:
    """Fill the lanes from `low` to below `high` with the elements from `offset`. Others are 0."""
    low = index_min(low, width)
    first = (base + offset).checked_address(index_max(index_min(high, width) - low, 0))
    address, mask = builder.gep(first, [integer(-low)]), ~lane_mask(width, low)
    value = _load_vector(builder, address, base.dtype, width, mask & lane_mask(width, high))
    return Lanes(builder, value, storage_type(base.dtype)).astype(base.dtype)


def load_near(base: Pointer, offset: Index, distances: Sequence[int]) -> Lanes:
    """Gather elements at constant `distances` from `offset`, by one load and a shuffle."""
    least, span = min(distances), max(distances) - min(distances) + 1
    whole: Lanes = load(base, offset + least, 1, max(2, 1 << (span - 1).bit_length()), span)
    return whole.shuffle([distance - least for distance in distances])


def store(base: Pointer, offset: Index, x: Lanes, width: int, count: Index, tail: int = 0) -> None:
    """Store `count` lanes. Below `width` it must equal `tail`, as masked stores can be slow."""
    x, first = x.astype(storage_type(base.dtype)).broadcast(width), base + offset

    def access(is_full: bool) -> None:
        part = x if is_full or not tail else x.shuffle(range(tail))
        address = x.builder.bitcast(first.checked_address(part.width), part.value.type.as_pointer())
        x.builder.store(part.value, address, align=1)

    _full_or_masked(x.builder, width, count if tail else width, access)


@builtin
def prefetch(
    builder: Any, base: Pointer, offset: Index, stride: int, rows: int, width: int, writes: int
) -> None:
    """Prefetch `rows` rows of `width` elements, to read or to write. Any address is safe."""
    corner, line = base + offset, 512 // storage_type(base.dtype).bitwidth
    for row, column in itertools.product(range(rows), range(0, width, line)):
        address = builder.bitcast((corner + (row * stride + column)).value, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(writes), INT32(3), INT32(1))


def transpose(
    target: Pointer,
    to: Index,
    target_stride: int,
    source: Pointer,
    start: Index,
    source_stride: int,
    width: int,
    rows: Index,
    count: Index,
) -> None:
    """Transpose a square tile in registers. The source has `rows` rows of `count` elements."""

    def offset(row: int, limit: Index, stride: int) -> Index:
        return (
            min(row, limit - 1) if isinstance(limit, int) else index_min(row, limit - 1)
        ) * stride

    source, target, half = source + start, target + to, width // 2
    lines = [
        load(source, offset(row, rows, source_stride), 1, width, count) for row in range(width)
    ]
    for _ in range(half.bit_length()):  # each round interleaves the two halves of the rows
        lines = [
            a.shuffle([first + i // 2 + width * (i % 2) for i in range(width)], b)
            for a, b in zip(lines[:half], lines[half:], strict=True)
            for first in (0, half)
        ]
    # Store in reverse, so that rows past `count` are overwritten by the last valid one.
    for row in reversed(range(width)):
        store(target, offset(row, count, target_stride), lines[row], width, width)
