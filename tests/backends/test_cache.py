"""The kernel cache, its pruning and its workers, on stub kernels that compile quickly."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import time
import traceback

import llvmlite
import numba
import psutil
import pytest

from netcli.backends import pruning
from netcli.backends.cpu import cache
from netcli.backends.cpu.cache import store
from netcli.backends.cpu.workers import MIN_KERNELS_PER_PROCESS, compile_all
from netcli.backends.store import WRITES_PER_PRUNE, name_of
from tests.support import in_new_process, posix_only

GENERATION, NAME, OTHER = "0" * 24, f"kernel_{'a' * 24}", f"kernel_{'b' * 24}"
REAL_KERNEL = """
from netcli.backends.cpu.intrinsics import *
@kernel
def ENTRY(arguments, start, stop, scratch):
    arguments[0] = {}
"""
# Creates a file named after the process that loads it, and waits for that to be deleted.
HELD_KERNEL = """
import os, pathlib, time
(held := pathlib.Path(f"{os.getpid()}.held")).touch()
while held.exists():
    time.sleep(0.01)
""" + REAL_KERNEL.format(0)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path))
    return tmp_path


def files(root):
    return {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}


def put(path, last_used=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(100))
    os.utime(path, (last_used, last_used))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_truncated_or_corrupted_file_is_ignored(root):
    store.write(NAME, b"machine code")
    assert store.read(NAME) == b"machine code"
    (path,) = root.rglob("*.code")
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        for damaged in (whole[:at], whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert not store.read(NAME)


def test_a_file_under_another_kernels_name_is_ignored(root):
    store.write(NAME, b"code")
    (path,) = root.rglob("*.code")
    path.rename(path.with_stem(OTHER))
    assert not store.read(OTHER)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (cache, "processor", lambda: "another"),
        (sys, "version", "another"),
        (numba, "__version__", "another"),
        (llvmlite, "__version__", "another"),
        (numba.config, "CPU_NAME", "another"),
        (numba.config, "CPU_FEATURES", "+another"),
        (numba.config, "ENABLE_AVX", not numba.config.ENABLE_AVX),
        (numba.config, "OPT", 0),
    ],
)
def test_code_made_for_another_machine_is_not_used(owner, name, value, root, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(owner, name, value)
        cache.store_for_this_machine().write(NAME, b"code")
        assert cache.store_for_this_machine().read(NAME) == b"code"
    assert not store.read(NAME)
    (foreign,) = root.iterdir()
    foreign.rename(store.generation)
    assert not store.read(NAME)


def test_numba_cpu_name_is_part_of_the_cache_key(root):
    source = REAL_KERNEL.format(1)
    cache.load(source)
    script = f"from netcli.backends.cpu.cache import load; load({source!r})"
    in_new_process("-c", script, NUMBA_CPU_NAME="generic")
    assert len(list(root.glob(f"*/{name_of(source)}.code"))) == 2


def test_code_that_numba_rejects_is_recompiled():
    name = name_of(source := REAL_KERNEL.format(2))
    store.write(name, b"no pickle")
    assert cache.load(source).address
    assert store.read(name) == cache.load(source).code != b"no pickle"


def test_a_compile_error_quotes_the_source_line():
    with pytest.raises(TypeError) as caught:
        cache.load(REAL_KERNEL.format("start[0]"))
    assert "arguments[0] = start[0]" in "".join(traceback.format_exception(caught.value))


def test_kernels_compile_without_a_writable_cache(root, monkeypatch):
    put(root / "file")
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(root / "file" / "cache"))
    assert cache.load(REAL_KERNEL.format(3)).address


def test_ctrl_c_is_not_lost_in_code_that_swallows_it():
    with pytest.raises(KeyboardInterrupt):
        cache.load(
            "import contextlib, signal\n"
            "with contextlib.suppress(KeyboardInterrupt):\n"
            "    signal.raise_signal(signal.SIGINT)\n" + REAL_KERNEL.format(4)
        )


def test_pruning_keeps_the_most_recently_used_files(root, monkeypatch):
    for last_used, name in enumerate([NAME, OTHER]):
        store.write(name, bytes(100))
        os.utime(root / store.generation / f"{name}.code", (last_used, last_used))
    store.read(NAME)
    monkeypatch.setattr(pruning, "MAX_BYTES", 200)
    pruning.prune(root)
    assert files(root) == {f"{store.generation}/{NAME}.code"}


def test_pruning_clears_old_generations_and_partial_files(root, monkeypatch):
    older_layout = [f"{NAME}.py", "compiled", "7.partial", f"__pycache__/{NAME}.{NAME}-3.1.nbc"]
    for name in [f"{NAME}.code", f"{NAME}.1f.partial", *(f"{NAME}/{x}" for x in older_layout)]:
        put(root / GENERATION / name)
    put(recent := root / ("1" * 24) / f"{NAME}.code", last_used=1)
    monkeypatch.setattr(pruning, "MAX_BYTES", 100)
    pruning.prune(root)
    assert set(root.rglob("*")) == {recent.parent, recent}


def test_pruning_deletes_only_kernel_files(root, monkeypatch):
    others = {"notes.txt", "2" * 24, "data/table.rows", "data/table.partial", f"mine/{NAME}.code"}
    others |= {f"{GENERATION}/{name}" for name in ("a.code", f"{NAME}.code.bak", f"{NAME}/a.py")}
    for name in [*others, f"{GENERATION}/{NAME}.code", f"{GENERATION}/{NAME}/compiled"]:
        put(root / name)
    (root / ("1" * 24)).symlink_to("mine")
    monkeypatch.setattr(pruning, "MAX_BYTES", 0)
    pruning.prune(root)
    assert files(root) == others


def test_a_long_lived_process_keeps_pruning(root, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_BYTES", 0)
    monkeypatch.setattr("netcli.backends.store._writes", itertools.count())
    for number in range(WRITES_PER_PRUNE + 2):
        store.write(f"kernel_{number:024}", b"code")
    assert len(files(root)) == 2


def compiler_of(source):
    """Return the id of the process that compiled a kernel of `compile_with_a_worker`."""
    word, kind = ctypes.c_int64(), ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
    kind(cache.load(source).address)(ctypes.addressof(word), 0, 0, 0)
    return word.value


def compile_with_a_worker(in_worker):
    """Compile and return some sources. This process blocks until the worker starts a second."""
    template = f"""
