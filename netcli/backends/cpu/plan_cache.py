"""Keeps each program's table on disk, so that a second launch does not plan it again."""

import functools
import pickle
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import netcli
from netcli.backends.cpu import cache
from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.rendering.code import is_checked
from netcli.backends.cpu.table import Table, TableWriter
from netcli.backends.cpu.target import cpu_target
from netcli.backends.store import digest
from netcli.compiler import Planner
from netcli.compiler.cost_model import CACHE_BYTES
from netcli.compiler.fingerprint import fingerprint
from netcli.graph import Program

MIN_STORED_KERNELS = 8  # fewer are planned in no time
MAX_STORED_BYTES = 32 << 20  # a long loop's table could crowd out the kernels
PLANNING_PACKAGES = ("graph", "ops", "compiler", "backends")


@functools.cache
def _planner_version() -> str:
    root = Path(netcli.__file__).parent
    files = sorted(path for name in PLANNING_PACKAGES for path in (root / name).rglob("*.py"))
    return digest(b"".join(path.read_bytes() for path in files))


class PlanCache:
    def __init__(self, threads: int, uses_bfloat16: bool) -> None:
        self._threads, self._uses_bfloat16 = threads, uses_bfloat16
        self._plan = Planner(cpu_target(threads, uses_bfloat16))
        self._found: WeakKeyDictionary[Program, tuple[str, Table | None]] = WeakKeyDictionary()

    def bytes_for(self, program: Program) -> int:
        """Return the memory that `program` needs, without writing a table that may not fit."""
        _, table = self._look_up(program)
        return table.total_bytes if table else self._plan(program).bytes_for(self._threads)

    def table(self, program: Program) -> Table:
        name, table = self._look_up(program)
        if not table:
            table = TableWriter(self._plan(program), self._threads).write()
            self._found[program] = name, table
            is_slow = len(table.calls) >= MIN_STORED_KERNELS
            if name and is_slow and len(stored := pickle.dumps(table)) <= MAX_STORED_BYTES:
                cache.store.write(name, stored)
        return table

    def _look_up(self, program: Program) -> tuple[str, Table | None]:
        """Return the program's name in the store, if it can have one, and its table, if known."""
        if program not in self._found:
            name, table = "", None
            if graph := fingerprint(program):
                machine = host_vectors(), CACHE_BYTES
                settings = self._threads, self._uses_bfloat16, is_checked()
                key = graph, _planner_version(), machine, settings
                name = f"plan_{digest(repr(key).encode())}"
                with suppress(Exception):  # as when it is missing, or from another NumPy
                    table = pickle.loads(cache.store.read(name))
            self._found[program] = name, table
        return self._found[program]
