"""Machine code on disk: one file for each kernel, which is either whole and ours, or ignored.

A disk that fails to read or write costs only the time to compile.
"""

import functools
import hashlib
import itertools
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba

from netcli.backends.cpu.host import processor
from netcli.backends.cpu.intrinsics.entries import code_settings
from netcli.backends.cpu.pruning import prune
from netcli.folders import cache_folder

DIGITS = 24  # of a digest
WRITES_A_PRUNING = 256  # which looks at every file

_writes = itertools.count()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGITS]


@functools.cache
def generation() -> str:
    """All that machine code depends on, apart from the kernel's source."""
    helpers = sorted((Path(__file__).parent / "intrinsics").glob("*.py"))
    facts = [sys.version, numba.__version__, llvmlite.__version__, processor(), code_settings()]
    return digest("\n".join([*facts, *(path.read_text("utf-8") for path in helpers)]).encode())


def seal(name: str, code: bytes) -> bytes:
    """Put a checksum in front. It also tells this code from another kernel's or generation's."""
    return digest(f"{generation()} {name} ".encode() + code).encode() + code


def unseal(name: str, sealed: bytes) -> bytes:
    """The code, or nothing if the checksum is wrong. LLVM would run damaged code as it is."""
    code = sealed[DIGITS:]
    return code if seal(name, code) == sealed else b""


def _path(name: str) -> Path:
    return cache_folder() / generation() / f"{name}.code"


def read(name: str) -> bytes:
    """A kernel's code, or nothing."""
    sealed = b""
    with suppress(OSError):
        sealed = (path := _path(name)).read_bytes()
        os.utime(path)  # its last use, for pruning
    return unseal(name, sealed)


def write(name: str, code: bytes) -> None:
    """There is no wait for the disk: the checksum finds what a power cut loses."""
    if next(_writes) % WRITES_A_PRUNING == 0:
        with suppress(OSError):
            prune(cache_folder())
    with suppress(OSError):
        path = _path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{secrets.token_hex(8)}.partial")
        try:
            partial.write_bytes(seal(name, code))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
