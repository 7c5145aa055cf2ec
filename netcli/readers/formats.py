"""Choosing the reader for a table, by its file's suffix."""

from pathlib import Path

from netcli.errors import Place, input_error
from netcli.readers.delimited import open_delimited
from netcli.readers.files import suffix_of
from netcli.readers.joined import open_joined
from netcli.readers.json_tables import SUFFIXES, open_json
from netcli.readers.table import Span, TableFile, TableOptions
from netcli.readers.table_folders import PARQUET_SUFFIXES, is_joined_source

# Text that would pass for a table, and binary files that deserve better than "this is not text".
UNSUPPORTED_SUFFIXES = frozenset(
    {".arff", ".xml", ".yaml", ".yml"} | {".7z", ".feather", ".pkl", ".rar", ".tar", ".zst"}
)
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(path: Path, options: TableOptions) -> TableFile:
    """Open a file, or a folder or glob of them, to read the part that `options` names."""
    if is_joined_source(path):
        return open_joined(path, options, _open_file)
    index, count = options.part
    return _open_file(path, options, (index / count, (index + 1) / count))


def _open_file(path: Path, options: TableOptions, span: Span) -> TableFile:
    suffix = suffix_of(path)
    if suffix in SUFFIXES:
        reject_options(options, str(path), "separator", "quote", "skip", "sheet")
        return _undivided(open_json(path, options), span)
    if suffix in PARQUET_SUFFIXES:
        from netcli.readers.frames import open_parquet

        reject_options(options, str(path), "separator", "quote", "skip", "sheet", "encoding")
        return open_parquet(path, options, span)
    if suffix in WORKBOOK_SUFFIXES:
        from netcli.readers.excel import open_workbook

        reject_options(options, str(path), "separator", "quote", "encoding")
        return _undivided(open_workbook(path, options), span)
    reject_options(options, str(path), "sheet")
    return open_delimited(path, options, span)


def _undivided(table: TableFile, span: Span) -> TableFile:
    """Give all of a file's rows to the span that has its start."""
    if span[0]:
        table.read, table.estimated_rows = lambda *_: iter(()), 0
    return table


def reject_options(options: TableOptions, file: str, *names: str) -> None:
    """Raise if any of these options is given."""
    for name in names:
        if getattr(options, name) != getattr(TableOptions, name):
            raise input_error(
                f"`{name}` does not apply to a file of this format",
                Place(file),
                help=f"remove `{name}`",
            )
