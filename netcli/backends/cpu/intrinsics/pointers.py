"""Pointers in LLVM IR under construction. In checked mode, each carries its bounds."""

from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from netcli.backends.cpu.intrinsics.vector import INT64, element_type

MAX_ACCESS_WORDS = 128  # words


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

    def plus(self, builder: Any, offset: Any) -> "Pointer":
        return replace(self, value=builder.gep(self.value, [offset]))

    def address(self, builder: Any) -> Any:
        return builder.ptrtoint(self.value, INT64)

    def checked_address(self, builder: Any, count: Any) -> Any:
        """Return the address for `count` elements, or a dummy on the stack if out of bounds."""
        if not (bounds := self.bounds):
            return self.value
        is_out_of_bounds = builder.or_(
            builder.icmp_unsigned("<", self.address(builder), bounds.low),
            builder.icmp_unsigned(">", self.plus(builder, count).address(builder), bounds.high),
        )
        with builder.if_then(is_out_of_bounds, likely=False):
            builder.store(
                bounds.kernel_id, builder.inttoptr(bounds.fault_address, INT64.as_pointer())
            )
        spare = cgutils.alloca_once(builder, INT64, size=MAX_ACCESS_WORDS)
        return builder.select(is_out_of_bounds, builder.bitcast(spare, self.value.type), self.value)
