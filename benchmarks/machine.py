"""The hardware and software that the figures come from."""

import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

PACKAGES = ["netcli", "numba", "torch", "jax"]

AVX2_VARIABLES = {
    "NETCLI_VECTOR_BITS": "256",
    "ATEN_CPU_CAPABILITY": "avx2",  # PyTorch's own kernels, and the vectors that Inductor writes
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",  # or its C++ compiler would target this processor
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa=AVX2".strip(),
}


def available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def pin_to_cores(cores: int) -> None:
    """Pin this process, its threads and its children, including compilers, to `cores` cores."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def describe(threads: int, avx2: bool) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES if version(name))
    limit = ", limited to AVX2" if avx2 else ""
    return (
        f"{_processor()}{limit}, {threads} of {os.cpu_count()} logical cores; "
        f"Python {platform.python_version()}, {versions}."
    )


def _processor() -> str:
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"^model name\s*: (.+)$", details, re.MULTILINE)
    name = model[1] if model else platform.processor() or platform.machine()
    # A virtual machine's name for its processor often hides the generation.
    for flag, vectors in [("avx512f", "AVX-512"), ("avx2", "AVX2")]:
        if flag in details.split():
            return f"{name} with {vectors}"
    return name


def version(package: str) -> str | None:
    """Return a package's version, or None if it is not installed."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
