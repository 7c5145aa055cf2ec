"""Delimited text as records: where each row starts and ends, and how many cells it has."""

import importlib.util
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType

import numpy as np

from netcli.errors import InputError, Place, input_error, quoted
from netcli.readers.column import Cells, TextCells, factorize

NEWLINE, QUOTE = ord("\n"), ord('"')
MAX_CELL_CHARACTERS = 2**31 - 1  # the largest C long on Windows


@dataclass(frozen=True, eq=False)
class Records:
    """Whole rows of UTF-8, in which every quote is placed as RFC 4180 says."""

    content: bytes
    separator: str
    ends: np.ndarray  # the offset after each row's line break
    widths: np.ndarray  # the number of cells in each row
    lines: np.ndarray  # the line on which each row starts

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], self.ends[:-1]])[: len(self)]

    @cached_property
    def is_empty(self) -> np.ndarray:
        """Whether each row holds nothing but separators, spaces and empty quotes."""
        blank = b' \t\n"' + self.separator.encode()
        is_blank = np.isin(np.arange(256), list(blank))
        data = np.frombuffer(self.content, np.uint8)
        second = np.minimum(self.starts + 1, self.ends - 1)
        is_empty: np.ndarray = is_blank[data[self.starts]] & is_blank[data[second]]
        for row in np.flatnonzero(is_empty).tolist():
            text = self.text(row)
            is_empty[row] = not text.strip(blank) and b'"""' not in text
        return is_empty

    def text(self, row: int) -> bytes:
        return self.content[self.starts[row] : self.ends[row]]

    def take(self, is_kept: np.ndarray) -> "Records":
        if is_kept.all():
            return self
        sizes = self.ends - self.starts
        content = np.frombuffer(self.content, np.uint8)[np.repeat(is_kept, sizes)].tobytes()
        ends = np.cumsum(sizes[is_kept])
        return Records(content, self.separator, ends, self.widths[is_kept], self.lines[is_kept])

    def last(self, count: int) -> "Records":
        if count >= len(self):
            return self
        rows, offset = slice(len(self) - count, None), int(self.ends[-count - 1])
        content, ends = self.content[offset:], self.ends[rows] - offset
        return Records(content, self.separator, ends, self.widths[rows], self.lines[rows])

    def followed_by(self, other: "Records") -> "Records":
        return Records(
            self.content + other.content,
            self.separator,
            np.concatenate([self.ends, other.ends + len(self.content)]),
            np.concatenate([self.widths, other.widths]),
            np.concatenate([self.lines, other.lines]),
        )

    def resized(self, is_chosen: np.ndarray, width: int) -> "Records":
        """Return the rows with `width` cells in each chosen one, unless that would lose a value."""
        if not (is_chosen := is_chosen & (self.widths != width)).any():
            return self
        texts, widths = list(map(self.text, range(len(self)))), self.widths.copy()
        for row in np.flatnonzero(is_chosen).tolist():
            lacking, text = width - int(widths[row]), texts[row][:-1].rstrip(b" ")
            if text.endswith(spare := self.separator.encode() * -lacking):
                texts[row] = text.removesuffix(spare) + self.separator.encode() * lacking + b"\n"
                widths[row] = width
        ends = np.cumsum(list(map(len, texts)))
        return Records(b"".join(texts), self.separator, ends, widths, self.lines)

    def rows(self, width: int = 0) -> list[list[str]]:
        """Return each row's cells, stripped, and padded to `width` or to the widest row."""
        width = int(self.widths.max(initial=width))
        text = io.StringIO(self.content.decode(), newline="\n")
        rows = _csv_module().reader(text, delimiter=self.separator)
        return [[*map(str.strip, row), *[""] * (width - len(row))] for row in rows]

    def columns(self, positions: Sequence[int]) -> dict[int, Cells]:
        """Return some columns as text, by way of Python's `csv` module."""
        columns, blank = dict(enumerate(zip(*self.rows(), strict=True))), [""] * len(self)
        return {at: TextCells(*factorize(columns.get(at, blank))) for at in positions}


