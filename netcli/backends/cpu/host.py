"""The host processor's vector width and features."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass

from llvmlite import binding

from netcli.errors import input_error


@dataclass(frozen=True)
class Vectors:
    """The width and number of the vector registers."""

    bits: int
    registers: int

    def lanes(self, itemsize: int) -> int:
        return self.bits // (8 * itemsize)

    @property
    def across(self) -> int:
        """The usual number of vectors across a product's tile."""
        return self.registers // 8

    def panel_width(self, itemsize: int) -> int:
        return self.across * self.lanes(itemsize)


@functools.cache
def _features() -> Mapping[str, bool]:
    return dict(binding.get_host_cpu_features())


def host_vectors() -> Vectors:
    """Return the widest native vectors, or those that `NETCLI_VECTOR_BITS` asks for.

    Any width runs on any processor, since LLVM splits a vector that is too wide.
    """
    features = _features()
    native = 512 if features.get("avx512f") else 256 if features.get("avx2") else 128
    bits = os.environ.get("NETCLI_VECTOR_BITS") or str(native)
    if bits not in ("128", "256", "512"):
        raise input_error(f"NETCLI_VECTOR_BITS must be 128, 256 or 512, but is {bits}")
    return Vectors(int(bits), registers=32 if bits == "512" or "sse2" not in features else 16)


def has_bfloat16() -> bool:
    return bool(_features().get("avx512bf16"))


def processor() -> str:
    """Return the processor's name and features, for the kernel cache's key."""
    return f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"
