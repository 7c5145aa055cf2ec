"""Decoding a text file, whatever encoding and line endings it was saved with."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from netcli.errors import InputError, Place, input_error
from netcli.readers.files import open_file

FIRST_BLOCK_BYTES = 2**19
BLOCK_BYTES = 2**23
PIECE_BYTES = 2**20
MIN_CONFIDENCE = 0.012  # below this, chardet has seen too few accents to tell code pages apart
WESTERN = "cp1252"

_NON_ASCII_CELL = re.compile(rb"(?<![^,;\0-\x1f])[^,;\0-\x1f\x80-\xff]*+[\x80-\xff][^,;\0-\x1f]*+")
_DOUBLE_BYTES = re.compile(rb"(?:\n(?:[\x81-\xff][\x40-\xff])++){2,}")  # as in Shift JIS
_ONLY_SIGNS = re.compile(rb"(?:[\x01-\x7f]|[\x80\xa9\xae\xb0\xb2\xb5](?![\x80-\xff]))*+")


def normalise(text: str) -> str:
    """Return the text with `\\n` for every line ending, and with its accents composed (NFC)."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def detect_encoding(content: bytes) -> str | None:
    """Return the encoding of some bytes that are not all ASCII, or None if they are not text."""
    import chardet

    # In a table, digits and repeats would drown the few letters that show the encoding.
    cells = dict.fromkeys(_NON_ASCII_CELL.findall(content))
    # The first line break keeps a cell from passing for a byte-order mark or a format's signature.
    sample = content if b"\0" in content else b"\n".join([b"", *cells])
    found = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )
    name, is_unsure = found["encoding"], found["confidence"] < MIN_CONFIDENCE
    if _ONLY_SIGNS.fullmatch(sample):  # `m²` says nothing of the language
        return WESTERN
    return WESTERN if is_unsure and not _DOUBLE_BYTES.fullmatch(sample) else name


@dataclass
class TextFile:
    """A text file. Without an `encoding`, its first block that is not ASCII shows which it has."""

    path: Path
    encoding: str | None = None
    named_at: Place | None = None
    trained_encoding: str | None = None  # a few letters fit many code pages, so this one wins

    def read(self) -> str:
        """Return the whole text, normalised."""
        return normalise(b"".join(self._utf8_blocks()).decode())

    def blocks(self) -> Iterator[bytes]:
        """Yield the normalised text as UTF-8, in blocks of whole lines that each end with `\\n`."""
        partial: list[bytes] = []  # a line that goes on in the next block
        for block in self._utf8_blocks():
            # A final carriage return may yet be followed by its line feed.
            end = block.rfind(b"\n") + 1
            if end := max(end, block.rfind(b"\r", end, -1) + 1):
                yield _normalise_bytes(b"".join([*partial, block[:end]]))
                partial = []
            if end < len(block):
                partial.append(block[end:])
        if partial:
            yield _normalise_bytes(b"".join([*partial, b"\n"]))

    def pieces(self) -> Iterator[bytes]:
        """Yield what `read` returns as UTF-8, in small pieces however long its lines are."""
        rest = b""
        for block in self._utf8_blocks():
            for start in range(0, len(block), PIECE_BYTES):
                rest += block[start : start + PIECE_BYTES]
                end = _last_boundary(rest)
                yield _normalise_bytes(rest[:end])
                rest = rest[end:]
        yield _normalise_bytes(rest)

    def _utf8_blocks(self) -> Iterator[bytes]:
        decoder, size = None, FIRST_BLOCK_BYTES
        with open_file(self.path, self.named_at) as stream:
            while block := stream.read(min(size, BLOCK_BYTES)):
                block += stream.readline(BLOCK_BYTES)
                size = BLOCK_BYTES
                is_ascii = block.isascii() and b"\0" not in block
                if decoder is None and (self.encoding or not is_ascii):
                    decoder = self._decoder(block)
                if decoder is not None:
                    try:
                        block = decoder.decode(block, final=not stream.peek(1)).encode()
                    except UnicodeError as error:
                        raise self._encoding_error(error) from None
                    if b"\0" in block:
                        raise self._not_text_error()
                yield block

    def _decoder(self, block: bytes) -> codecs.IncrementalDecoder:
        if not (name := self.encoding or detect_encoding(block)):
            raise self._not_text_error()
        trained = None if self.encoding else self.trained_encoding
        if trained and not (is_unicode(trained) or is_unicode(name)):
            name = trained
        self.encoding = codecs.lookup(name).name.removesuffix("-sig")
        return codecs.getincrementaldecoder(
            "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        )("replace" if self.encoding == WESTERN else "strict")  # which lacks five bytes

    def _not_text_error(self) -> InputError:
        return input_error(
            "this file is not text",
            Place(str(self.path)),
            help="save it as plain text or CSV, in UTF-8",
        )

    def _encoding_error(self, error: UnicodeError) -> InputError:
        near = b""
        if isinstance(error, UnicodeDecodeError):
            near = error.object[max(error.start - 20, 0) : error.end + 20]
        return input_error(
            f"this file is not all in the encoding {self.encoding}: see {near!r}",
            Place(str(self.path)),
            help="save it in UTF-8, or name its encoding, as in `{path: FILE, encoding: cp1251}`",
        )

    def decisions(self) -> list[str]:
        """Say which code page was detected, since a few letters can fit several."""
        if not self.encoding or is_unicode(self.encoding):
            return []
        if self.encoding in (WESTERN, self.trained_encoding):
            return []
        return [f"the text as {self.encoding}; `encoding` names another"]


def is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def _last_boundary(block: bytes) -> int:
    """Return the offset of the last whole character that cannot join the one before it."""
    for at in range(len(block) - 4, 0, -1):
        if block[at] >> 6 != 0b10 and block[at - 1 : at + 1] != b"\r\n":
            letter = block[at : at + 4].decode(errors="ignore")[0]
            is_jamo = "\u1160" <= letter <= "\u11ff"  # the later parts of a Korean syllable
            if not is_jamo and unicodedata.category(letter) not in ("Mn", "Mc", "Lm"):
                return at
    return 0


def _normalise_bytes(block: bytes) -> bytes:
    if not block.isascii():
        return normalise(block.decode()).encode()
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
