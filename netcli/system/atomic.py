"""Atomic file writes: a crash or a power cut leaves either the old file or the new one intact."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

# Windows cannot replace a file that is open, and a virus scanner opens each new one for a moment.
RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5)


def sync(file: IO[Any]) -> None:
    """Flush `file` to the disk. A full disk may report its error only now."""
    file.flush()
    _sync_descriptor(file.fileno())


def _sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # where `fsync` stops at the drive's cache
        import fcntl

        with suppress(OSError):  # network and FAT volumes do not offer it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def read_prefix(path: Path, length: int = 2**16) -> bytes:
    """Return a file's first bytes, or `b""` if it is not a regular file or cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(length)
    return b""


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def pending_path(path: Path) -> Path:
    """Return where a file's new content waits while another program has the file open."""
    return Path(f"{path}.pending")


def latest_path(path: Path) -> Path:
    """Return `path`, or the pending file that is to replace it."""
    pending = pending_path(path)
    return pending if os.path.isfile(pending) else path  # noqa: PTH113 (this one never raises)


def commit_pending(path: Path) -> None:
    """Move any pending content into place, unless the file is still open elsewhere."""
    if (pending := latest_path(path)) != path:
        with suppress(PermissionError):
            pending.replace(path)


@contextmanager
def atomic_write(
    path: Path, mode: str = "wb", *, allow_pending: bool = False, **options: Any
) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` atomically if the block raises nothing.

    `allow_pending` is for a run's own files: if another program has `path` open, the content is
    left in a pending file. Without it the temporary name is random, as a user's file could have any
    fixed name.
    """
    partial = partial_path(
        path if allow_pending else path.with_name(f"netcli-{os.urandom(6).hex()}")
    )
    partial.unlink(missing_ok=True)  # do not write through a link of that name
    try:
        with partial.open(mode, **options) as file:
            with suppress(OSError):  # a private file stays private
                partial.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR)
            yield file
            sync(file)
        if allow_pending:
            _rename_or_defer(partial, path)
        else:
            _rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            _sync_descriptor(folder)
        finally:
            os.close(folder)


def _rename_or_defer(partial: Path, path: Path) -> None:
    """Rename `partial` to `path`, or to its pending file if `path` is open elsewhere.

    A pending file must never be older than `path`, so once one exists, all writes go through it.
    """
    if latest_path(path) == path:
        with suppress(PermissionError):
            partial.replace(path)
            return
    _rename(partial, pending_path(path))
    commit_pending(path)


def _rename(source: Path, target: Path) -> None:
    for seconds in RETRY_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)
