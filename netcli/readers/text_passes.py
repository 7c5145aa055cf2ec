"""Reading a text file several times over, without holding it in memory."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from stat import S_ISREG

from netcli.errors import Place, input_error
from netcli.readers.files import open_file
from netcli.readers.text import PIECE_BYTES, TextFile


class TextPasses:
    """Gives the same normalised text on each pass, as pieces of UTF-8, or else raises."""

    def __init__(self, file: TextFile) -> None:
        self._file, self._version = file, _version(file.path)
        self._held = None if self._version else list(file.pieces())  # a pipe is read only once
        self._is_verbatim = False  # whether the file's bytes are the text's, and need no decoding
        self.digest = ""  # the text's SHA-256, after the first pass

    def first_pass(self) -> Iterator[bytes]:
        digest, size = hashlib.sha256(), 0
        for piece in self.read_from(0):
            digest.update(piece)
            size += len(piece)
            yield piece
        self.digest = digest.hexdigest()
        if self._version and self._version[0] == size:
            with suppress(OSError), self._file.path.open("rb") as stream:
                self._is_verbatim = hashlib.file_digest(stream, "sha256").hexdigest() == self.digest

    def read_from(self, offset: int) -> Iterator[bytes]:
        """Yield the text from this byte on."""
        if self._is_verbatim:
            pieces = _bytes_from(self._file.path, offset)
        else:
            pieces = _skipping(self._held or replace(self._file).pieces(), offset)
        for piece in chain(pieces, [b""]):  # check again at the end, which may have come early
            if _version(self._file.path) != self._version:
                raise input_error(
                    "this file changed as it was read",
                    Place(str(self._file.path)),
                    help="wait until it is complete, or use a copy",
                )
            yield piece


def _version(path: Path) -> tuple[int, int] | None:
    """Return a regular file's size and time of modification."""
    with suppress(OSError):
        if S_ISREG((found := path.stat()).st_mode):
            return found.st_size, found.st_mtime_ns
    return None


def _bytes_from(path: Path, offset: int) -> Iterator[bytes]:
    with open_file(path) as stream:
        stream.seek(offset)
        yield from iter(partial(stream.read, PIECE_BYTES), b"")


def _skipping(pieces: Iterable[bytes], count: int) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[count:]
        count = max(count - len(piece), 0)
