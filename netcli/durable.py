"""Writing files so that a crash or a power cut leaves the old one or the new, whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


def sync(file: IO[Any]) -> None:
    """Wait until the disk has what was written. A full one may say so only now."""
    file.flush()
    os.fsync(file.fileno())


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


@contextmanager
def replacing(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """A file that replaces `path` all at once, if the block ends well."""
    partial = partial_path(path)
    partial.unlink(missing_ok=True)  # a link by that name would be written through
    try:
        with partial.open(mode, **options) as file:
            yield file
            sync(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
