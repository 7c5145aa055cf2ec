"""A table, in a file or in memory, as `Rows`."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from netcli.data.fingerprint import digest_columns
from netcli.data.layout import Layout
from netcli.data.rows import Rows
from netcli.data.sources.selector import Selector
from netcli.data.times import require_oldest_first
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.formats import open_table, reject_options
from netcli.readers.notation import Notation, Units, unit_of
from netcli.readers.table import Allocate, Table, TableFile, TableOptions, column_name, concatenate
from netcli.readers.text import is_unicode
from netcli.spec.sources import FileSource, MemorySource
from netcli.system.threads import prefetch


def open_source(source: FileSource, selector: Selector) -> TableFile:
    options = TableOptions(
        separator=source.separator,
        header=source.header,
        skip=source.skip,
        decimal=source.decimal,
        sheet=source.sheet,
        encoding=source.encoding,
        trained_encoding=selector.trained.encoding if selector.trained else None,
        missing=selector.missing,
        expected_names=selector.expected_names,
        unique_names=selector.unique_names,
        allows_one_column=selector.allows_one_column,
    )
    if not isinstance(source, MemorySource):
        return open_table(source.path, options)
    from netcli.readers.frames import open_frame  # Polars is slow to import

    reject_options(options, str(source.path), "separator", "skip", "sheet", "encoding")
    given = (source.content.frame, source.content.named, source.content.array)
    return open_frame(next(x for x in given if x is not None), str(source.path), options)


def table_rows(
    source: FileSource, selector: Selector, allocate: Allocate, in_blocks: bool
) -> Iterator[Rows]:
    """Yield all the rows at once, or else `in_blocks` of a few megabytes. Notes come last."""
    opened = open_source(source, selector)
    file, layout = opened.file, selector.select_columns(opened.file, opened.header, opened.width)
    _reject_nested(opened, layout)
    checks_order = selector.is_in_time_order and "time" not in layout.keys
    unused = [at for at in selector.unused_columns(layout) if at not in opened.nested]
    names = {
        position: column_name(opened.header or layout.header, position)
        for position in (range(opened.width) if checks_order else [*layout.used, *unused])
    }
    label_keys = [at for role, at in layout.keys.items() if role in ("group", "series")]
    spelled = {*selector.spelled_columns(layout), *layout.ids, *label_keys}
    if any(map(unit_of, source.labels or selector.labels)):  # they rename what is written
        spelled.update(layout.target_positions)
    numeric = {at: names[at] for at in sorted(set(layout.used) - spelled)}
    units = Units(file, numeric, selector.missing)
    trained_mark = selector.trained.decimal if selector.trained else None
    notation = Notation(numeric, source.decimal, opened.separator, trained_mark)

    def to_rows(table: Table) -> Rows:
        table = notation.apply(units.apply(table))
        raw = {at: table.column(at, name, file) for at, name in names.items()}
        if checks_order:
            require_oldest_first(list(raw.values()), selector.is_series)
        columns = {at: column.with_missing(selector.missing) for at, column in raw.items()}
        code_page = opened.encoding if opened.encoding and not is_unicode(opened.encoding) else None
        return Rows(
            file=file,
            lines=table.lines,
            inputs={name: [columns[at] for at in group] for name, group in layout.inputs.items()},
            targets={name: [raw[at] for at in group] for name, group in layout.targets.items()},
            digest=lambda: digest_columns(
                [raw[at] for at in layout.used], [columns[at] for at in label_keys]
            ),
            layout=layout.replace(decimal=notation.mark, encoding=code_page),
            keys={role: columns[at] for role, at in layout.keys.items()},
            ids=[raw[at] for at in layout.ids],
            unused=[columns[at] for at in unused],
        )

    blocks = opened.read(list(names), spelled.union(layout.target_positions))
    if in_blocks:
        # The first block is small, and more rows show better how the numbers are written.
        rows = to_rows(concatenate(islice(blocks, 2)))
        for block in blocks:
            yield rows
            rows = to_rows(block)
    else:
        rows = to_rows(concatenate(prefetch(blocks), opened.estimated_rows, allocate))
    notes = chain(opened.notes, units.notes(), notation.notes())
    empty = () if selector.reads_targets else _empty_row_warnings(opened, rows.lines)
    yield rows.with_warnings(*notes, *empty)


def _empty_row_warnings(opened: TableFile, lines: np.ndarray) -> Iterator[str]:
    """Predictions that are pasted back beside the file would slip by a row at each empty one."""
    if empty := [str(line) for line in opened.empty_lines if line < lines[-1]]:
        yield (
            f"left out {counted(len(empty), 'empty row')} (line {listed(empty, most=5)}), so the "
            "predictions do not line up with the file's rows"
        )


def _reject_nested(opened: TableFile, layout: Layout) -> None:
    nested = [quoted(column_name(opened.header, at)) for at in layout.used if at in opened.nested]
    if nested:
        raise input_error(
            f"the cells of {listed(nested)} hold lists, objects or bytes, not single values",
            Place(opened.file),
            help="give each value a column of its own, or leave these out with `ignore`",
        )
