"""Reading the files of a folder or a glob as one table."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.errors import Place, Problem, counted, input_error, listed, quoted
from netcli.readers.column import Cells, NumberCells, TextCells
from netcli.readers.files import MissingFileError, open_file
from netcli.readers.globs import glob_root
from netcli.readers.header import SAMPLE_ROWS
from netcli.readers.names import match_names
from netcli.readers.places import LINE_BITS, JoinedName
from netcli.readers.table import (
    WHOLE_FILE,
    NoRowsError,
    Span,
    Table,
    TableFile,
    TableOptions,
    concatenate,
)
from netcli.readers.table_folders import check_joinable, partition_keys, table_files
from netcli.readers.text import FIRST_BLOCK_BYTES

MIN_BLOCK_CELLS = 2**17  # small files share a block, since a few rows show little of a notation
MISMATCH_HINT = "give every file the same columns, or choose the files with a glob"

OpenFile = Callable[[Path, TableOptions, Span], TableFile]
Cast = Callable[[int, Cells], Cells]  # given a column's position and a block of its cells


def open_joined(path: Path, options: TableOptions, open_one: OpenFile) -> TableFile:
    """Open a folder or a glob. Its first file with rows names and orders the columns."""
    if not (files := table_files(path)):
        raise MissingFileError(Problem(f"no table matches {path}"))
    file = JoinedName(path)
    file.root = glob_root(path)
    file.names = [each.relative_to(file.root).as_posix() for each in files]
    check_joinable(path, file.names)
    return _Joined(file, options, open_one).table


def number_caster(options: TableOptions) -> Cast:
    """Return a function that converts blocks of text to numbers as one large file's would be."""
    from netcli.readers.splitter import Splitter

    return Splitter({}, (), options).cast


