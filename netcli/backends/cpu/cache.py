"""The on-disk cache of compiled kernels. A kernel's source is its identity.

Each is a module file named by its hash, and Numba keeps the machine code beside it.
"""

import atexit
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import llvmlite
import numba

from netcli.backends.cpu.host import processor
from netcli.backends.cpu.rendering.code import NAME
from netcli.folders import cache_folder
from netcli.graph.context import collector_paused
from netcli.interrupts import uninterrupted


@functools.cache
def _generation() -> str:
    """All else that machine code depends on. Numba would serve stale code for an edited helper."""
    helpers = sorted((Path(__file__).parent / "intrinsics").glob("*.py"))
    facts = [sys.version, numba.__version__, llvmlite.__version__, processor()]
    return _digest("\n".join([*facts, *(path.read_text("utf-8") for path in helpers)]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="netcli-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def module_path(source: str) -> Path:
    """The file of a kernel, written if need be. Without a writable cache, it lasts for this run."""
    name = f"kernel_{_digest(source)}"
    try:
        return _write(cache_folder() / _generation() / name, source.replace(NAME, name))
    except OSError:
        return _write(_temporary_folder() / name, source.replace(NAME, name))


def _write(folder: Path, text: str) -> Path:
    path, content = folder / f"{folder.name}.py", text.encode()
    if not (path.exists() and path.read_bytes() == content and os.access(folder, os.W_OK)):
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{os.getpid()}.partial"
        partial.write_bytes(content)
        partial.replace(path)
    return path


def _marker(path: Path) -> Path:
    return path.with_name("compiled")


def is_compiled(path: Path) -> bool:
    return path.stem in sys.modules or _marker(path).exists()


def load(path: Path) -> Any:
    """The function in a kernel's file, compiled now unless Numba has it."""
    if path.stem not in sys.modules:
        # Ctrl-C would be lost if it were raised in one of LLVM's calls back into Python.
        with uninterrupted(), collector_paused():
            try:
                _execute(path)
            except Exception:  # Numba reports a damaged cache in many ways
                shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
                _execute(path)
        if not _marker(path).exists():
            _marker(path).touch()
    return getattr(sys.modules[path.stem], path.stem)


def _execute(path: Path) -> None:
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except BaseException:
        del sys.modules[path.stem]
        raise
