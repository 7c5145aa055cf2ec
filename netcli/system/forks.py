"""Detects a forked process, such as a worker of a `multiprocessing.Pool`.

A fork copies a library's thread pool without its threads, so Polars and OpenMP would deadlock.
"""

import os
import sys

_inherited: "set[str]" = set()


def is_inherited(module: str) -> bool:
    """Return whether this process was forked from one that had imported `module`."""
    return module in _inherited


if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _inherited.update(sys.modules))
