"""Files to bytes, and bytes to text."""

import codecs
import gzip
import io
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

import numpy as np

from netcli.datasets.tokens import normalised
from netcli.errors import InputError, Place, Problem, did_you_mean, input_error
from netcli.system.npy import MAX_DEFLATION

GZIP_MAGIC = b"\x1f\x8b"
# Left to choose among all encodings, the detector takes short Western files for Asian ones.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
BLOCK_BYTES = 2**22  # of the first block, which is studied closely; the others are larger
BLOCK_GROWTH = 4
SYSTEM_NAMES = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "$Recycle.Bin"}
    | {"System Volume Information", "Thumbs.db", "desktop.ini", "Desktop.ini"}
)


class MissingFileError(InputError):
    """Told apart because its hint depends on who named the file."""


class NeverInFileError(MissingFileError):
    """The rows came from Python, so there is no file to restore."""


def read_bytes(path: Path, named_at: Place | None, most: int = -1) -> bytes:
    """A file's content, unpacked if it is gzipped. `named_at` is where the config names it."""
    with opened(path, named_at) as stream:
        content = stream.read(most)
    if not content:
        raise empty_file(path)
    return content


def empty_file(path: Path) -> InputError:
    return input_error("this file is empty", Place(str(path)))


def most_bytes(path: Path, stream: io.BufferedIOBase) -> float:
    """All that `stream` could give, known without reading it. A pipe has no such bound."""
    growth = MAX_DEFLATION if isinstance(stream, gzip.GzipFile) else 1
    return growth * path.stat().st_size if path.is_file() else math.inf


def read_lines(path: Path) -> Iterator[str]:
    """A file's text as `decode` gives it, in blocks of whole lines that each end with a break."""
    held = ""  # a block waits for the next, so that a last line with no break can join it
    for text in filter(None, _decoded(path)):
        # A final carriage return may yet be followed by its line feed.
        end = held.rfind("\n") + 1
        end = max(end, held.rfind("\r", end, -1) + 1)
        if end:
            yield normalised(held[:end])
        held = held[end:] + text
    if held:
        yield normalised(held if held.endswith("\n") else held + "\n")


def is_system_name(name: str) -> bool:
    """Whether a file or folder is hidden, is an Office lock file, or belongs to the system."""
    return name.startswith((".", "~$")) or name in SYSTEM_NAMES


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def decode(content: bytes, file: str) -> str:
    """The text in one spelling, however it was saved."""
    return normalised(_without_nulls(content.decode(_encoding_of(content, file)), file))


@contextmanager
def opened(path: Path, named_at: Place | None) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """As `read_bytes` reads it, with any failure as an `InputError`."""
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


def _decoded(path: Path) -> Iterator[str]:
    """The first block that is not plain ASCII shows the encoding."""
    decoder, file = None, str(path)
    try:
        for block, size in _blocks(path):
            if decoder is None and (text := _as_ascii(block)) is not None:
                yield text
                continue
            if decoder is None:  # a line break ends a character in all but UTF-16 and UTF-32
                sample = bytes(block)
                encoding = _encoding_of(sample[:size] if b"\0" in sample else sample, file)
                decoder = codecs.getincrementaldecoder(encoding)()
            yield _without_nulls(decoder.decode(block), file)
        if decoder:
            yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise _not_text(file) from None


def _blocks(path: Path) -> Iterator[tuple[memoryview, int]]:
    """Each block runs on from its size to a line break. All share one buffer, to spare copies."""
    size, most = BLOCK_BYTES, BLOCK_GROWTH * BLOCK_BYTES
    buffer = np.empty(most + BLOCK_BYTES, np.uint8).data
    with opened(path, None) as stream:
        while count := stream.readinto(buffer[:size]):
            tail = stream.readline(BLOCK_BYTES)
            buffer[count : count + len(tail)] = tail
            yield buffer[: count + len(tail)], count
            size = most


def _as_ascii(block: memoryview) -> str | None:
    try:
        text = str(block, "ascii")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def _encoding_of(content: bytes, file: str) -> str:
    import charset_normalizer  # slow to import, and arrays have no need of it

    # Tables are mostly digits and punctuation, which the detector's usual threshold calls noise.
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10)
    # Nothing is valid UTF-8 by chance, though the detector may like its bytes better as letters.
    if b"\0" not in content and any(match.encoding == "utf_8" for match in matches):
        return "utf_8_sig"
    if (best := matches.best()) is None:
        raise _not_text(file)
    return "utf_8_sig" if best.encoding == "utf_8" else best.encoding


def _without_nulls(text: str, file: str) -> str:
    if "\0" in text:
        raise _not_text(file)
    return text


def _not_text(file: str) -> InputError:
    return input_error(
        "this file is not text, or not in an encoding that netcli reads",
        Place(file),
        help="save it as plain text or CSV, in UTF-8",
    )
