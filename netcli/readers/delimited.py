"""Reading CSV, TSV and other delimited text.

The first block is split in Python, to find any title and the header, and to see which columns hold
plain numbers. A small file ends there, and never imports Polars. Polars splits the later blocks.
"""

import codecs
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from netcli.errors import InputError, Place, counted, input_error, listed, quoted
from netcli.readers.column import Cells, Column
from netcli.readers.files import is_packed
from netcli.readers.footer import without_footer
from netcli.readers.header import SAMPLE_ROWS, Grid, find_heading, has_header, skip_hint
from netcli.readers.quotes import has_single_quotes, with_lone_quotes, with_quote
from netcli.readers.ragged import evened
from netcli.readers.records import Records, read_records
from netcli.readers.separator import detect_separator
from netcli.readers.table import (
    WHOLE_FILE,
    Span,
    Table,
    TableFile,
    TableOptions,
    checked_header,
    no_rows_error,
    open_text,
)
from netcli.system.threads import prefetch

MIN_HEAD_LINES = 10
MIN_NUMBERED_ROWS = 5
# Work on a block has a cost for each column, so a wide table gets larger blocks.
MIN_BLOCK_ROWS = 2048
MAX_BLOCK_BYTES = 2**26


def open_delimited(path: Path, options: TableOptions, span: Span = WHOLE_FILE) -> TableFile:
    text, file = open_text(path, options), str(path)
    head, blocks, line = _skip_lines(text.blocks(), options.skip)
    separator = options.separator or detect_separator(head.decode(), options.expected_names)
    if separator in '"\r\n' or not separator.isascii():
        raise input_error(f"{quoted(separator)} cannot be a `separator`", Place(file))
    row_bytes = len(head) / max(head.count(b"\n"), 1)
    size = min(int(MIN_BLOCK_ROWS * row_bytes), MAX_BLOCK_BYTES) if len(head) > 2**18 else 0

    quote = options.quote or options.trained_quotes.get(separator)
    if quote == separator:
        raise input_error(
            f"{quoted(separator)} cannot be both `quote` and `separator`", Place(file)
        )
    finds_quotes = not quote and options.revision > 1
    lone_quotes: list[str] = []
    has_single = finds_quotes and has_single_quotes(head, separator)

    def records(head: bytes, later: Iterator[bytes], line: int) -> Iterator[Records]:
        blocks: Iterator[bytes] = chain([head] if head else [], _join(later, size))
        if has_single or quote not in (None, '"'):
            blocks = with_quote(blocks, separator, quote or "'")
        elif finds_quotes and separator == "\t":
            blocks = with_lone_quotes(blocks, head, lone_quotes.append)
        return read_records(blocks, separator, file, line)

    total = path.stat().st_size
    is_wide = (text.encoding or "").startswith(("utf-16", "utf-32"))
    if span != WHOLE_FILE and (is_wide or is_packed(path)):
        total = sum(map(len, open_text(path, options).blocks()))
    table = open_records(
        records(head, blocks, line),
        lambda: records(*_skip_lines(open_text(path, options).blocks(), options.skip)),
        file,
        options,
        separator,
        (span[0] * total, span[1] * total if span[1] < 1 else math.inf),
    )
    read = table.read

    def read_and_note(positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
        yield from read(positions, as_text)
        table.encoding = text.encoding
        table.decisions += [] if options.encoding else text.decisions()
        if has_single:
            table.decisions.append("`'` as the quote around cells; `quote: none` keeps it as text")
        if lone_quotes:
            example = quoted(lone_quotes[0], most=30)
            table.decisions.append(f"the lone quote in {example} as text; `quote` sets the rule")

    table.read = read_and_note
    table.estimated_rows = int(1.1 * (span[1] - span[0]) * total / row_bytes)
    return table


def open_records(
    blocks: Iterator[Records],
    read_again: Callable[[], Iterator[Records]],
    file: str,
    options: TableOptions,
    separator: str,
    offsets: tuple[float, float] = (0, math.inf),
) -> TableFile:
    """Find the table among rows of cells. `separator` is empty if they come from a workbook.

    Only the rows that start between `offsets`, in bytes from the first row, are then read.
    """
    head = next((block for block in blocks if not block.is_empty.all()), None)
    if head is None:
        after = f" after the {counted(options.skip, 'line')} that `skip` passes over"
        raise no_rows_error(file, f"this file has no rows{after if options.skip else ''}")
    top = head.take(~head.is_empty)
    grid = top.rows()
    heading = find_heading(grid, top.lines, options)
    decisions, line = heading.decisions, int(top.lines[heading.rows[-1]])
    header_texts = set(map(top.text, heading.rows))

    blocks = chain([head.take(head.lines >= line)], blocks)
    blocks = without_footer(blocks, read_again, line + bool(heading.is_header), options, decisions)
    if separator and heading.is_header is not False:
        named = max(at + 1 for at, name in enumerate(heading.names) if name or not at)
        blocks = evened(blocks, named, decisions)
    if not (head := next(blocks)):
        raise input_error("`footer` leaves this file no rows", Place(file))
    whole, top = top, head.take(~head.is_empty)
    grid = grid if top.content == whole.content else top.rows()
    names = [""] * _has_row_names(top, grid) + heading.names if separator else heading.names
    grid[0] = [*names, *[""] * len(grid[0])][: len(grid[0])]

    counts = np.bincount(top.widths)
    row_width = int(np.flatnonzero(counts == counts.max())[-1])
    width = max(at + 1 for at, cells in enumerate(zip(*grid, strict=True)) if any(cells) or not at)
    if separator and width < row_width:  # a last column may be empty only at the top
        width = _filled_width(read_again(), width, row_width)
    expected = heading.expected_names
    is_single = width == 1 and (options.allows_one_column or grid[0][0] in expected)
    body = _Body(file, separator, options, width, row_width, is_single, line)
    if is_single:  # an empty line is then a missing value
        top = head.take(head.lines <= top.lines[-1])
        grid = top.rows()
    else:
        body.check_head(top, grid[0][0], len(names) > len(heading.names))
    grid = [row[:width] for row in grid]

    header, is_header = None, heading.is_header
    if has_header(grid, top.lines, file, expected) if is_header is None else is_header:
        header, numbered = checked_header(grid[0], Place(file, line), options.unique_names)
        decisions += numbered
        blocks = chain([head.take(head.lines > line)], blocks)
        # A lone name, or numbered columns, could be matched by a true row.
        if not is_single and not all(map(str.isdigit, grid[0])):
            blocks = _without_headers(blocks, header_texts, decisions)
    else:
        blocks = chain([head], blocks)
    empty_lines: list[int] = []
    rows = body.checked_rows(blocks, empty_lines)
    if (first := next(rows, None)) is None:
        raise no_rows_error(file, "this table has a header but no rows")
    return TableFile(
        file,
        header,
        width,
        partial(body.read, first, rows, offsets),
        separator,
        sample=[cell for row in grid[bool(header) : SAMPLE_ROWS] for cell in row],
        decisions=decisions,
        empty_lines=empty_lines,
        spare=max(row_width - width, 0),
    )


def block_splitter(
    head: dict[int, Cells], as_text: Collection[int], options: TableOptions
) -> tuple[dict[int, Cells], Callable[[Records], dict[int, Cells]]]:
    """Return the first block's columns as later ones will come, and a function to split those."""
    from netcli.readers.splitter import Splitter

    splitter = Splitter(head, as_text, options)
    return splitter.head, splitter.split


@dataclass(frozen=True)
class _Body:
    """The shape that the top of a table sets for all its rows."""

    file: str
    separator: str
    options: TableOptions
    width: int
    row_width: int  # the cells in a row, including any empty ones at its end
    is_single: bool
    first_line: int  # of the one row that `check_head` lets differ by a final separator

    def check_head(self, top: Records, first_cell: str, has_row_names: bool) -> None:
        is_odd = top.widths != self.row_width
        # A header may differ from its rows by a final separator alone.
        is_odd[0] &= min(top.widths[0], self.row_width) + has_row_names < self.width
        if is_odd.any():
            hint = f"{skip_hint(int(top.lines[is_odd.argmin()]))}; or else " if is_odd[0] else ""
            raise self._width_error(top, int(is_odd.argmax()), hint)
        if self.width == 1:
            hint = 'name its separator, as in `{path: FILE, separator: " "}`'
            raise input_error(
                f"this table has only one column, starting with {quoted(first_cell)}",
                Place(self.file, int(top.lines[0])),
                help=hint if self.separator else "check that `sheet` names the right sheet",
            )

    def checked_rows(self, blocks: Iterable[Records], empty_lines: list[int]) -> Iterator[Records]:
        """Yield the blocks that have rows. Empty rows are dropped, and added to `empty_lines`."""
        held: list[Records] = []  # a single column's empty rows count only if a value follows
        for block in filter(None, blocks):
            if not self.is_single:
                empty_lines += block.lines[block.is_empty].tolist()
                block = block.take(~block.is_empty)
                is_odd = (block.widths != self.row_width) & (block.lines != self.first_line)
                if is_odd.any():
                    raise self._width_error(block, int(is_odd.argmax()))
                yield from filter(None, [block])
            elif block.is_empty.all():
                held.append(block)
            else:
                is_kept = block.lines <= block.lines[~block.is_empty][-1]
                yield from filter(None, [*held, block.take(is_kept)])
                held = [block.take(~is_kept)]

    def read(
        self,
        first: Records,
        later: Iterator[Records],
        offsets: tuple[float, float],
        positions: Sequence[int],
        as_text: Collection[int],
    ) -> Iterator[Table]:
        spare = range(self.width, self.row_width)
        cells = first.columns(wanted := [*positions, *spare])
        leading, split = [first, *islice(later, 1)], None
        for block in prefetch(_between(chain(leading, later), *offsets)):
            if split is None and len(leading) > 1:
                cells, split = block_splitter(cells, {*as_text, *spare}, self.options)
            own = cells if block is first else split(block) if split else block.columns(wanted)
            yield self._table(block, own, positions)

    def _table(self, block: Records, cells: dict[int, Cells], positions: Sequence[int]) -> Table:
        if self.is_single and block.widths.max() > self.row_width:
            cells = block.columns(range(int(block.widths.max())))
        for position in cells.keys() - set(positions):
            if not (is_empty := Column("", "", cells[position], block.lines).missing).all():
                raise input_error(
                    f"this row has a value beyond the table's {counted(self.width, 'column')}",
                    Place(self.file, int(block.lines[is_empty.argmin()])),
                    help="remove it, or name its column in a header",
                )
        return Table({position: cells[position] for position in positions}, block.lines)

    def _width_error(self, block: Records, row: int, other_hint: str = "") -> InputError:
        (cells,) = block.take(np.arange(len(block)) == row).rows()
        return input_error(
            f"this row has {counted(len(cells), 'cell')}, where most have {self.row_width:,}: "
            f"{quoted(self.separator.join(cells))}",
            Place(self.file, int(block.lines[row])),
            help=f"{other_hint}correct or remove the row; a cell that holds "
            f"{quoted(self.separator)} needs quotes",
        )


def _between(blocks: Iterator[Records], start: float, end: float) -> Iterator[Records]:
    """Yield the rows whose offset is in `[start, end)`, and read no further."""
    offset = 0
    for block in blocks:
        starts, offset = offset + block.starts, offset + len(block.content)
        if (is_kept := (start <= starts) & (starts < end)).any():
            yield block.take(is_kept)
        if offset >= end:
            return


def _has_row_names(top: Records, grid: Grid) -> bool:
    """Whether the rows start with numbers that the header has no cell for, as R writes them."""
    if len(top) <= MIN_NUMBERED_ROWS or (top.widths[1:] != top.widths[0] + 1).any():
        return False
    are_numbered = all(row[0] == str(number) for number, row in enumerate(grid[1:], 1))
    return are_numbered and any(row[-1] for row in grid)


def _without_headers(
    blocks: Iterator[Records], texts: set[bytes], decisions: list[str]
) -> Iterator[Records]:
    """Drop the rows that repeat the header, as where files were joined end to end."""
    texts, lines = texts | {codecs.BOM_UTF8 + text for text in texts}, []
    for block in blocks:
        is_header = np.isin(block.ends - block.starts, list(map(len, texts)))
        first_bytes = np.frombuffer(block.content, np.uint8)[block.starts]
        is_header &= np.isin(first_bytes, [text[0] for text in texts])
        is_header[is_header] = [block.text(int(row)) in texts for row in np.flatnonzero(is_header)]
        lines += block.lines[is_header].tolist()
        yield block.take(~is_header)
    if lines:
        decisions.append(
            f"left out the header where it repeats (line {listed(map(str, lines), most=3)})"
        )


def _skip_lines(blocks: Iterator[bytes], count: int) -> tuple[bytes, Iterator[bytes], int]:
    """Skip `count` lines. Return the block that follows, the later ones, and its first line."""
    head, line = b"", 1
    for block in blocks:
        if line <= count:
            *skipped, block = block.split(b"\n", min(count + 1 - line, len(block)))
            line += len(skipped)
        if not (head or block.strip()):
            line += block.count(b"\n")
        elif (head := head + block).count(b"\n") >= MIN_HEAD_LINES:
            break
    return head, blocks, line


def _join(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Join consecutive blocks until each has `size` bytes."""
    for block in blocks:
        parts = [block]
        while sum(map(len, parts)) < size and (more := next(blocks, None)):
            parts.append(more)
        yield b"".join(parts)


def _filled_width(blocks: Iterator[Records], width: int, row_width: int) -> int:
    """Return the number of columns up to the last that has a value in any row."""
    for block in blocks:
        block = block.take((block.widths == row_width) & ~block.is_empty)
        padding = block.separator.encode() * (row_width - width) + b"\n"
        if block.content.count(padding) < len(block):
            filled = (at + 1 for row in block.rows() for at in range(width, row_width) if row[at])
            width = max(filled, default=width)
    return width
