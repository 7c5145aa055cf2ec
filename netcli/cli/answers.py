"""Predictions as CSV, as JSON, or as arrays."""

import csv
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from netcli.archives import write_npz
from netcli.datasets.column import parse_number
from netcli.durable import replacing
from netcli.errors import input_error
from netcli.graph import Array
from netcli.training.prediction import Answers, flat, gathered

_OPENS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """With the apostrophe that keeps a spreadsheet from running it. `-1` and `+` are harmless."""
    is_risky = cell.startswith(_OPENS_A_FORMULA) and len(cell) > 1
    return f"'{cell}" if is_risky and math.isnan(parse_number(cell)) else cell


def write_csv(answers: Iterable[Answers], file: IO[str]) -> int:
    """Returns the number of rows, as the other writers do."""
    writer, rows = csv.writer(file, lineterminator="\n"), 0
    for each in answers:
        columns = flat(each.columns)
        if not rows:
            writer.writerow(map(as_text, columns))
        cells = [_spelt(column) for column in columns.values()]
        writer.writerows(zip(*cells, strict=True))
        rows += len(cells[0])
    return rows


def write_arrays(answers: Iterable[Answers], file: IO[bytes]) -> int:
    """An npz, whose arrays keep their shapes."""
    write_npz(file, arrays := gathered(answers))
    return len(next(iter(arrays.values())))


def as_records(answers: Iterable[Answers]) -> list[dict[str, Any]]:
    records = []
    for columns in (each.columns for each in answers):
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        records += [dict(zip(columns, row, strict=True)) for row in rows]
    return records


def refuse_to_overwrite(out: Path | None, read: Iterable[Path]) -> None:
    if out and out.exists() and any(path.exists() and out.samefile(path) for path in read):
        raise input_error(f"-o would overwrite {out}, which is being read", help="name a new file")


@contextmanager
def writing(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """A file is replaced only once the new one is whole. A pipe or a device is written to."""
    is_special = path.exists() and not path.is_file()
    try:
        opened = (
            path.open(mode, **options) if is_special else replacing(path.resolve(), mode, **options)
        )
        with opened as file:
            yield file
    except OSError as error:
        raise input_error(f"cannot write {path}: {error.strerror}") from None


def _spelt(column: Array) -> list[str]:
    cells: list[str] = column.astype(np.str_).tolist()
    return list(map(as_text, cells)) if column.dtype.kind == "U" else cells
