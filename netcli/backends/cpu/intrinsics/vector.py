"""SIMD vectors in LLVM IR under construction.

LLVM's auto-vectoriser gives up on much of what kernels do, so they use vectors explicitly. A
scalar counts as a vector of one lane, and broadcasts against a wider one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

INT32, INT64 = ir.IntType(32), ir.IntType(64)


def element_type(dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.IntType(1 if dtype == types.boolean else dtype.bitwidth)


def vector_type(element: Any, width: int) -> Any:
    return element if width == 1 else ir.VectorType(element, width)


def mangled(llvm_type: Any) -> str:
    """Return a type as it is spelled in the name of an LLVM intrinsic."""
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{mangled(llvm_type.element)}"
    return {"float": "f32", "double": "f64"}.get(str(llvm_type), str(llvm_type))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic or a C function by name, which leaves no address in cached code."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


class _Splat(ir.Constant):  # type: ignore[misc]
    """A constant with equal lanes, which llvmlite would build and print one by one."""

    def __init__(self, kind: Any, scalar: Any) -> None:
        self.type, self.constant = kind, scalar

    def _get_reference(self) -> str:
        return f"splat ({self.constant})"


def _binary(floats: str, integers: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        operands = self.paired(other)[:: -1 if reflected else 1]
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
        value = getattr(self.builder, kind)(symbol, *self.paired(other))
        return Lanes(self.builder, value, types.boolean)

    return method


@dataclass(frozen=True, eq=False)
class Lanes:
    """An LLVM vector value. Python's operators on it emit instructions."""

    builder: Any
    value: Any
    dtype: Any

    @property
    def width(self) -> int:
        return int(getattr(self.value.type, "count", 1))

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))

    def with_value(self, value: Any) -> Lanes:
        return Lanes(self.builder, value, self.dtype)

    def like(self, other: Lanes | float) -> Lanes:
        """Return `other`, a vector or a Python number, with this dtype and at least this width."""
        if isinstance(other, Lanes):
            return other.astype(self.dtype).broadcast(max(self.width, other.width))
        return constant(self.builder, other, self.dtype).broadcast(self.width)

    def paired(self, other: Lanes | float) -> tuple[Any, Any]:
        """Return the LLVM operands of a binary operator."""
        other = self.like(other)
        return self.broadcast(other.width).value, other.value

    def lane(self, number: int) -> Any:
        if self.width == 1:
            return self.value
        return self.builder.extract_element(self.value, INT32(number))

    def with_lanes(self, scalars: Sequence[Any]) -> Lanes:
        """Return a vector of this dtype, made of LLVM scalars."""
        if len(scalars) == 1:
            return self.with_value(scalars[0])
        value = ir.VectorType(scalars[0].type, len(scalars))(None)
        for number, scalar in enumerate(scalars):
            value = self.builder.insert_element(value, scalar, INT32(number))
        return self.with_value(value)

    def shuffle(self, numbers: Sequence[int], other: Lanes | None = None) -> Lanes:
        """Return the lanes at `numbers`, where those of `other` follow these."""
        if len(numbers) == 1:
            return self.with_value(self.lane(numbers[0]))
        order, second = int32_vector(*numbers), self if other is None else other
        return self.with_value(self.builder.shuffle_vector(self.value, second.value, order))

    def broadcast(self, width: int) -> Lanes:
        if self.width == width:
            return self
        kind = ir.VectorType(self.value.type, width)
        if isinstance(self.value, ir.Constant):
            return self.with_value(_Splat(kind, self.value))
        first = self.builder.insert_element(kind(ir.Undefined), self.value, INT32(0))
        return self.with_value(first).shuffle([0] * width)

    def astype(self, dtype: Any) -> Lanes:
        """Convert as NumPy does, except that a float too large for an integer saturates."""
        if dtype == self.dtype:
            return self
        if dtype == types.boolean:
            return self != 0
        target = vector_type(element_type(dtype), self.width)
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
        target = vector_type(element_type(dtype), self.width)
        return Lanes(self.builder, self.builder.bitcast(self.value, target), dtype)

    def llvm(self, name: str, *others: Lanes | float) -> Lanes:
        """Call an LLVM intrinsic whose arguments and result all have this type."""
        arguments = [self.value, *(self.like(other).value for other in others)]
        name = f"llvm.{name}.{mangled(self.value.type)}"
        return self.with_value(call(self.builder, name, self.value.type, *arguments))

    def multiply_add(self, factor: Lanes | float, term: Lanes | float) -> Lanes:
        """Return `self * factor + term`, fused where the processor can."""
        return self.llvm("fmuladd", factor, term) if self.is_float else self * factor + term

    def any(self) -> Lanes:
        """Return whether any lane of this mask is true."""
        bits = self.builder.bitcast(self.value, ir.IntType(self.width))
        return self.with_value(self.builder.icmp_unsigned("!=", bits, bits.type(0)))

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is unknown as it compiles; use `&`, `|` or `where`")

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
    __and__ = __rand__ = _binary("", "and_")
    __or__ = __ror__ = _binary("", "or_")
    __xor__ = _binary("", "xor")
    __lshift__ = _binary("", "shl")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))


def constant(builder: Any, number: float, dtype: Any) -> Lanes:
    """Return a scalar."""
    is_float = isinstance(dtype, types.Float)
    number = float(np.dtype(dtype.name).type(number)) if is_float else int(number)
    return Lanes(builder, element_type(dtype)(number), dtype)


@functools.cache
def int32_vector(*numbers: int) -> Any:
    """Return an LLVM constant, which is slow to build and to print."""
    return ir.VectorType(INT32, len(numbers))(list(numbers))


def where(condition: Lanes, a: Lanes | float, b: Lanes | float) -> Lanes:
    model = a if isinstance(a, Lanes) else b
    assert isinstance(model, Lanes)
    return model.with_value(
        model.builder.select(condition.value, model.like(a).value, model.like(b).value)
    )
