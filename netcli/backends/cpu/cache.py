"""Compiles and loads kernels, keyed by their source.

Each source runs as a module named by its hash, using machine code from the store if it is there.
"""

import linecache
import sys
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba

from netcli.backends.cpu.host import processor
from netcli.backends.cpu.intrinsics.decorators import MACHINE_CODE, code_settings
from netcli.backends.rendering.source import NAME
from netcli.backends.store import Store, name_of
from netcli.graph.context import collector_paused
from netcli.system.interrupts import uninterrupted


def store_for_this_machine() -> Store:
    intrinsics = sorted((Path(__file__).parent / "intrinsics").glob("*.py"))
    key_parts = [sys.version, numba.__version__, llvmlite.__version__, processor(), code_settings()]
    return Store(*key_parts, *(path.read_text("utf-8") for path in intrinsics))


store = store_for_this_machine()


def restore(source: str, code: bytes = b"") -> bool:
    """Load the kernel from `code` or the store, without compiling. Return whether it is loaded."""
    name = name_of(source)
    if name not in sys.modules and (code := code or store.read(name)):
        with suppress(Exception):  # Numba rejects bad code with many exception types
            _execute(name, source, code)
    return name in sys.modules


def load(source: str) -> Any:
    """Return the function that `source` defines, compiling it if necessary."""
    name = name_of(source)
    if not restore(source):
        _execute(name, source, b"")
        store.write(name, machine_code(source))
    return getattr(sys.modules[name], name)


def machine_code(source: str) -> bytes:
    """Return the machine code of a loaded kernel."""
    return bytes(getattr(sys.modules[name_of(source)], MACHINE_CODE))


def _execute(name: str, source: str, code: bytes) -> None:
    text, file = source.replace(NAME, name), f"<{name}>"
    if not code:  # so that Numba's errors can quote the line
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    # Ctrl-C would be lost if it were raised in one of LLVM's calls back into Python.
    with uninterrupted(), collector_paused():
        module = sys.modules[name] = types.ModuleType(name)
        setattr(module, MACHINE_CODE, code)
        try:
            exec(compile(text, file, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
