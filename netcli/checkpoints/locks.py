"""Choosing a run's folder, and locking it against other processes."""

import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from netcli.checkpoints.run_folder import RUNS, RunFolder, reporting_write_errors
from netcli.errors import input_error
from netcli.system.interrupts import uninterrupted
from netcli.system.ranks import SINGLE_PROCESS, Ranks

LOCK = ".lock"


def latest_run(config: Path) -> Path | None:
    """Return the run that `config` belongs to, or else the newest run named after it."""
    if config.name == "config.yaml" and RunFolder(config.parent).latest:
        return config.parent
    pattern = re.compile(rf"{re.escape(config.stem)}(-[0-9]+)?")
    runs = [path for path in RUNS.glob("*/") if pattern.fullmatch(path.name)]
    return max(runs, key=lambda path: path.stat().st_mtime_ns, default=None)


@contextmanager
def locked_run_folder(
    requested: Path | None, name: str = "run", ranks: Ranks = SINGLE_PROCESS
) -> Iterator[RunFolder]:
    """Lock and yield the `requested` folder, or else a new `runs/<name>`, numbered if taken."""
    with ExitStack() as stack:
        yield RunFolder(
            ranks.run_and_broadcast(lambda: stack.enter_context(_locked(requested, name))), ranks
        )


@contextmanager
def _locked(requested: Path | None, name: str) -> Iterator[Path]:
    """Create and lock a folder. On exit, remove the folders created here if they are empty.

    The operating system releases the lock if the process dies.
    """
    target = requested or RUNS
    created = [folder for folder in (target, *target.parents) if not folder.exists()]
    with reporting_write_errors(target):
        if not (path := requested):
            created.insert(0, path := _new_folder(name))
        path.mkdir(parents=True, exist_ok=True)
        try:
            (lock := FileLock(path / LOCK)).acquire(blocking=False)
        except Timeout:
            hint = "wait for it to end, or choose another folder with --out"
            raise input_error(f"another process is training in {path}", help=hint) from None
    try:
        yield path
    finally:
        with uninterrupted():
            with suppress(OSError):  # before the release, so nobody locks a deleted file
                (path / LOCK).unlink()
            lock.release()
            if sys.platform == "win32":  # Windows never deletes an open file, so this is safe
                with suppress(OSError):
                    (path / LOCK).unlink()
            with suppress(OSError):
                for folder in created:
                    folder.rmdir()


def _new_folder(name: str) -> Path:
    for number in itertools.count(1):
        path = RUNS / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)  # atomic, so two runs never get the same folder
            break
    return path
