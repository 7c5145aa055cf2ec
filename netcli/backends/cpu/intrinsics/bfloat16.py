"""Pairs of bfloat16 numbers in 32-bit words, and AVX-512's dot product of them."""

from llvmlite import ir
from numba import types

from netcli.backends.cpu.intrinsics.declare import lanewise
from netcli.backends.cpu.intrinsics.vector import Lanes, call, where


class _Bfloat(ir.Type):  # type: ignore[misc]
    """LLVM has this type, and llvmlite does not."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloat)

    def __hash__(self) -> int:
        return hash(_Bfloat)


def _rounded(x: Lanes) -> Lanes:
    """Return bits whose high half is the nearest bfloat16, with ties to even."""
    bits = x.bitcast(types.uint32)
    return where(x != x, 0x7FC00000, bits + ((bits >> 16) & 1) + 0x7FFF)


@lanewise
def pair_bfloat16(a: Lanes, b: Lanes) -> Lanes:
    return (_rounded(a) >> 16) | (_rounded(b) & 0xFFFF0000)


def add_bfloat16_products(a: Lanes, b: Lanes, total: Lanes) -> Lanes:
    builder, kind = total.builder, ir.VectorType(_Bfloat(), 2 * total.width)
    name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * total.width}"
    pairs = (builder.bitcast(x.value, kind) for x in (a, b))
    return total.with_value(call(builder, name, total.value.type, total.value, *pairs))
