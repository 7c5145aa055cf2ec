"""The hardware and software that the figures come from."""

import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

import click

PACKAGES = ["netcli", "numba", "torch", "jax"]


def available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def confine_to(cores: int) -> None:
    """Keep this process and its children on that many cores, helper threads and compilers too."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def describe(threads: int) -> str:
    versions = ", ".join(f"{package} {_version(package)}" for package in PACKAGES)
    return (
        f"{_processor()}, {threads} of {os.cpu_count()} logical cores; "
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


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        message = f"{package} is not installed; run `pip install -e '.[peers]'`"
        raise click.ClickException(message) from None
