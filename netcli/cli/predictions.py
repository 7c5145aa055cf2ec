"""Write predictions as JSON records or npz arrays, and recognise earlier ones."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from netcli.inference.outputs import PredictionChunk, concatenate_chunks
from netcli.system.archives import write_npz
from netcli.system.atomic import read_prefix

MAX_HEADER_BYTES = 2**24


def write_arrays(batches: Iterable[PredictionChunk], file: IO[bytes]) -> int:
    """Write predictions as an npz file, which keeps shapes, and return the number of rows."""
    write_npz(file, arrays := concatenate_chunks(batches))
    return len(next(iter(arrays.values())))


def as_records(batches: Iterable[PredictionChunk]) -> list[dict[str, Any]]:
    records = []
    for columns in (each.columns for each in batches):
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        records += [dict(zip(columns, row, strict=True)) for row in rows]
    return records


def is_predictions_file(path: Path, outputs: Collection[str]) -> bool:
    """Return whether a file holds earlier predictions, any of these named `outputs`, or no rows."""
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
    return bool(names) and _ends_with_prediction_column(names, outputs)


def _ends_with_prediction_column(names: list[str], outputs: Collection[str]) -> bool:
    """Return whether the last of the column `names` is one that `predict` writes.

    Such columns are prefixed with their target's name only if there are several targets.
    """
    matches = (re.fullmatch(r"(.+_|)prediction(_\d+)?", name) for name in names)
    prefixes = {match[1] for match in matches if match}
    patterns = [rf"{re.escape(output)}(\..+)?(_\d+)?" for output in outputs]
    for prefix in prefixes if len(prefixes) > 1 else prefixes & {""}:
        patterns.append(rf"{re.escape(prefix)}(prediction(_\d+)?|probability_.*)")
    return any(re.fullmatch(pattern, names[-1], re.DOTALL) for pattern in patterns)
