"""Bounds the kernel cache's size by deleting the least recently used files.

It takes no lock: a run that loses a file only compiles that kernel again.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 512 << 20  # some 25,000 kernels, at up to 20 kB on average

# The folder may also hold a user's files, so only these names are ours to delete.
_GENERATION = re.compile(r"[0-9a-f]{24}")
_KERNEL_FILE = re.compile(
    r"""((?:kernel|plan)_[0-9a-f]{24})
    ( \.code | \.[0-9a-f]+\.partial
    | /(\1\.py | compiled | \d+\.partial | __pycache__/\1\..+)  # an older netcli's folder
    )""",
    re.VERBOSE,
)


def prune(root: Path) -> None:
    total = 0
    for _, size, generation, name in sorted(_kernel_files(root), reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(OSError):
                (generation / name).unlink()
                for folder in Path(name).parents:
                    (generation / folder).rmdir()  # unless something is left in it


def _kernel_files(root: Path) -> Iterator[tuple[float, int, Path, str]]:
    """Yield each cached file's last use, size, generation folder and name in that folder."""
    for generation in root.iterdir():
        if _GENERATION.fullmatch(generation.name):
            for name, status in _files(generation):
                if _KERNEL_FILE.fullmatch(name):
                    yield status.st_mtime, status.st_size, generation, name


def _files(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files under `folder`, skipping links and what another run deletes meanwhile."""
    if folder.is_symlink():
        return
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False):
                    yield prefix + entry.name, entry.stat()
                else:
                    yield from _files(folder / entry.name, f"{prefix}{entry.name}/")
