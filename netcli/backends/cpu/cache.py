"""Compiles and loads kernels, keyed by their source.

To compile a source, it runs as a module named by its hash. Stored machine code loads without that.
"""

import linecache
import sys
import types
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba

from netcli.backends.cpu.host import processor
from netcli.backends.cpu.intrinsics.decorators import Compiled, code_settings
from netcli.backends.cpu.lowering import attention
from netcli.backends.rendering.source import NAME
from netcli.backends.store import Store, name_of
from netcli.graph.context import collector_paused
from netcli.system.interrupts import uninterrupted


def store_for_this_machine() -> Store:
    intrinsics = sorted((Path(__file__).parent / "intrinsics").glob("*.py"))
    intrinsics.append(Path(attention.__file__))  # which lays out a workspace
    key_parts = [sys.version, numba.__version__, llvmlite.__version__, processor(), code_settings()]
    return Store(*key_parts, *(path.read_text("utf-8") for path in intrinsics))


store = store_for_this_machine()
loaded: dict[str, Compiled] = {}  # by source


def restore(source: str, code: bytes = b"") -> bool:
    """Load the kernel from `code` or the store, without compiling. Return whether it is loaded."""
    if source not in loaded and (code := code or store.read(name_of(source))):
        # Ctrl-C would be lost if it were raised in one of LLVM's calls back into Python.
        with uninterrupted(), suppress(Exception):  # bad code fails with many exception types
            loaded[source] = Compiled.load(code)
    return source in loaded


def load(source: str) -> Compiled:
    """Return the function that `source` defines, compiling it if necessary."""
    if not restore(source):
        with uninterrupted(), collector_paused():
            loaded[source] = _compile(name := name_of(source), source)
        store.write(name, loaded[source].code)
    return loaded[source]


def _compile(name: str, source: str) -> Compiled:
    text, file = source.replace(NAME, name), f"<{name}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    module = sys.modules[name] = types.ModuleType(name)  # where Numba looks for it
    exec(compile(text, file, "exec"), module.__dict__)
    compiled: Compiled = getattr(module, name)
    return compiled
