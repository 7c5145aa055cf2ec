"""Loads and stores. Lanes past `count` never touch memory, so any length works."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import Pointer, builtin, integer, integers
from netcli.backends.cpu.intrinsics.indices import lane_numbers, real_lanes
from netcli.backends.cpu.intrinsics.vector import (
    INT32,
    INT64,
    Lanes,
    Vector,
    call,
    element_type,
    mangled,
)

FAULT_BYTES = 64  # a thread's scratch starts with its fault word, on a cache line of its own


def _stored(dtype: Any) -> Any:
    return types.uint8 if dtype == types.boolean else dtype


def _pointer_type(first: Any, dtype: Any) -> Any:
    return types.CPointer(dtype.instance_type)


@builtin(_pointer_type)
def pointer(builder: Any, address: Lanes, dtype: Any) -> Any:
    return builder.inttoptr(integer(address), element_type(_stored(dtype)).as_pointer())


@builtin(_pointer_type)
def workspace(builder: Any, scratch: Lanes, dtype: Any) -> Any:
    """The part of a thread's scratch that a kernel may use."""
    return pointer(builder, scratch + FAULT_BYTES, dtype)


@builtin(_pointer_type)
def on_stack(builder: Any, length: int, dtype: Any) -> Any:
    memory = cgutils.alloca_once(builder, element_type(dtype), size=length)
    memory.align = 64
    return memory


def vector_at(builder: Any, base: Pointer, offset: Any, width: int) -> Any:
    """The address of `width` elements."""
    kind = ir.VectorType(element_type(_stored(base.dtype)), width)
    return builder.bitcast(builder.gep(base.value, [offset]), kind.as_pointer())


def _whole_or_masked(
    builder: Any, width: int, count: Lanes | int, access: Callable[[Any | None], None]
) -> None:
    """Call `access` with a mask only where one is needed: masked stores are slow on some chips."""
    if isinstance(count, int) and count >= width:
        access(None)
        return
    with builder.if_else(builder.icmp_signed(">=", integer(count), INT64(width))) as (whole, part):
        with whole:
            access(None)
        with part:
            access(real_lanes(builder, width, count).value)


@builtin(lambda base, offsets: Vector(base.dtype, getattr(offsets, "width", 1)))
def gather(builder: Any, base: Pointer, offsets: Lanes) -> Lanes:
    result = ir.VectorType(element_type(_stored(base.dtype)), offsets.width)(None)
    for lane in range(offsets.width):
        element = builder.load(builder.gep(base.value, [offsets.lane(lane)]))
        result = builder.insert_element(result, element, INT32(lane))
    return Lanes(builder, result, _stored(base.dtype)).converted(base.dtype)


@builtin(lambda base, offset, stride, width, count: Vector(base.dtype, width.literal_value))
def load(
    builder: Any, base: Pointer, offset: Lanes | int, stride: int, width: int, count: Lanes | int
) -> Any:
    if stride != 1:
        steps = lane_numbers(builder, width).llvm("smin", integers(builder, count, width) - 1)
        first = Pointer(builder.gep(base.value, [integer(offset)]), base.dtype)
        return gather(builder, first, steps * stride)
    address = vector_at(builder, base, integer(offset), width)
    kind = address.type.pointee
    result = cgutils.alloca_once(builder, kind)

    def access(mask: Any | None) -> None:
        if mask is None:
            value = builder.load(address, align=1)
        else:
            name = f"llvm.masked.load.{mangled(kind)}.p0"
            value = call(builder, name, kind, address, INT32(1), mask, kind(None))
        builder.store(value, result)

    _whole_or_masked(builder, width, count, access)
    return Lanes(builder, builder.load(result), _stored(base.dtype)).converted(base.dtype)


@builtin(lambda *kinds: types.none)
def store(
    builder: Any, base: Pointer, offset: Lanes | int, x: Lanes, width: int, count: Lanes | int
) -> None:
    address = vector_at(builder, base, integer(offset), width)
    value = x.converted(_stored(base.dtype)).widened(width).value

    def access(mask: Any | None) -> None:
        if mask is None:
            builder.store(value, address, align=1)
        else:
            name = f"llvm.masked.store.{mangled(value.type)}.p0"
            call(builder, name, ir.VoidType(), value, address, INT32(1), mask)

    _whole_or_masked(builder, width, count, access)
