"""Loads and stores. Lanes past `count` never touch memory, so any length works."""

import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import builtin, integer, integers
from netcli.backends.cpu.intrinsics.indices import lane_mask, lane_numbers
from netcli.backends.cpu.intrinsics.pointers import Pointer, storage_type
from netcli.backends.cpu.intrinsics.vector import (
    INT32,
    INT64,
    Lanes,
    Vector,
    call,
    element_type,
    mangled,
)


def _pointer_type(first: Any, dtype: Any) -> Any:
    return types.CPointer(dtype.instance_type)


@builtin(_pointer_type)
def pointer(builder: Any, address: Lanes, dtype: Any) -> Any:
    return builder.inttoptr(integer(address), element_type(storage_type(dtype)).as_pointer())


@builtin(lambda base, offset: types.int64)
def address_of(builder: Any, base: Pointer, offset: Lanes) -> Any:
    return base.plus(builder, integer(offset)).address(builder)


@builtin(_pointer_type)
def on_stack(builder: Any, length: int, dtype: Any) -> Any:
    memory = cgutils.alloca_once(builder, element_type(dtype), size=length)
    memory.align = 64
    return memory


def _vector_at(builder: Any, first: Pointer, width: int, count: Lanes | int) -> Any:
    """Return a pointer to a vector of `width` elements, of which `count` will be accessed."""
    kind = ir.VectorType(element_type(storage_type(first.dtype)), width)
    return builder.bitcast(first.checked_address(builder, integer(count)), kind.as_pointer())


def _full_or_masked(
    builder: Any, width: int, count: Lanes | int, access: Callable[[bool], None]
) -> None:
    """Emit `access(True)` for a full vector and, if `count` may be less, `access(False)`."""
    if isinstance(count, int) and count >= width:
        access(True)
        return
    with builder.if_else(builder.icmp_signed(">=", integer(count), INT64(width))) as (whole, part):
        with whole:
            access(True)
        with part:
            access(False)


@builtin(lambda base, offsets: Vector(base.dtype, getattr(offsets, "width", 1)))
def gather(builder: Any, base: Pointer, offsets: Lanes) -> Lanes:
    result = ir.VectorType(element_type(storage_type(base.dtype)), offsets.width)(None)
    for lane in range(offsets.width):
        element = builder.load(
            base.plus(builder, offsets.lane(lane)).checked_address(builder, INT64(1))
        )
        result = builder.insert_element(result, element, INT32(lane))
    return Lanes(builder, result, storage_type(base.dtype)).astype(base.dtype)


@builtin(lambda base, offset, stride, width, count: Vector(base.dtype, width.literal_value))
def load(
    builder: Any, base: Pointer, offset: Lanes | int, stride: int, width: int, count: Lanes | int
) -> Any:
    first = base.plus(builder, integer(offset))
    if stride != 1:
        if width == 1:
            return gather(builder, first, integers(builder, 0))
        steps = lane_numbers(builder, width).llvm("smin", integers(builder, count, width) - 1)
        return gather(builder, first, steps * stride)
    kind = ir.VectorType(element_type(storage_type(base.dtype)), width)
    result = cgutils.alloca_once(builder, kind)

    def access(is_full: bool) -> None:
        address = _vector_at(builder, first, width, width if is_full else count)
        if is_full:
            value = builder.load(address, align=1)
        else:
            mask = lane_mask(builder, width, count).value
            name = f"llvm.masked.load.{mangled(kind)}.p0"
            value = call(builder, name, kind, address, INT32(1), mask, kind(None))
        builder.store(value, result)

    _full_or_masked(builder, width, count, access)
    return Lanes(builder, builder.load(result), storage_type(base.dtype)).astype(base.dtype)


@builtin(lambda *kinds: types.none)
def store(
    builder: Any,
    base: Pointer,
    offset: Lanes | int,
    x: Lanes,
    width: int,
    count: Lanes | int,
    tail: int = 0,
) -> None:
    """Store `count` lanes. Below `width` it must equal `tail`, as masked stores can be slow."""
    x = x.astype(storage_type(base.dtype)).broadcast(width)
    first = base.plus(builder, integer(offset))

    def access(is_full: bool) -> None:
        part = x if is_full else x.shuffle(range(tail))
        # One lane is stored as a scalar: LLVM can abort when it narrows a select to a one-lane
        # vector.
        value = x.lane(0) if part.width == 1 else part.value
        address = first.checked_address(builder, INT64(part.width))
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    _full_or_masked(builder, width, count, access)


@builtin(lambda *kinds: types.none)
def prefetch(
    builder: Any,
    base: Pointer,
    offset: Lanes | int,
    stride: int,
    rows: int,
    width: int,
    writes: int,
) -> None:
    """Prefetch `rows` rows of `width` elements, to read or to write. Any address is safe."""
    corner, line = base.plus(builder, integer(offset)), 512 // storage_type(base.dtype).bitwidth
    for row, column in itertools.product(range(rows), range(0, width, line)):
        address = corner.plus(builder, INT64(row * stride + column)).value
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(writes), INT32(3), INT32(1))


@builtin(lambda *kinds: types.none)
def transpose(
    builder: Any,
    target: Pointer,
    to: Lanes,
    target_stride: int,
    source: Pointer,
    start: Lanes | int,
    source_stride: int,
    width: int,
    rows: Lanes | int,
    count: Lanes | int,
) -> None:
    """Transpose a square tile in registers. The source has `rows` rows of `count` elements."""
    corner = source.plus(builder, integer(start))
    offsets = lane_numbers(builder, width).llvm("smin", integers(builder, rows, width) - 1)
    offsets *= source_stride
    starts = [corner.plus(builder, offsets.lane(row)) for row in range(width)]
    lines = [load(builder, each, 0, 1, width, count).value for each in starts]
    half = width // 2
    for _ in range(half.bit_length()):  # each round interleaves the two halves of the rows
        lines = [
            builder.shuffle_vector(a, b, _interleaving(width, first))
            for a, b in zip(lines[:half], lines[half:], strict=True)
            for first in (0, half)
        ]
    # Store in reverse, so that rows past `count` are overwritten by the last valid one.
    places = lane_numbers(builder, width).llvm("smin", integers(builder, count, width) - 1)
    places = places * target_stride + integers(builder, to, width)
    for row in reversed(range(width)):
        line = Lanes(builder, lines[row], source.dtype)
        store(builder, target.plus(builder, places.lane(row)), 0, line, width, width)


def _interleaving(width: int, first: int) -> Any:
    return ir.VectorType(INT32, width)([first + i // 2 + width * (i % 2) for i in range(width)])
