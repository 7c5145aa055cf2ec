"""Opening a file, which may be gzipped, with any failure as an `InputError`."""

import gzip
import io
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from netcli.errors import InputError, Place, Problem, did_you_mean, input_error
from netcli.system.npy import MAX_DEFLATION

GZIP_MAGIC = b"\x1f\x8b"
SYSTEM_NAMES = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "$Recycle.Bin"}
    | {"System Volume Information", "Thumbs.db", "desktop.ini", "Desktop.ini"}
)


class MissingFileError(InputError):
    """A file does not exist. Callers replace the hint, which depends on who named the file."""


@contextmanager
def open_file(
    path: Path, named_at: Place | None = None
) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open a file for reading its unpacked bytes. `named_at` is where a config names it."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    except FileNotFoundError:
        siblings = sorted(sibling.name for sibling in path.parent.glob("*"))
        hint = did_you_mean(path.name, filterfalse(is_system_name, siblings))
        raise MissingFileError(Problem(f"{path} does not exist", named_at, help=hint)) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise input_error(
            "this gzip file is cut short or damaged",
            Place(str(path)),
            help="copy or download it again",
        ) from None
    except OSError as error:
        if os.path.isdir(path):  # noqa: PTH112 (it never raises); Windows only denies permission
            raise input_error(f"{path} is a folder", named_at, help="name a file in it") from None
        raise input_error(f"cannot read {path}: {error.strerror}", named_at) from None


def read_bytes(path: Path, named_at: Place | None = None, limit: int = -1) -> bytes:
    """Return a file's unpacked content, or its first `limit` bytes. Raise if it is empty."""
    with open_file(path, named_at) as stream:
        content = stream.read(limit)
    if not content:
        raise empty_file_error(path)
    return content


def empty_file_error(path: Path) -> InputError:
    return input_error("this file is empty", Place(str(path)))


def max_bytes(path: Path, stream: io.BufferedIOBase) -> float:
    """Return a bound on what `stream` can give, without reading it. A pipe has none."""
    growth = MAX_DEFLATION if isinstance(stream, gzip.GzipFile) else 1
    return growth * path.stat().st_size if path.is_file() else math.inf


def is_system_name(name: str) -> bool:
    """Whether a file or folder is hidden, is an Office lock file, or belongs to the system."""
    return name.startswith((".", "~$")) or name in SYSTEM_NAMES


def suffix_of(path: Path) -> str:
    """Return the suffix in lower case, without any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
