"""The files that predictions are written to, one format for each suffix."""

import csv
import io
import json
import re
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from netcli.errors import input_error, listed
from netcli.inference.csv_output import write_csv
from netcli.inference.excel_output import read_excel_names, write_excel
from netcli.inference.outputs import PredictionChunk, concatenate_chunks, flatten_columns
from netcli.system.archives import write_npz
from netcli.system.atomic import read_prefix

if TYPE_CHECKING:
    import polars as pl

MAX_HEADER_BYTES = 2**24
UNSUPPORTED_SUFFIXES = ".gz", ".json", ".npy", ".tsv", ".xls", ".xlsm", ".ods", ".feather"
LAST_COLUMNS = (  # that `predict` may write, after any target's prefix
    r"(prediction|upper)(_\d+)?|prediction_set|probability_.*|contribution_.*"
)

Chunks = Iterable[PredictionChunk]


class Format(NamedTuple):
    write: Callable[[Chunks, IO[bytes]], int]  # returns the number of rows
    read_names: Callable[[Path], list[str]]  # of the columns; none if it is not such a file


def format_for(path: Path) -> Format:
    """Return the format that a file's suffix names. An unknown suffix means CSV."""
    if (suffix := path.suffix.lower()) in UNSUPPORTED_SUFFIXES:
        hint = f"end its name in {listed(FORMATS, 'or')}"
        raise input_error(f"cannot write a {path.suffix} file", help=hint)
    return FORMATS.get(suffix, FORMATS[".csv"])


def as_records(chunks: Chunks) -> list[dict[str, Any]]:
    records = []
    for columns in (each.columns for each in chunks):
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        records += [dict(zip(columns, row, strict=True)) for row in rows]
    return records


def is_predictions_file(path: Path, outputs: Collection[str]) -> bool:
    """Return whether a file holds earlier predictions, any of these named `outputs`, or no rows."""
    resolved = path.resolve()
    if resolved.suffix.lower() == ".csv" and path.stat().st_size < MAX_HEADER_BYTES:
        text = _first_text(path)
        if len(text.splitlines()) == 1 and not re.search(r"\d", text):
            return True
    names = _npz_names(path) or FORMATS.get(resolved.suffix.lower(), FORMATS[".csv"]).read_names(
        path
    )
    return bool(names) and _ends_with_prediction_column(names, outputs)


def _ends_with_prediction_column(names: list[str], outputs: Collection[str]) -> bool:
    """Return whether the last of the column `names` is one that `predict` writes.

    Such columns are prefixed with their target's name only if there are several targets.
    """
    matches = (re.fullmatch(r"(.+_|)prediction(_\d+)?", name) for name in names)
    prefixes = {match[1] for match in matches if match}
    patterns = [rf"{re.escape(output)}(\..+)?(_\d+)?" for output in outputs]
    for prefix in prefixes if len(prefixes) > 1 else prefixes & {""}:
        patterns.append(f"{re.escape(prefix)}({LAST_COLUMNS})")
    return any(re.fullmatch(pattern, names[-1], re.DOTALL) for pattern in patterns)


def _first_text(path: Path) -> str:
    return read_prefix(path, MAX_HEADER_BYTES).decode("utf-8-sig", "replace")


def _write_csv(chunks: Chunks, file: IO[bytes]) -> int:
    text = io.TextIOWrapper(file, "utf-8", newline="")  # type: ignore[type-var, unused-ignore]
    try:
        return write_csv(chunks, text)
    finally:
        text.detach()


def _csv_names(path: Path) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader(io.StringIO(_first_text(path), newline="")), [])
    return []


def _write_npz(chunks: Chunks, file: IO[bytes]) -> int:
    write_npz(file, arrays := concatenate_chunks(chunks))
    return len(next(iter(arrays.values())))


def _npz_names(path: Path) -> list[str]:
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return []


def _frames(chunks: Chunks) -> Iterator["pl.DataFrame"]:
    import polars as pl

    for columns in (flatten_columns(each.columns) for each in chunks):
        yield pl.DataFrame(
            pl.Series(name, x.tolist(), pl.String) if x.dtype.kind in "OU" else pl.Series(name, x)
            for name, x in columns.items()
        )


def _write_json_lines(chunks: Chunks, file: IO[bytes]) -> int:
    count = 0
    for frame in _frames(chunks):
        file.write(frame.write_ndjson().encode())
        count += len(frame)
    return count


def _json_lines_names(path: Path) -> list[str]:
    with suppress(ValueError, RecursionError):
        first = json.loads(_first_text(path).partition("\n")[0])
        return list(first) if isinstance(first, dict) else []
    return []


def _write_parquet(chunks: Chunks, file: IO[bytes]) -> int:
    """Polars pulls the rows that it writes, so they wait on disk rather than in memory."""
    import polars as pl

    with tempfile.TemporaryDirectory() as folder:
        parts, count = list[Path](), 0
        for frame in _frames(chunks):
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4")
            count += len(frame)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
    return count


def _parquet_names(path: Path) -> list[str]:
    import polars as pl

    with suppress(OSError, pl.exceptions.PolarsError):
        return pl.scan_parquet(path.absolute(), glob=False).collect_schema().names()
    return []


FORMATS = {
    ".csv": Format(_write_csv, _csv_names),
    ".parquet": Format(_write_parquet, _parquet_names),
    ".jsonl": Format(_write_json_lines, _json_lines_names),
    ".ndjson": Format(_write_json_lines, _json_lines_names),
    ".xlsx": Format(write_excel, read_excel_names),
    ".npz": Format(_write_npz, _npz_names),
}
