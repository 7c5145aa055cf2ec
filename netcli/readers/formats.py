"""Choosing the reader for a table, by its file's suffix."""

from pathlib import Path

from netcli.errors import Place, input_error
from netcli.readers.delimited import open_delimited
from netcli.readers.files import suffix_of
from netcli.readers.json_tables import SUFFIXES, open_json
from netcli.readers.table import TableFile, TableOptions

# Text that would pass for a table, and binary files that deserve better than "this is not text".
UNSUPPORTED_SUFFIXES = frozenset(
    {".arff", ".xml", ".yaml", ".yml"} | {".7z", ".feather", ".pkl", ".rar", ".tar", ".zst"}
)
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(path: Path, options: TableOptions) -> TableFile:
    suffix = suffix_of(path)
    if suffix in SUFFIXES:
        reject_options(options, str(path), "separator", "quote", "skip", "sheet")
        return open_json(path, options)
    if suffix in (".parquet", ".pq"):
        from netcli.readers.frames import open_parquet

        reject_options(options, str(path), "separator", "quote", "skip", "sheet", "encoding")
        return open_parquet(path, options)
    if suffix in WORKBOOK_SUFFIXES:
        from netcli.readers.excel import open_workbook

        reject_options(options, str(path), "separator", "quote", "encoding")
        return open_workbook(path, options)
    reject_options(options, str(path), "sheet")
    return open_delimited(path, options)


def reject_options(options: TableOptions, file: str, *names: str) -> None:
    """Raise if any of these options is given."""
    for name in names:
        if getattr(options, name) != getattr(TableOptions, name):
            raise input_error(
                f"`{name}` does not apply to a file of this format",
                Place(file),
                help=f"remove `{name}`",
            )
