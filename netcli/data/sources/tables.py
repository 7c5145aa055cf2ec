"""A table, in a file or in memory, as `Rows`."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from netcli.data.fingerprint import digest_columns
from netcli.data.layout import MAIN_INPUT, Layout
from netcli.data.rows import Rows
from netcli.data.sources.selector import Selector
from netcli.data.tasks import MAX_WHOLE_CLASSES
from netcli.data.times import require_oldest_first
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.amounts import Amounts, SharedSigns, parse_amount
from netcli.readers.column import parse_number
from netcli.readers.formats import open_table, reject_options
from netcli.readers.names import match_names
from netcli.readers.notation import Notation, is_number
from netcli.readers.places import line_name
from netcli.readers.table import (
    Allocate,
    DecimalMark,
    Table,
    TableFile,
    TableOptions,
    column_name,
    concatenate,
)
from netcli.readers.text import is_unicode
from netcli.readers.wide import melted
from netcli.spec.sources import FileSource, MemorySource
from netcli.system.threads import prefetch

# Has several ranks read some positions of a table, some as text. None if it is too small for that.
ReadParts = Callable[[Path, TableOptions, TableFile, Sequence[int], Collection[int]], Table | None]


def open_source(source: FileSource, selector: Selector) -> TableFile:
    if isinstance(source, MemorySource) and source.content.table:
        return source.content.table
    opened, trained = _open(source, selector), selector.trained
    if source.wide:
        return melted(opened, source.wide, source.keep)
    if source.keep:
        raise input_error(
            "`keep` needs `wide`", Place(opened.file), help="add it, or use `features`"
        )
    if (
        trained
        and trained.wide
        and not set(trained.names(trained.used)) <= {*(opened.header or ())}
    ):
        return melted(opened, trained.wide, trained.keep)
    return opened


def _options(source: FileSource, selector: Selector) -> TableOptions:
    # Predictions for a data frame keep its rows.
    keeps_rows = isinstance(source, MemorySource) and not selector.reads_targets
    return TableOptions(
        separator=source.separator,
        header=source.header,
        skip=source.skip,
        footer=0 if keeps_rows else source.footer,
        quote=source.quote,
        decimal=source.decimal,
        sheet=source.sheet,
        encoding=source.encoding,
        trained_encoding=selector.stored.encoding if selector.stored else None,
        trained_quotes=selector.trained.quotes if selector.trained else {},
        categories=selector.categories,
        missing=selector.missing,
        expected_names=[x for x in source.keep if isinstance(x, str)]
        if source.wide
        else selector.expected_names,
        unique_names=selector.unique_names,
        allows_one_column=selector.allows_one_column,
        revision=selector.revision,
    )


def _open(source: FileSource, selector: Selector) -> TableFile:
    options = _options(source, selector)
    if not isinstance(source, MemorySource):
        return open_table(source.path, options)
    from netcli.readers.frames import open_frame  # Polars is slow to import

    reject_options(options, str(source.path), "separator", "quote", "skip", "sheet", "encoding")
    given = (source.content.frame, source.content.named, source.content.array)
    return open_frame(next(x for x in given if x is not None), str(source.path), options)


def table_rows(
    source: FileSource,
    selector: Selector,
    allocate: Allocate,
    in_blocks: bool,
    read_parts: ReadParts | None = None,
) -> Iterator[Rows]:
    """Yield all the rows at once, or else `in_blocks` of a few megabytes. Decisions come last."""
    opened = open_source(source, selector)
    file, layout = opened.file, selector.select_columns(opened.file, opened.header, opened.width)
    layout = _without_nested(opened, layout, selector)
    checks_order = selector.is_in_time_order and "time" not in layout.keys
    unused = [at for at in selector.unused_columns(layout) if at not in opened.nested]
    is_matched = selector.trained and selector.trained.header  # to the names in training
    header = layout.header if is_matched else opened.header or layout.header
    names = {
        position: column_name(header, position)
        for position in (range(opened.width) if checks_order else [*layout.used, *unused])
    }
    label_keys = [at for role, at in layout.keys.items() if role in ("group", "series")]
    spelled = {*selector.spelled_columns(layout), *layout.ids, *label_keys}
    labels = source.labels or selector.labels  # which rename what is written
    if any(parse_amount(label) and not is_number(label) for label in labels):
        spelled.update(layout.target_positions)
    numeric = {at: names[at] for at in sorted(set(layout.used) - spelled)}
    trained_names = dict(zip(numeric, layout.names(list(numeric)), strict=True))
    amounts = amounts_for(selector, numeric, trained_names, opened, source.decimal)
    quotes = {opened.separator: source.quote} if source.quote else {}

    def to_rows(table: Table) -> Rows:
        table = amounts.apply(table)
        raw = {at: table.column(at, name, file) for at, name in names.items()}
        if checks_order:
            require_oldest_first(list(raw.values()), selector.is_series)
        columns = {at: column.with_missing(selector.missing) for at, column in raw.items()}
        code_page = opened.encoding if opened.encoding and not is_unicode(opened.encoding) else None
        percent = (
            {*amounts.percent, *opened.percent} & numeric.keys() if selector.revision > 1 else ()
        )
        return Rows(
            file=file,
            lines=table.lines,
            inputs={name: [columns[at] for at in group] for name, group in layout.inputs.items()},
            targets={name: [raw[at] for at in group] for name, group in layout.targets.items()},
            digest=lambda: digest_columns(
                [raw[at] for at in layout.used], [columns[at] for at in label_keys]
            ),
            layout=layout.replace(
                decimal=amounts.notation.mark,
                encoding=code_page,
                percent=tuple(layout.names(sorted(percent))),
                quotes=quotes,
                wide=source.wide,
                keep=source.keep,
            ),
            keys={role: columns[at] for role, at in layout.keys.items()},
            ids=[raw[at] for at in layout.ids],
            unused=[columns[at] for at in unused],
        )

    labelled = (at for at in layout.target_positions if not _is_measured(opened, at))
    wanted = list(names), spelled.union(labelled)
    divide = None if source.wide else read_parts
    if whole := divide and divide(source.path, _options(source, selector), opened, *wanted):
        rows = to_rows(whole)
    elif in_blocks:
        blocks = opened.read(*wanted)
        # The first block is small, and more rows show better how the numbers are written.
        rows = to_rows(concatenate(islice(blocks, 2)))
        for block in blocks:
            yield rows
            rows = to_rows(block)
    else:
        rows = to_rows(concatenate(prefetch(opened.read(*wanted)), opened.estimated_rows, allocate))
    decisions = chain(
        opened.decisions,
        _describe_matches(opened, names),
        amounts.decisions(),
        amounts.notation.decisions(),
    )
    empty = () if selector.reads_targets else _empty_row_warnings(opened, rows.lines)
    yield rows.with_decisions(*decisions).with_warnings(*empty)


def amounts_for(
    selector: Selector,
    names: dict[int, str],
    trained_names: dict[int, str],
    opened: TableFile,
    decimal: DecimalMark | None,
) -> Amounts:
    """Return what rewrites the numbers of the columns that have `names`."""
    trained, sizes = selector.trained, selector.sizes
    notation = Notation(names, decimal, opened.separator, trained.decimal if trained else None)
    if selector.revision == 1:
        return SharedSigns(opened.file, names, selector.missing, notation)
    notation.weighed = opened
    notation.sizes = {at: sizes[name] for at, name in trained_names.items() if name in sizes}
    percent = [at for at, name in trained_names.items() if trained and name in trained.percent]
    return Amounts(opened.file, names, selector.missing, notation, percent)


def _is_measured(opened: TableFile, position: int) -> bool:
    """Whether a column starts with too many different numbers to be classes."""
    cells = set(opened.sample[position :: opened.width]) if opened.separator else set()
    return sum(not math.isnan(parse_number(cell)) for cell in cells) > MAX_WHOLE_CLASSES


def _describe_matches(opened: TableFile, names: dict[int, str]) -> Iterator[str]:
    written = ((opened.header[at], name) for at, name in names.items() if opened.header)
    if pairs := [f"{quoted(own)} as {quoted(name)}" for own, name in written if own != name]:
        yield f"the column {listed(pairs, most=3)}"


def _empty_row_warnings(opened: TableFile, lines: np.ndarray) -> Iterator[str]:
    """Predictions that are pasted back beside the file would slip by a row at each empty one."""
    if empty := [line_name(opened.file, line) for line in opened.empty_lines if line < lines[-1]]:
        yield (
            f"left out {counted(len(empty), 'empty row')} (line {listed(empty, most=5)}), so the "
            "predictions do not line up with the file's rows"
        )


def _without_nested(opened: TableFile, layout: Layout, selector: Selector) -> Layout:
    """Leave out the inputs that hold lists or objects. Raise if one was asked for."""
    if selector.is_training and opened.nested:
        rest, asked = (
            layout.inputs.get(MAIN_INPUT, ()),
            match_names(selector.expected_names, opened.header or ()),
        )
        unused = [at for at in rest if at in opened.nested and at not in asked.values()]
        if 0 < len(unused) < len(layout.used) - len(layout.target_positions):
            inputs = layout.inputs | {MAIN_INPUT: tuple(at for at in rest if at not in unused)}
            layout = layout.replace(inputs={name: group for name, group in inputs.items() if group})
            names = listed(map(quoted, layout.names(unused)), most=5)
            opened.decisions.append(f"left out {names}, whose cells hold lists, objects or bytes")
    nested = [quoted(column_name(opened.header, at)) for at in layout.used if at in opened.nested]
    if nested:
        raise input_error(
            f"the cells of {listed(nested)} hold lists, objects or bytes, not single values",
            Place(opened.file),
            help="give each value a column of its own, or leave these out with `ignore`",
        )
    return layout
