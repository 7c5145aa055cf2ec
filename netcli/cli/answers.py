"""Predictions as CSV, as JSON, or as arrays."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from netcli.datasets.column import parse_number
from netcli.graph import Array
from netcli.inference.predictor import Answers, flat, gathered
from netcli.system.archives import write_npz
from netcli.system.atomic import read_prefix

MAX_HEADER_BYTES = 2**24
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


def are_answers(path: Path, outputs: Collection[str]) -> bool:
    """Whether a file holds earlier predictions, or some of these named `outputs`, or no rows."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
    except (OSError, ValueError, zipfile.BadZipFile):
        text = read_prefix(path, MAX_HEADER_BYTES).decode("utf-8-sig", "replace")
        names = []
        with suppress(csv.Error):
            names = next(csv.reader(io.StringIO(text, newline="")), [])
        is_one_line = len(text.splitlines()) == 1 and path.stat().st_size < MAX_HEADER_BYTES
        if is_one_line and path.resolve().suffix.lower() == ".csv" and not re.search(r"\d", text):
            return True
    return bool(names) and _end_as_answers(names, outputs)


def _end_as_answers(names: list[str], outputs: Collection[str]) -> bool:
    """Columns have their target's name as a prefix only where there are several targets."""
    found = (re.fullmatch(r"(.+_|)prediction(_\d+)?", name) for name in names)
    prefixes = {match[1] for match in found if match}
    patterns = [rf"{re.escape(output)}(\..+)?(_\d+)?" for output in outputs]
    for prefix in prefixes if len(prefixes) > 1 else prefixes & {""}:
        patterns.append(rf"{re.escape(prefix)}(prediction(_\d+)?|probability_.*)")
    return any(re.fullmatch(pattern, names[-1], re.DOTALL) for pattern in patterns)


def _spelt(column: Array) -> list[str]:
    cells: list[str] = column.astype(np.str_).tolist()
    return list(map(as_text, cells)) if column.dtype.kind == "U" else cells