import os, pathlib, time
first, second = pathlib.Path({os.path.realpath("first")!r}), pathlib.Path("second")
if os.getpid() != {os.getpid()}:
    (second if first.exists() else first).touch()
    {in_worker}
else:
    deadline = time.monotonic() + 120
    while not second.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
{REAL_KERNEL.format("os.getpid()")}"""
    sources = [f"{template}# {number}" for number in range(2 * MIN_KERNELS_PER_PROCESS)]
    compile_all(sources, processes=2)
    return sources


def test_a_worker_returns_its_code_without_a_writable_cache(root, monkeypatch):
    put(root / "file")
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(root / "file" / "cache"))
    assert len(set(map(compiler_of, compile_with_a_worker("pass")))) == 2


@pytest.mark.parametrize(
    "fault",
    ["os._exit(1)", "print('c0de')", "os.close(0)"],
    ids=["dies", "prints", "stops reading"],
)
def test_a_kernel_that_a_worker_fails_on_compiles_on_load(fault):
    for source in compile_with_a_worker(f"second.touch(); {fault}"):
        assert compiler_of(source) > 0


@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_worker_exits_after_its_current_kernel_when_its_parent_ends(name, root):
    stop = signal.Signals[name]
    sources = [f"{HELD_KERNEL}# {number}" for number in range(2 * MIN_KERNELS_PER_PROCESS)]
    script = f"from netcli.backends.cpu.workers import compile_all; compile_all({sources!r}, 2)"
    parent = psutil.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
    family = [parent]
    try:
        wait_until(lambda: len(list(root.glob("*.held"))) == 2)
        family += parent.children()
        parent.send_signal(stop)
        for process in family:
            (root / f"{process.pid}.held").unlink()
            wait_until(lambda process=process: has_ended(process))
    finally:
        for process in itertools.filterfalse(has_ended, family):
            process.kill()
    assert len(family) == 2
    assert parent.wait() == -stop
