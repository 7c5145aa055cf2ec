"""The cache of compiled kernels. A kernel's source is its identity.

Each runs as a module named by its hash, with the machine code from the store, if that has it.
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
    helpers = sorted((Path(__file__).parent / "intrinsics").glob("*.py"))
    key_parts = [sys.version, numba.__version__, llvmlite.__version__, processor(), code_settings()]
    return Store(*key_parts, *(path.read_text("utf-8") for path in helpers))


store = store_for_this_machine()


def restore(source: str, code: bytes = b"") -> bool:
    """Whether the kernel is loaded now, without compiling: from `code`, or else from the store."""
    name = name_of(source)
    if name not in sys.modules and (code := code or store.read(name)):
        with suppress(Exception):  # Numba has many ways to refuse code
            _execute(name, source, code)
    return name in sys.modules


def load(source: str) -> Any:
    """The function in a kernel's source, compiled now if need be."""
    name = name_of(source)
    if not restore(source):
        _execute(name, source, b"")
        store.write(name, machine_code(source))
    return getattr(sys.modules[name], name)


def machine_code(source: str) -> bytes:
    """That of a kernel which is loaded."""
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
