"""A SIMD vector type for Numba, and a wrapper for its values in LLVM IR.

LLVM's auto-vectoriser gives up on much of what kernels do, so they use this type explicitly. A
scalar is a vector of one lane, and broadcasts against a wider one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

INT32, INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(element_type(vector.dtype), vector.width))


def element_type(dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.IntType(1 if dtype == types.boolean else dtype.bitwidth)


def mangled(llvm_type: Any) -> str:
    """Return a type as it is spelled in the name of an LLVM intrinsic."""
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{mangled(llvm_type.element)}"
    return {"float": "f32", "double": "f64"}.get(str(llvm_type), str(llvm_type))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic or a C function by name, which leaves no address in cached code."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _binary(floats: str, integers: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        operands = (self.value, self.like(other).value)[:: -1 if reflected else 1]
        return self.with_value(
            getattr(self.builder, floats if self.is_float else integers)(*operands)
        )

    return method


def _comparison(symbol: str) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        if self.is_float:
            kind = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        else:
            kind = "icmp_signed" if self.is_signed else "icmp_unsigned"
        value = getattr(self.builder, kind)(symbol, self.value, self.like(other).value)
        return Lanes(self.builder, value, types.boolean)

    return method


@dataclass(frozen=True, eq=False)
class Lanes:
    """An LLVM vector value. Python's operators on it emit instructions."""

    builder: Any
    value: Any
    dtype: Any

    @staticmethod
    def of(builder: Any, value: Any, numba_type: Any) -> Lanes:
        """Wrap a Numba vector or scalar."""
        if isinstance(numba_type, Vector):
            return Lanes(builder, value, numba_type.dtype)
        single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
        return Lanes(builder, single, types.unliteral(numba_type))

    @property
    def width(self) -> int:
        return int(self.value.type.count)

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))

    def with_value(self, value: Any) -> Lanes:
        return Lanes(self.builder, value, self.dtype)

    def like(self, other: Lanes | float) -> Lanes:
        """Return `other`, converting a Python number to a constant of this type."""
        if isinstance(other, Lanes):
            return other
        number = float(np.dtype(self.dtype.name).type(other)) if self.is_float else int(other)
        return self.with_value(self.value.type([number] * self.width))

    def lane(self, number: int) -> Any:
        return self.builder.extract_element(self.value, INT32(number))

    def shuffle(self, numbers: Sequence[int]) -> Lanes:
        order = ir.VectorType(INT32, len(numbers))(list(numbers))
        return self.with_value(self.builder.shuffle_vector(self.value, self.value, order))

    def broadcast(self, width: int) -> Lanes:
        return self if self.width == width else self.shuffle([0] * width)

    def astype(self, dtype: Any) -> Lanes:
        """Convert as NumPy does, except that a float too large for an integer saturates."""
        if dtype == self.dtype:
            return self
        if dtype == types.boolean:
            return self != 0
        target = ir.VectorType(element_type(dtype), self.width)
        if self.is_float and not isinstance(dtype, types.Float):
            name = f"llvm.fptosi.sat.{mangled(target)}.{mangled(self.value.type)}"
            name = name if dtype.signed else name.replace("fptosi", "fptoui")
            return Lanes(self.builder, call(self.builder, name, target, self.value), dtype)
        grows = dtype.bitwidth > getattr(self.dtype, "bitwidth", 1)
        if self.is_float:
            instruction = "fpext" if grows else "fptrunc"
        elif isinstance(dtype, types.Float):
            instruction = "sitofp" if self.is_signed else "uitofp"
        else:
            instruction = "trunc" if not grows else "sext" if self.is_signed else "zext"
        return Lanes(self.builder, getattr(self.builder, instruction)(self.value, target), dtype)

    def bitcast(self, dtype: Any) -> Lanes:
        """Reinterpret the bits as `dtype`."""
        target = ir.VectorType(element_type(dtype), self.width)
        return Lanes(self.builder, self.builder.bitcast(self.value, target), dtype)

    def llvm(self, name: str, *others: Lanes | float) -> Lanes:
        """Call an LLVM intrinsic whose arguments and result all have this type."""
        arguments = [self.value, *(self.like(other).value for other in others)]
        name = f"llvm.{name}.{mangled(self.value.type)}"
        return self.with_value(call(self.builder, name, self.value.type, *arguments))

    def multiply_add(self, factor: Lanes | float, term: Lanes | float) -> Lanes:
        """Return `self * factor + term`, fused where the processor can."""
        return self.llvm("fmuladd", factor, term) if self.is_float else self * factor + term

    def __neg__(self) -> Lanes:
        return self.with_value(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __abs__(self) -> Lanes:
        return self.llvm("fabs") if self.is_float else where(self < 0, -self, self)

    def __rshift__(self, count: Lanes | int) -> Lanes:
        shift = self.builder.ashr if self.is_signed else self.builder.lshr
        return self.with_value(shift(self.value, self.like(count).value))

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("fdiv", "sdiv"), _binary("fdiv", "sdiv", reflected=True)
    __mod__ = _binary("frem", "srem")  # with the sign of the dividend, as in C
    __and__, __or__, __xor__ = _binary("", "and_"), _binary("", "or_"), _binary("", "xor")
    __lshift__ = _binary("", "shl")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))


def where(condition: Lanes, a: Lanes | float, b: Lanes | float) -> Lanes:
    model = a if isinstance(a, Lanes) else b
    assert isinstance(model, Lanes)
    return model.with_value(
        model.builder.select(condition.value, model.like(a).value, model.like(b).value)
    )
