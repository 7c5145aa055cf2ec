"""Paths that are glob patterns, such as `parts/2024-*.csv`."""

import os
import re
from pathlib import Path

_WILDCARD = re.compile(r"[*?]|\[.+\]")


def glob_root(path: Path) -> Path:
    """Return the folder above the first wildcard, or `path` itself if it is not a pattern.

    A name that exists is never a pattern, whatever characters it has.
    """
    for prefix in (*reversed(path.parents), path):
        if _WILDCARD.search(prefix.name) and not os.path.lexists(prefix):
            return prefix.parent
    return path


def is_glob(path: Path) -> bool:
    return glob_root(path) != path


def glob_matches(path: Path) -> list[Path]:
    """Return the files and folders that a pattern matches, in no particular order."""
    root = glob_root(path)
    # Before Python 3.13, `**.csv` is an error.
    parts = (x if x == "**" else re.sub(r"\*+", "*", x) for x in path.relative_to(root).parts)
    return list(root.glob("/".join(parts)))
