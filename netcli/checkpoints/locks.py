"""Which folder a run gets, and the lock that keeps every other process out of it."""

import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from netcli.checkpoints.run_folder import RUNS, RunFolder, writing
from netcli.errors import input_error
from netcli.system.interrupts import uninterrupted
from netcli.system.ranks import SINGLE_PROCESS, Ranks

LOCK = ".lock"


def latest_run(config: Path) -> Path | None:
    """The run whose own `config.yaml` this is, or else the newest of those named after it."""
    if config.name == "config.yaml" and RunFolder(config.parent).latest:
        return config.parent
    pattern = re.compile(rf"{re.escape(config.stem)}(-[0-9]+)?")
    runs = [path for path in RUNS.glob("*/") if pattern.fullmatch(path.name)]
    return max(runs, key=lambda path: path.stat().st_mtime_ns, default=None)


@contextmanager
def claimed(
    requested: Path | None, name: str = "run", ranks: Ranks = SINGLE_PROCESS
) -> Iterator[RunFolder]:
    """`chosen`, or else a new `runs/<name>`, numbered if that is taken."""
    with ExitStack() as stack:
        yield RunFolder(
            ranks.run_and_broadcast(lambda: stack.enter_context(_locked(requested, name))), ranks
        )


@contextmanager
def _locked(requested: Path | None, name: str) -> Iterator[Path]:
    """Folders that were made for it go again if they stay empty. The system frees a dead lock."""
    target = requested or RUNS
    created = [folder for folder in (target, *target.parents) if not folder.exists()]
    with writing(target):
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
            with suppress(OSError):  # while it is held, so that nobody locks a file that then goes
                (path / LOCK).unlink()
            lock.release()
            if sys.platform == "win32":  # which deletes no open file, so this is as safe
                with suppress(OSError):
                    (path / LOCK).unlink()
            with suppress(OSError):
                for folder in created:
                    folder.rmdir()


def _new_folder(name: str) -> Path:
    for number in itertools.count(1):
        path = RUNS / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)  # which claims it, even against a run of the same moment
            break
    return path