def read_records(
    blocks: Iterator[bytes], separator: str, file: str, line: int
) -> Iterator[Records]:
    """Yield the rows of each block of lines. The first block starts on `line`."""
    unfinished: list[bytes] = []  # a row with a quoted cell that goes on in a later block
    for block in blocks:
        if unfinished and b'"' not in block.replace(b'""', b""):
            unfinished.append(block)
            continue
        content = _with_regular_quotes(b"".join([*unfinished, block]), separator, file, line)
        data = np.frombuffer(content, np.uint8)
        line_ends, is_separator = np.flatnonzero(data == NEWLINE), data == ord(separator)
        last_lines = np.arange(len(line_ends))
        if b'"' in content:
            is_quoted = np.logical_xor.accumulate(data == QUOTE)
            is_separator &= ~is_quoted
            last_lines = np.flatnonzero(~is_quoted[line_ends])
        end = int(line_ends[last_lines[-1]]) + 1 if len(last_lines) else 0
        unfinished = [content[end:]] if end < len(content) else []
        if end:
            widths = np.diff(_count_before(is_separator, line_ends[last_lines]), prepend=0) + 1
            lines = line + np.concatenate([[0], last_lines[:-1] + 1])
            yield Records(content[:end], separator, line_ends[last_lines] + 1, widths, lines)
            line += int(last_lines[-1]) + 1
    if unfinished:
        raise _unclosed_quote_error(unfinished[0], 0, file, line)


def has_regular_quotes(data: np.ndarray, separator: str) -> bool:
    """Whether every quote in some lines is at the edge of a cell, or is doubled."""
    quotes = np.flatnonzero(data == QUOTE)
    # The content ends with a line break, so index -1 also serves as the one before the start.
    neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    return bool(np.isin(neighbours, [NEWLINE, QUOTE, ord(separator)]).all())


def _with_regular_quotes(content: bytes, separator: str, file: str, line: int) -> bytes:
    """Drop the spaces around quoted cells, and quote the cells that hold a bare `"`, as `5"`."""
    if b'"' not in content or has_regular_quotes(np.frombuffer(content, np.uint8), separator):
        return content

    def repair(cell: re.Match[bytes]) -> bytes:
        if cell["stray"]:
            raise _unclosed_quote_error(content, cell.start(), file, line)
        return cell["quoted"] or cell["open"] or b'"%s"' % cell[0].replace(b'"', b'""')

    end, pad = re.escape(separator) + r"\n", "" if separator == " " else " *+"
    inside = '"(?:[^"]++|"")*+'
    pattern = (
        rf'(?<![^{end}])(?:{pad}(?:(?P<quoted>{inside}"){pad}(?=[{end}])|(?P<open>{inside}\Z)'
        rf'|(?P<stray>"))|[^{end}"]*+"[^{end}]*+)'
    )
    return re.sub(pattern.encode(), repair, content)


def _count_before(mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return `cumsum(mask)` just before each position. Counting 64 bits at once is far faster."""
    bits = np.packbits(mask, bitorder="little")
    words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word, offset = np.divmod(positions, 64)
    return np.asarray(totals[word] - np.bitwise_count(words[word] >> offset.astype(np.uint64)))


def _unclosed_quote_error(content: bytes, offset: int, file: str, line: int) -> InputError:
    start = content.rfind(b"\n", 0, offset) + 1
    text = content[start : content.find(b"\n", start)].decode()
    return input_error(
        f"a quote does not close where its cell ends: {quoted(text)}",
        Place(file, line + content.count(b"\n", 0, start)),
        help='put quotes around the whole cell, and write a quote inside it as `""`; or read '
        "quotes as text, with `{path: FILE, quote: none}`",
    )


@cache
def _csv_module() -> ModuleType:
    """Return a separate instance of the csv parser, as `csv.field_size_limit` is process-wide."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(MAX_CELL_CHARACTERS)
    return module
