"""Pointers in LLVM IR under construction. In checked mode, each carries its bounds."""

from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from netcli.backends.cpu.intrinsics.declare import current_builder, integer, integers
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes, element_type

MAX_ACCESS_WORDS = 128


def storage_type(dtype: Any) -> Any:
    return types.uint8 if dtype == types.boolean else dtype


class Bounded(types.Type):  # type: ignore[misc]
    """The Numba type of a pointer with `Bounds`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Bounded({dtype})")


@register_model(Bounded)
class _BoundedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Bounded) -> None:
        fields = [element_type(storage_type(kind.dtype)).as_pointer(), *[INT64] * 4]
        super().__init__(manager, kind, ir.LiteralStructType(fields))


@dataclass(frozen=True)
class Bounds:
    low: Any  # addresses, as LLVM integers
    high: Any
    fault_address: Any  # where an out-of-bounds access writes `kernel_id`
    kernel_id: Any


@dataclass(frozen=True)
class Pointer:
    value: Any
    dtype: Any
    bounds: Bounds | None = None

    @staticmethod
    def of(builder: Any, value: Any, kind: Any) -> "Pointer":
        if not isinstance(kind, Bounded):
            return Pointer(value, kind.dtype)
        address, *bounds = (builder.extract_value(value, number) for number in range(5))
        return Pointer(address, kind.dtype, Bounds(*bounds))

    def for_numba(self, builder: Any) -> tuple[Any, Any]:
        """Return the Numba type and the value that `of` reads."""
        if not self.bounds:
            return types.CPointer(self.dtype), self.value
        fields = [self.value, *vars(self.bounds).values()]
        return Bounded(self.dtype), cgutils.make_anonymous_struct(builder, fields)

    def __add__(self, offset: Lanes | int) -> "Pointer":
        if isinstance(offset, int) and not offset:
            return self
        return replace(self, value=current_builder.get().gep(self.value, [integer(offset)]))

    def __getitem__(self, offset: Lanes | int) -> Lanes:
        builder = current_builder.get()
        value = builder.load((self + offset).checked_address(1))
        return Lanes(builder, value, storage_type(self.dtype))

    def __setitem__(self, offset: Lanes | int, value: Lanes | int) -> None:
        value = (integers(value) if isinstance(value, int) else value).astype(self.dtype)
        value.builder.store(value.value, (self + offset).checked_address(1))

    @property
    def address(self) -> Lanes:
        builder = current_builder.get()
        return Lanes(builder, builder.ptrtoint(self.value, INT64), types.int64)

    def checked_address(self, count: Lanes | int) -> Any:
        """Return the address for `count` elements, or a dummy on the stack if out of bounds."""
        if not (bounds := self.bounds):
            return self.value
        builder = current_builder.get()
        is_out_of_bounds = builder.or_(
            builder.icmp_unsigned("<", self.address.value, bounds.low),
            builder.icmp_unsigned(">", (self + count).address.value, bounds.high),
        )
        with builder.if_then(is_out_of_bounds, likely=False):
            builder.store(
                bounds.kernel_id, builder.inttoptr(bounds.fault_address, INT64.as_pointer())
            )
        spare = cgutils.alloca_once(builder, INT64, size=MAX_ACCESS_WORDS)
        return builder.select(is_out_of_bounds, builder.bitcast(spare, self.value.type), self.value)
