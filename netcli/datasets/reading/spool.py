"""A table's columns as numbers and codes, in a scratch file once they outgrow a little memory."""

import json
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from netcli.datasets.column import LARGEST_NUMBER, Coded, Selection, Store, selected
from netcli.datasets.reading.grid import Grid, Written
from netcli.datasets.storage import no_room, writable_data_folder

MAX_BYTES_IN_MEMORY = 2**25
SAMPLE_CELLS = 1_000
MAX_SPELLED_NUMBERS = 100  # so few in a sample may be codes, whose text will be wanted
UNSPELLED = "\0"  # stands for any number whose text has not been asked for


def spooled(grids: Iterable[Grid], positions: Sequence[int]) -> tuple[list[Store], np.ndarray]:
    """The columns at `positions`, and each row's line."""
    spool, starts, lines = _Spool(), [0], []
    stores = [_SpooledColumn(spool, starts, position) for position in positions]
    for grid in grids:
        written = grid.as_written()
        block = _Block(
            spool.write(np.frombuffer(written.content, np.uint8)), written.separator, written.width
        )
        columns = grid.cells.get_columns()
        for store in stores:
            store.append(columns[store.position], block)
        starts.append(starts[-1] + len(grid))
        lines.append(grid.lines)
    return [*stores], np.concatenate(lines)


@dataclass(frozen=True, slots=True)
class _Span:
    offset: int
    count: int
    dtype: np.dtype


class _Spool:
    """Arrays are read back rather than mapped, so that they do not stay resident."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, dir=writable_data_folder())  # noqa: SIM115
        self.size = 0
        self.recent = -1, np.zeros(0)  # a column's position, and its numbers
        weakref.finalize(self, self.file.close)

    def write(self, array: np.ndarray) -> _Span:
        span = _Span(self.size, len(array), array.dtype)
        try:
            self.file.seek(self.size)
            self.size += self.file.write(np.ascontiguousarray(array).data.cast("B"))
            self.file.flush()
        except OSError as error:
            raise no_room(error) from None
        return span

    def read(self, span: _Span, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(span.count, span.dtype) if out is None else out
        self.file.seek(span.offset)
        self.file.readinto(out.data.cast("B"))
        return out


@dataclass(frozen=True, slots=True)
class _Block:
    """Some rows as written, from which the text of numbers is read if it is ever needed."""

    content: _Span
    separator: str
    width: int


@dataclass(frozen=True, slots=True)
class _Piece:
    """One column of a block. With no `texts`, its cells are numbers, or NaN where empty."""

    block: _Block
    numbers: _Span | None  # None where no cell is a number
    has_gaps: bool
    texts: _Span | None = None  # as JSON; the first is the empty one
    codes: _Span | None = None


@dataclass
class _SpooledColumn:
    spool: _Spool
    starts: list[int]  # the first row of each piece, and the end
    position: int
    pieces: list[_Piece] = field(default_factory=list)
    has_words: bool = False

    def append(self, cells: pl.Series, block: _Block) -> None:
        if cells.dtype == pl.Float64:
            self.pieces.append(_Piece(block, self.spool.write(cells.to_numpy()), cells.has_nulls()))
            return
        numbers = cells.cast(pl.Float64, strict=False).to_numpy()
        is_number, is_empty = np.abs(numbers) <= LARGEST_NUMBER, (cells == "").to_numpy()
        span = self.spool.write(np.where(is_number, numbers, np.nan)) if is_number.any() else None
        piece = _Piece(block, span, bool(is_empty.any()))
        has_words = not (is_number | is_empty).all()
        self.has_words |= has_words
        if not span or len(np.unique(numbers[:SAMPLE_CELLS])) <= MAX_SPELLED_NUMBERS:
            piece = self._with_texts(piece, cells)
        elif has_words:
            piece = self._with_texts(piece, cells.set(pl.Series(is_number), UNSPELLED))
        self.pieces.append(piece)

    def numbers(self, rows: Selection) -> np.ndarray:
        """The spool remembers the last whole column, since callers ask for one several times."""
        is_whole = rows is None or (len(rows) and np.ptp(rows) > self.starts[-1] / 2)
        if is_whole and self.spool.recent[0] != self.position:
            self.spool.recent = self.position, self._gather(None, np.float64, self._read_numbers)
            self.spool.recent[1].flags.writeable = False
        if self.spool.recent[0] == self.position:
            return selected(self.spool.recent[1], rows)
        return self._gather(rows, np.float64, self._read_numbers)

    def is_empty(self, rows: Selection) -> np.ndarray:
        def read(piece: _Piece, out: np.ndarray) -> None:
            out[:] = self._read_coded(piece, len(out)) == 0 if piece.has_gaps else False

        if not any(piece.has_gaps for piece in self.pieces):
            return np.zeros(self.starts[-1] if rows is None else len(rows), dtype=bool)
        return self._gather(rows, np.bool_, read)

    def coded(self, rows: Selection) -> Coded:
        texts: list[str] = []

        def read(piece: _Piece, out: np.ndarray) -> None:
            out[:] = self._read_coded(piece, len(out))
            out += len(texts)
            own = self.spool.read(piece.texts).tobytes() if piece.texts else None
            texts.extend(json.loads(own) if own else ["", UNSPELLED])

        codes = self._gather(rows, np.int32, read)
        if UNSPELLED not in texts:
            return texts, codes
        wanted = np.flatnonzero(np.array([text == UNSPELLED for text in texts])[codes])
        if not len(wanted):
            return texts, codes
        wanted = wanted if rows is None else rows[wanted]
        for index in np.flatnonzero(np.bincount(np.searchsorted(self.starts, wanted, "right") - 1)):
            self.pieces[index] = self._spelled(self.pieces[index])
        return self.coded(rows)

    def _gather(
        self, rows: Selection, dtype: type, read: Callable[[_Piece, np.ndarray], None]
    ) -> np.ndarray:
        """Reads only the pieces from the first of `rows` to the last."""
        first, end = 0, len(self.pieces)
        if rows is not None and not len(rows):
            return np.zeros(0, dtype)
        if rows is not None:
            first, end = np.searchsorted(self.starts, [rows.min(), rows.max()], "right") - [1, 0]
        offset = self.starts[first]
        values: np.ndarray = np.empty(self.starts[end] - offset, dtype)
        for index in range(first, end):
            start, stop = self.starts[index : index + 2]
            read(self.pieces[index], values[start - offset : stop - offset])
        return selected(values, rows - offset if offset and rows is not None else rows)

    def _read_numbers(self, piece: _Piece, out: np.ndarray) -> None:
        if piece.numbers:
            self.spool.read(piece.numbers, out)
        else:
            out[:] = np.nan

    def _read_coded(self, piece: _Piece, count: int) -> np.ndarray:
        if piece.codes:
            return self.spool.read(piece.codes)
        self._read_numbers(piece, numbers := np.empty(count))
        return np.asarray(~np.isnan(numbers))

    def _spelled(self, piece: _Piece) -> _Piece:
        block = piece.block
        written = Written(self.spool.read(block.content).tobytes(), block.separator, block.width)
        return self._with_texts(piece, written.texts([self.position]).to_series())

    def _with_texts(self, piece: _Piece, cells: pl.Series) -> _Piece:
        texts = pl.concat([pl.Series(cells.name, [""]), cells]).unique(maintain_order=True)
        codes = cells.cast(pl.Enum(texts)).to_physical().to_numpy()
        written = np.frombuffer(json.dumps(texts.to_list()).encode(), np.uint8)
        return replace(piece, texts=self.spool.write(written), codes=self.spool.write(codes))
