"""Opening a file, which may be compressed, with any failure as an `InputError`."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import Any

from netcli.errors import InputError, Place, Problem, did_you_mean, input_error, listed, quoted
from netcli.system.npy import MAX_DEFLATION

GZIP_MAGIC = b"\x1f\x8b"
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
MIN_UNPACKED_LIMIT = 2**28  # bytes that any file may unpack to, however small it is
SYSTEM_NAMES = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "$Recycle.Bin"}
    | {"System Volume Information", "Thumbs.db", "desktop.ini", "Desktop.ini"}
)

_TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".data", ".json", ".jsonl", ".ndjson", ".parquet", ".pq"}
    | {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
)
DOCUMENT_NAME = re.compile(r"read.?me|licen[cs]e|.*\.(md|pdf|html?|docx?|names)$", re.IGNORECASE)


class MissingFileError(InputError):
    """A file does not exist. Callers replace the hint, which depends on who named the file."""


@contextmanager
def open_file(
    path: Path, named_at: Place | None = None
) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open a file for reading its unpacked bytes. `named_at` is where a config names it."""
    try:
        with path.open("rb") as file:
            yield _unpacked(file, path)
    except FileNotFoundError:
        siblings = sorted(sibling.name for sibling in path.parent.glob("*"))
        hint = did_you_mean(path.name, filterfalse(is_system_name, siblings))
        raise MissingFileError(Problem(f"{path} does not exist", named_at, help=hint)) from None
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        raise _damaged_error(path) from None
    except OSError as error:
        if error.errno is None and path.suffix.lower() in PACKED_SUFFIXES:  # as bz2 reports it
            raise _damaged_error(path) from None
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
    growth = (
        MAX_DEFLATION
        if isinstance(stream, gzip.GzipFile) or path.suffix.lower() in PACKED_SUFFIXES
        else 1
    )
    return growth * path.stat().st_size if path.is_file() else math.inf


def is_packed(path: Path) -> bool:
    with open_file(path) as stream:
        return isinstance(stream, gzip.GzipFile) or path.suffix.lower() in PACKED_SUFFIXES


def unpacks_to_more(path: Path, size: int, named_at: Place | None = None) -> bool:
    """Whether a file holds more than `size` bytes. A pipe does not, since reading uses it up."""
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        return False
    with open_file(path, named_at) as stream:
        while size >= 0 and (block := stream.read(2**20)):
            size -= len(block)
    return size < 0


def is_system_name(name: str) -> bool:
    """Whether a file or folder is hidden, is an Office lock file, or belongs to the system."""
    return name.startswith((".", "~$")) or name in SYSTEM_NAMES


def suffix_of(path: Path) -> str:
    """Return the lower-case suffix of what a file holds: `.csv` for `a.csv.gz`, or a zip of it."""
    name = PurePosixPath(path.name.lower())
    if name.suffix == ".zip":
        with suppress(OSError, zipfile.BadZipFile, InputError), zipfile.ZipFile(path) as archive:
            return PurePosixPath(_only_member(archive, path).filename).suffix.lower()
    return (PurePosixPath(name.stem) if name.suffix in PACKED_SUFFIXES else name).suffix


class _Limited(io.RawIOBase):
    """Unpacked bytes, held to the ratio that gzip can reach. A bzip2 file can reach millions."""

    def __init__(self, stream: Any, path: Path) -> None:
        self._stream, self._path, self._count = stream, path, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self._count += count
        _check_unpacked_size(self._count, self._path)
        return count


def _check_unpacked_size(size: int, path: Path) -> None:
    if size > MIN_UNPACKED_LIMIT and size > MAX_DEFLATION * path.stat().st_size:
        message = f"this file unpacks to over {MAX_DEFLATION:,} times its size"
        raise input_error(message, Place(str(path)), help="if that is right, unpack it first")


def _unpacked(file: io.BufferedReader, path: Path) -> io.BufferedReader | gzip.GzipFile:
    if file.peek(2).startswith(GZIP_MAGIC):
        return gzip.GzipFile(fileobj=file)
    if (suffix := path.suffix.lower()) in (".bz2", ".xz"):
        stream = bz2.BZ2File(file) if suffix == ".bz2" else lzma.LZMAFile(file)  # noqa: SIM115
        return io.BufferedReader(_Limited(stream, path))
    if suffix != ".zip":
        return file
    try:
        member = _only_member(archive := zipfile.ZipFile(file), path)
        _check_unpacked_size(member.file_size, path)
        return io.BufferedReader(_Limited(archive.open(member), path))
    except RuntimeError:
        message = "this zip file has a password, or an unusual kind of compression"
        raise input_error(message, Place(str(path)), help="unzip it first") from None


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    """Return the one data file in an archive, which may also have documents and system files."""
    members = {
        name: member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(map(is_system_name, (name := PurePosixPath(member.filename)).parts))
        and not DOCUMENT_NAME.match(name.name)
    }
    names = [name for name in members if name.suffix.lower() in _TABLE_SUFFIXES] or list(members)
    if len(names) != 1:
        held = listed((quoted(str(name)) for name in names), most=8)
        message = f"this zip file holds {held or 'no data'}, rather than one table"
        raise input_error(
            message, Place(str(path)), help="unzip it, and name the file or folder to read"
        )
    return members[names[0]]


def _damaged_error(path: Path) -> InputError:
    kind = {".bz2": "bzip2", ".xz": "xz", ".zip": "zip"}.get(path.suffix.lower(), "gzip")
    message = f"this {kind} file is cut short or damaged"
    return input_error(message, Place(str(path)), help="copy or download it again")
