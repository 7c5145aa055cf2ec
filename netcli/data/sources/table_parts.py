"""Reading a large table on several ranks. Each parses one part, and keeps its cells."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from pathlib import Path

import numpy as np

from netcli.data.fingerprint import digest
from netcli.data.memory import PARSED_FRACTION, Allocator
from netcli.data.sources.tables import ReadParts
from netcli.errors import input_error
from netcli.readers.column import Cells, NumberCells, TextCells, factorize
from netcli.readers.formats import open_table
from netcli.readers.table import Table, TableFile, TableOptions, as_text_cells, concatenate
from netcli.readers.table_folders import table_files
from netcli.system import sharded_rows
from netcli.system.remote import Registered, Remote
from netcli.system.sharded_rows import ShardedRows
from netcli.system.threads import prefetch

USUAL_COLUMNS = 256  # a wider table must be larger too, since each column costs some round trips
SAMPLES, SAMPLE_BYTES = 256, 4096
MAX_SHARED_TEXTS = 0.05  # for each row; every rank needs a column's dictionary to encode it


def reading_in_parts(remote: Remote | None) -> ReadParts | None:
    return partial(_read_in_parts, remote) if remote else None


def _read_in_parts(
    remote: Remote,
    path: Path,
    options: TableOptions,
    opened: TableFile,
    positions: Sequence[int],
    as_text: Collection[int],
) -> Table | None:
    """Return all the rows of `opened`, with cells that are fetched from the ranks as they are read.

    Return None for a small table. Rank 0 calls this while it leads.
    """
    min_bytes = sharded_rows.MIN_SHARDED_BYTES * max(1, len(positions) / USUAL_COLUMNS)
    if sum(_file_sizes(path).values()) < min_bytes:
        return None
    count, sample = remote.ranks.count, _sample_bytes(path)
    parts = [replace(options, part=(index, count)) for index in range(count)]
    read = remote.call([partial(_read, remote, path, sample, x, positions, as_text) for x in parts])
    for _, summary in read:
        opened.decisions += [x for x in summary.decisions if x not in opened.decisions]
        opened.encoding = summary.encoding or opened.encoding
    part, bounds = read[0][0], [*accumulate((len(x.lines) for _, x in read), initial=0)]
    texts = set[int]().union(*(summary.texts for _, summary in read))
    lines = np.concatenate([summary.lines for _, summary in read])
    del read
    return Table({at: _join(remote, part, at, at in texts, bounds) for at in positions}, lines)


class _Part(Registered):
    def __init__(self, remote: Remote, cells: dict[int, Cells]) -> None:
        super().__init__(remote)
        self.cells = cells


@dataclass(frozen=True)
class _Summary:
    lines: np.ndarray
    texts: list[int]  # the positions of the columns that are not plain numbers
    decisions: list[str]
    encoding: str | None


def _file_sizes(path: Path) -> dict[Path, int]:
    return {file: file.stat().st_size for file in table_files(path) or [path] if file.is_file()}


def _sample_bytes(path: Path) -> str:
    """Digest the files' sizes and some evenly spaced blocks, which tells another host's apart."""
    sizes = _file_sizes(path)
    parts, stride, offset = [ascii([*sizes.values()]).encode()], sum(sizes.values()) // SAMPLES, 0
    for file, size in sizes.items():
        with suppress(OSError), file.open("rb") as stream:  # reading it will say why not
            for start in range(-offset % (stride + 1), size, stride + 1):
                stream.seek(start)
                parts.append(stream.read(SAMPLE_BYTES))
        offset += size
    return digest(parts)


def _read(
    remote: Remote,
    path: Path,
    sample: str,
    options: TableOptions,
    positions: Sequence[int],
    as_text: Collection[int],
) -> tuple[_Part, _Summary]:
    if _sample_bytes(path) != sample:
        raise input_error(
            f"ranks 0 and {remote.ranks.index} do not have the same data in {path}",
            help="give every host the same files at the same paths",
        )
    opened = open_table(path, options)
    blocks = prefetch(opened.read(positions, as_text))
    table = Table(dict.fromkeys(positions, NumberCells(np.zeros(0))), np.zeros(0, np.int64))
    if (first := next(blocks, None)) is not None:
        allocate = Allocator(PARSED_FRACTION / remote.ranks.local_count)
        table = concatenate(chain([first], blocks), opened.estimated_rows, allocate)
    part = _Part(remote, table.cells)
    texts = [at for at, cells in table.cells.items() if isinstance(cells, TextCells)]
    return part, _Summary(table.lines, texts, opened.decisions, opened.encoding)


def _join(remote: Remote, part: _Part, position: int, is_text: bool, bounds: list[int]) -> Cells:
    """Give a column one dictionary of its texts, or of the words among its numbers."""
    own = remote.call_all(partial(_dictionary, part, position, is_text))
    texts, numbers = factorize(text for each in own for text in (each.texts if each else [""]))
    ends = np.cumsum([len(each.texts) if each else 1 for each in own])[:-1]
    renumberings = np.split(numbers, ends) if any(own) else [None] * len(own)
    calls = [partial(_shard, remote, part, position, each, bounds) for each in renumberings]
    values, codes = remote.call(calls)[0]
    words = None
    if codes is not None:
        is_large = is_text and len(texts) > MAX_SHARED_TEXTS * bounds[-1]
        is_rewritten = any(each.is_rewritten for each in own if each)
        words = TextCells(texts, np.asarray(codes) if is_large else codes, is_rewritten)
    if values is not None:
        return NumberCells(values, words)
    assert words
    return words


def _dictionary(part: _Part, position: int, is_text: bool) -> TextCells | None:
    """Return the column's own texts, without their codes."""
    if is_text:
        part.cells[position] = as_text_cells(part.cells[position])
    cells = part.cells[position]
    words = cells if isinstance(cells, TextCells) else cells.words
    return words and replace(words, codes=words.codes[:0])


def _shard(
    remote: Remote, part: _Part, position: int, numbers: np.ndarray | None, bounds: list[int]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the column's numbers and its codes, where it has them."""
    cells, values, codes = part.cells.pop(position), None, None
    words = cells if isinstance(cells, TextCells) else cells.words
    if isinstance(cells, NumberCells):
        values = ShardedRows.of(remote, cells.values, bounds)
    if numbers is not None:
        own = words.codes if words else np.zeros(np.diff(bounds)[remote.ranks.index], np.int32)
        codes = ShardedRows.of(remote, numbers[own], bounds)
    return values, codes
