"""Reads `.npy` and `.npz` files without trusting any size that they declare.

`numpy.load` allocates whatever a header asks for, and checks a CRC only if it reads to a member's
end.
"""

import io
import math
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import IO

import numpy as np

from netcli.errors import counted

NPY_MAGIC, ZIP_MAGIC = b"\x93NUMPY", b"PK\3\4"
MAX_DEFLATION = 1032  # the highest compression ratio that gzip or zip can reach
MAX_HEADER_BYTES = 10_000  # NumPy's own limit
LOCAL_HEADER_BYTES = 30  # before a zip member's name and content
BLOCK_BYTES = 2**20

Stream = IO[bytes] | io.BufferedIOBase


class CorruptFileError(Exception):
    """The file is damaged. The message is a clause that says how, such as "it is empty"."""


class TruncatedFileError(CorruptFileError):
    pass


class UnsupportedFormatError(Exception):
    """The file is intact, but does not hold plain NumPy arrays. The message is a clause."""


class PickledArrayError(UnsupportedFormatError):
    pass


@dataclass(frozen=True)
class Header:
    """An array file's header, which takes up its first `length` bytes."""

    length: int
    dtype: np.dtype
    shape: tuple[int, ...]
    is_fortran: bool = False

    @property
    def expected_bytes(self) -> int:
        return self.length + math.prod(self.shape) * self.dtype.itemsize

    def check_size(self, limit: float) -> None:
        """Raise unless the declared array fits in a file of `limit` bytes."""
        if self.expected_bytes > limit:
            raise self._truncated_error(f"at most {counted(int(limit), 'byte')}")

    def read(self, stream: Stream) -> np.ndarray:
        """Read the array that follows the header, allocating only as its bytes arrive."""
        content, size = bytearray(), self.expected_bytes - self.length
        while block := stream.read(min(BLOCK_BYTES, size - len(content))):
            content += block
        if len(content) < size:
            raise self._truncated_error(counted(self.length + len(content), "byte"))
        if self.dtype.kind == "U" and not _is_unicode(content, self.dtype):
            raise CorruptFileError("its text is not Unicode")
        try:
            values = np.frombuffer(content, self.dtype)
            return values.reshape(self.shape, order="F" if self.is_fortran else "C")
        except (TypeError, ValueError):
            raise CorruptFileError("no array can have the shape and type in its header") from None

    def _truncated_error(self, held: str) -> TruncatedFileError:
        size = self.expected_bytes
        expected = f"{size:,}" if size < 2**64 else "more than any disk holds"
        return TruncatedFileError(f"it has {held}, but its header promises {expected}")


def read_more(stream: Stream, start: bytes, count: int) -> bytes:
    """Return `start`, the part of a header read so far, and the next `count` bytes."""
    if len(content := start + stream.read(count)) < len(start) + count:
        raise TruncatedFileError(
            f"it has {counted(len(content), 'byte')}, and ends within its header"
        )
    return content


def read_npy_header(stream: Stream) -> Header:
    if stream.read(len(NPY_MAGIC)) != NPY_MAGIC:
        raise UnsupportedFormatError("it is not an .npy array")
    start = read_more(stream, NPY_MAGIC, 2)
    version, opening = start[-2], len(start)
    start = read_more(stream, start, 2 if version == 1 else 4)
    length = int.from_bytes(start[opening:], "little")
    if version not in (1, 2, 3) or length > MAX_HEADER_BYTES:
        raise CorruptFileError("its header cannot be read")
    text = read_more(stream, start, length)
    formats = np.lib.format  # version 3 differs from 2 only in how a record's fields are spelled
    parse = formats.read_array_header_1_0 if version == 1 else formats.read_array_header_2_0
    try:
        shape, is_fortran, dtype = parse(io.BytesIO(text[opening:]))
    except (ValueError, TypeError, LookupError, SyntaxError, TokenError, RecursionError):
        raise CorruptFileError("its header cannot be read") from None
    if dtype.hasobject:
        raise PickledArrayError("it holds Python objects")
    if min(shape, default=0) < 0:
        raise CorruptFileError("its header gives a negative size")
    return Header(len(text), dtype, shape, is_fortran)


class Npz:
    """The arrays of a zip file, each read when it is asked for."""

    def __init__(self, file: IO[bytes]) -> None:
        self.packed_bytes = file.seek(0, io.SEEK_END)
        with _zip_errors():
            if not zipfile.is_zipfile(file):
                raise TruncatedFileError(
                    "it ends before its list of arrays" if file.tell() else "it is empty"
                )
            self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        self._members = {member.filename.removesuffix(".npy"): member for member in members}
        # A wrong length in one directory entry makes the later entries parse as its comment.
        has_lost_some = any(b"PK\1\2" in member.comment for member in members)
        if has_lost_some or len(self._members) < len(members):
            raise CorruptFileError("its list of arrays hides some, or repeats a name")
        end = self.packed_bytes
        for member in sorted(members, key=lambda member: -member.header_offset):
            if not 0 <= member.header_offset <= end - member.compress_size - LOCAL_HEADER_BYTES:
                raise CorruptFileError("its arrays overlap, or lie outside it")
            end = member.header_offset

    @property
    def sizes(self) -> dict[str, int]:
        """Each array's uncompressed size in bytes. No more than that is ever read."""
        return {name: member.file_size for name, member in self._members.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        with self._open(name) as (header, stream):
            return header.read(stream)

    def header(self, name: str) -> Header:
        with self._open(name) as (header, _):
            return header

    def blocks(self, name: str, size: int) -> Iterator[np.ndarray]:
        """Yield an array's elements as they are stored, `size` at a time."""
        with self._open(name) as (header, stream):
            for start in range(0, count := math.prod(header.shape), size):
                yield replace(header, shape=(min(size, count - start),)).read(stream)

    @contextmanager
    def _open(self, name: str) -> Iterator[tuple[Header, Stream]]:
        member = self._members[name]
        try:
            # Python unpacks the other methods with no bound on their output.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise CorruptFileError("it is compressed in a way that NumPy never uses")
            with _zip_errors(), self._zip.open(member) as stream:
                yield _checked_header(stream, member), stream
        except CorruptFileError as error:  # the zip file itself is not truncated
            raise CorruptFileError(f"in {name!r}, {error}") from None
        except UnsupportedFormatError as error:
            raise type(error)(f"in {name!r}, {error}") from None


def _checked_header(stream: Stream, member: zipfile.ZipInfo) -> Header:
    try:
        header = read_npy_header(stream)
    except UnsupportedFormatError:
        while stream.read(BLOCK_BYTES):  # the CRC tells whether it is only damaged
            pass
        raise
    header.check_size(min(member.file_size, MAX_DEFLATION * member.compress_size))
    if header.expected_bytes < member.file_size:
        raise CorruptFileError("it holds more than its header promises")
    return header


def _is_unicode(content: bytearray, dtype: np.dtype) -> bool:
    points = np.frombuffer(content, np.dtype(np.uint32).newbyteorder(dtype.byteorder))
    high = points[points >= 0xD800]
    return bool(((high > 0xDFFF) & (high <= sys.maxunicode)).all())  # excludes surrogates


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise CorruptFileError(str(error)[:200] or "it ends too soon") from None