class _Joined:
    """The files of one table. Each is opened only when its rows are wanted."""

    def __init__(self, file: JoinedName, options: TableOptions, open_one: OpenFile) -> None:
        self._file, self._options, self._open_one = file, options, open_one
        self._paths = [file.root / name for name in file.names]
        self._sizes = list(map(_size, self._paths))
        self._spans = _spans(self._sizes, options.part)
        self._first_index, self._later_options = len(self._paths), options
        self._opened = self._open_leading()
        self._first = first = self._opened[self._first_index]
        # Without a header, a last column that is empty throughout a file goes unseen there.
        self._width = first.width if first.header else max(x.width for x in self._opened.values())
        self._keys = list(self._keys_of(self._first_index))
        self.table = TableFile(
            file,
            first.header and (*first.header, *self._keys),
            self._width + len(self._keys),
            self._read,
            first.separator,
            estimated_rows=self._estimate_rows(),
            nested=first.nested,
            is_sheet=first.is_sheet,
            percent=first.percent,
            sample=self._sample(),
            decisions=[self._describe()],
        )
        self._opened = {
            at: x for at, x in self._opened.items() if self._spans.get(at) == WHOLE_FILE
        }

    def _open_leading(self) -> dict[int, TableFile]:
        """Open the first file that has rows, and any more that a sample of text needs."""
        opened: dict[int, TableFile] = {}
        for index in range(len(self._paths)):
            if (own := self._open(index, WHOLE_FILE)) is None:
                continue
            if not opened:
                self._first_index, self._later_options = index, _like(own, self._options)
            opened[index] = own
            rows = sum(len(x.sample) // x.width for x in opened.values())
            is_large = self._sizes[index] > FIRST_BLOCK_BYTES
            if not own.separator or is_large or rows >= SAMPLE_ROWS - 1:
                break
        if not opened:
            message = f"no rows are in {listed(map(quoted, self._file.names), 'or', most=3)}"
            raise input_error(message, Place(self._file))
        return opened

    def _open(self, index: int, span: Span) -> TableFile | None:
        """Return None for a file with no rows."""
        options = self._options if index <= self._first_index else self._later_options
        try:
            return self._open_one(self._paths[index], options, span) if self._sizes[index] else None
        except NoRowsError:
            return None

    def _keys_of(self, index: int) -> dict[str, str]:
        """Return a file's partition keys, except those that are columns of the files too."""
        keys = partition_keys(self._file.names[index])
        return {key: x for key, x in keys.items() if key not in (self._first.header or ())}

    def _sources(self, index: int, own: TableFile) -> list[int | str]:
        """Return each column's position in a file, or the one text that all its rows have."""
        header, first = self._first.header, quoted(self._file.names[self._first_index])
        if header and own.header:
            found = match_names(header, own.header)
            extra = [own.header[at] for at in sorted({*range(own.width)} - {*found.values()})]
            lacking = [name for name in header if name not in found]
            _require_same(own.file, "column", first, lacking, extra)
            sources: list[int | str] = [found[name] for name in header]
        elif own.width <= self._width <= own.width + own.spare:
            sources = [*range(own.width), *[""] * (self._width - own.width)]
        else:
            message = f"this file has {counted(own.width, 'column')}, but {first} has {self._width}"
            raise input_error(message, Place(own.file), help=MISMATCH_HINT)
        keys = self._keys_of(index)
        lacking, extra = [x for x in self._keys if x not in keys], sorted({*keys} - {*self._keys})
        _require_same(own.file, "partition", first, lacking, extra)
        return [*sources, *(keys[key] for key in self._keys)]

    def _sample(self) -> list[str]:
        rows = []
        for index, own in self._opened.items():
            sources = self._sources(index, own)
            for start in range(0, len(own.sample), own.width):
                rows.append([x if isinstance(x, str) else own.sample[start + x] for x in sources])
        return [cell for row in rows[: SAMPLE_ROWS - bool(self._first.header)] for cell in row]

    def _estimate_rows(self) -> int:
        rows = sum(own.estimated_rows for own in self._opened.values())
        size = sum(self._sizes[at] * (end - start) for at, (start, end) in self._spans.items())
        return int(rows * size / sum(self._sizes[at] for at in self._opened))

    def _describe(self) -> str:
        names = self._file.names
        ends = " to ".join(map(quoted, dict.fromkeys([names[0], names[-1]])))
        keys = f", with {listed(map(quoted, self._keys))} from their folders' names"
        return f"{counted(len(names), 'file')} as one table ({ends}){keys * bool(self._keys)}"

    def _read(self, positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
        return _batched(self._typed_blocks(positions, as_text))

    def _typed_blocks(self, positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
        """Yield the blocks, with each column as numbers or as text whichever file it is from."""
        texts = {*as_text, *range(self._width, self.table.width)}
        cast: Cast | None = None

        def typed(position: int, cells: Cells) -> Cells:
            if position in texts:
                return cells
            if isinstance(cells, TextCells) and not any(cells.texts):
                return NumberCells(np.full(len(cells.codes), np.nan))
            if isinstance(cells := cast(position, cells) if cast else cells, TextCells):
                texts.add(position)
            return cells

        if self._first.separator and self._spans:
            if (count := self._count_head_files()) is None:  # as in one small file
                texts.update(positions)
            else:
                cast = number_caster(self._options)
                for position, cells in self._head(count, positions).cells.items():
                    typed(position, cells)
        for index, span in self._spans.items():
            if own := self._opened.pop(index, None) or self._open(index, span):
                for block in self._blocks(index, own, positions, texts):
                    yield Table({at: typed(at, x) for at, x in block.cells.items()}, block.lines)
                self._note(index, own)

    def _count_head_files(self) -> int | None:
        """Return how many files would fill one file's first block, or None if all fit in it."""
        left = FIRST_BLOCK_BYTES + 1
        for count, path in enumerate(self._paths, 1):
            with open_file(path) as stream:
                left -= len(stream.read(left))
            if not left:
                return max(count, self._first_index + 1)
        return None

    def _head(self, count: int, positions: Sequence[int]) -> Table:
        """Return the first block of each of the first `count` files, as text."""
        opened = ((index, self._open(index, WHOLE_FILE)) for index in range(count))
        return concatenate(next(self._blocks(at, x, positions, positions)) for at, x in opened if x)

    def _blocks(
        self, index: int, own: TableFile, positions: Sequence[int], as_text: Collection[int]
    ) -> Iterator[Table]:
        """Yield a file's blocks, with the whole table's positions and lines."""
        sources = self._sources(index, own)
        stored = {at: x for at in positions if isinstance(x := sources[at], int)}
        for block in own.read([*stored.values()], {x for at, x in stored.items() if at in as_text}):
            codes = np.zeros(len(block), np.int32)
            cells = {
                at: block.cells[stored[at]]
                if at in stored
                else TextCells([f"{sources[at]}"], codes)
                for at in positions
            }
            yield Table(cells, block.lines + (index << LINE_BITS))

    def _note(self, index: int, own: TableFile) -> None:
        """Take over what reading a file found. A decision that many files share is given once."""
        table = self.table
        table.encoding = own.encoding or table.encoding
        table.empty_lines += [line + (index << LINE_BITS) for line in own.empty_lines]
        for decision in own.decisions:
            if re.search(r"\bline \d", decision):
                table.decisions.append(f"{self._file.names[index]}: {decision}")
            elif decision not in table.decisions:
                table.decisions.append(decision)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError as error:  # such as a broken link
        raise input_error(f"cannot read {path}: {error.strerror}") from None


def _spans(sizes: Sequence[int], part: tuple[int, int]) -> dict[int, Span]:
    """Return the span of each file that lies in a part of all their bytes, by the file's index."""
    (index, count), total = part, sum(sizes)
    start, end, spans = total * index // count, total * (index + 1) // count, {}
    for at, size in enumerate(sizes):
        if (low := max(start, 0)) < (high := min(end, size)):
            spans[at] = low / size, high / size
        start, end = start - size, end - size
    return spans


def _like(first: TableFile, options: TableOptions) -> TableOptions:
    """Return the options for later files, which may be too short to show their own layout."""
    if first.header:
        return replace(options, expected_names={*options.expected_names, *first.header})
    return replace(options, header=False, separator=first.separator or None)


def _require_same(
    file: str, noun: str, first: str, lacking: Sequence[str], extra: Sequence[str]
) -> None:
    causes = [
        f"{verb} the {noun}{'s' * (len(names) > 1)} {listed(map(quoted, names), most=5)}"
        for verb, names in (("lacks", lacking), ("has", extra))
        if names
    ]
    if causes:
        message = f"unlike {first}, this file {' and '.join(causes)}"
        raise input_error(message, Place(file), help=MISMATCH_HINT)


def _batched(blocks: Iterable[Table]) -> Iterator[Table]:
    """Join consecutive blocks until each has `MIN_BLOCK_CELLS`."""
    held, rows = list[Table](), 0
    for block in blocks:
        held.append(block)
        if (rows := rows + len(block)) * len(block.cells) >= MIN_BLOCK_CELLS:
            yield concatenate(held, rows) if len(held) > 1 else block
            held, rows = [], 0
    if held:
        yield concatenate(held, rows)
