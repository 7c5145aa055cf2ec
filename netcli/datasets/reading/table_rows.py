"""Tables to rows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from netcli.datasets.column import Column, parse_number, quoted
from netcli.datasets.encoding import ClassTarget, Layout
from netcli.datasets.fingerprint import digest_columns, digest_parts
from netcli.datasets.numeric import unit_of
from netcli.datasets.prefetching import prefetched
from netcli.datasets.reading.files import suffix_of
from netcli.datasets.reading.grid import Grid
from netcli.datasets.reading.layout import Choice, column_name
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.notation import Notation
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.spool import spooled
from netcli.datasets.reading.table import JSON_LINES_SUFFIXES, Table, open_table
from netcli.datasets.reading.times import require_oldest_first
from netcli.datasets.reading.units import Units
from netcli.errors import InputError, Place, counted, input_error, listed
from netcli.spec.sources import FileSource


def table_rows(
    source: FileSource, layouts: Choice | Match, missing: tuple[str, ...], in_blocks: bool
) -> Iterator[Rows]:
    """All the rows at once, or else `in_blocks` of a few megabytes."""
    may_be_lone = layouts.is_series or (isinstance(layouts, Match) and layouts.needs_one_column)
    opened = partial(
        open_table, source, layouts.expected_names, may_be_lone, _unique_names(layouts)
    )
    table = opened()
    layout = _layout_of(table, layouts)
    header = table.header or layout.header
    checks_order = layouts.is_in_time_order and "time" not in layout.keys
    names = {
        position: column_name(header, position)
        for position in (range(table.width) if checks_order else layout.used)
    }
    _refuse_nested(table, layout)
    kept = _kept_as_written(layouts, layout, names)
    inherited_labels = layouts.encoding.labels if isinstance(layouts, Match) else {}
    if any(map(unit_of, source.labels or inherited_labels)):  # they rename what is written
        kept.update(*layout.targets.values())
    table.spelled.update(kept, *layout.targets.values())
    numeric = sorted(set(layout.used) - kept)
    trained = layouts.encoding.layout if isinstance(layouts, Match) else None
    notation = Notation(
        numeric,
        source.decimal,
        table.is_all_text,
        trained=trained.decimal if trained else None,
        is_comma_separated=table.separator == "," and table.width > 1,
    )
    units = Units(table.file, {position: names[position] for position in numeric}, missing)

    def read(grids: Iterable[Grid]) -> Rows:
        stores, lines = spooled(map(notation.plain, map(units.plain, grids)), list(names))
        columns = {
            position: Column(names[position], table.file, store, lines)
            for position, store in zip(names, stores, strict=True)
        }
        if checks_order:
            require_oldest_first(list(columns.values()), layouts.is_series)
        keys = {role: columns[at].without(missing) for role, at in layout.keys.items()}
        return Rows(
            file=table.file,
            lines=lines,
            inputs={
                name: [columns[position].without(missing) for position in positions]
                for name, positions in layout.inputs.items()
            },
            targets={
                name: [columns[position] for position in positions]
                for name, positions in layout.targets.items()
            },
            keys=keys,
            ids=[columns[position] for position in layout.ids],
            layout=layout.model_copy(update={"decimal": notation.mark}),
            fingerprint=lambda: digest_columns(
                [columns[position] for position in layout.used],
                [column for role, column in keys.items() if role in ("group", "series")],
            ),
            former_fingerprint=lambda: _digest_cells(opened()),
        )

    def noted(rows: Rows) -> Rows:
        notes = [*table.notes, *units.assumptions(), *notation.assumptions(names)]
        if isinstance(layouts, Match) and not layouts.is_labelled:
            notes += _about_empty_rows(table, int(rows.lines[-1]))
        return replace(rows, warnings=tuple(f"{Path(table.file).name}: {note}" for note in notes))

    if not in_blocks:
        yield noted(read(prefetched(table.body)))
        return
    rows = read([next(table.body)])
    for grid in table.body:
        yield rows
        rows = read([grid])
    yield noted(rows)


def _unique_names(layouts: Choice | Match) -> set[str] | None:
    """The names that a header must not repeat: in training all, and later those that are read."""
    if isinstance(layouts, Choice):
        return None
    if (trained := layouts.encoding.layout) is None or trained.header is None:
        return set()
    if not layouts.is_labelled and not layouts.is_series:
        trained = trained.model_copy(update={"targets": {}})
    return {column_name(trained.header, position) for position in trained.used}


def _layout_of(table: Table, layouts: Choice | Match) -> Layout:
    try:
        return layouts.of_table(table.file, table.header, table.width)
    except InputError as error:
        is_json = suffix_of(Path(table.file)) in JSON_LINES_SUFFIXES
        absent = sorted(layouts.expected_names - set(table.header or ()))
        if not is_json or not absent or isinstance(layouts, Choice):
            raise
        hint = f'for an empty value, write `null`, as in `"{absent[0]}": null`'
        problems = (replace(each, help=f"{each.help}; {hint}") for each in error.problems)
        raise InputError(*problems) from None


def _about_empty_rows(table: Table, last_line: int) -> Iterator[str]:
    """Predictions pasted back beside the file would slip by a row at each."""
    if lines := [str(line) for line in table.empty_lines if line < last_line]:
        yield (
            f"left out {counted(len(lines), 'empty row')} (line {listed(lines, most=5)}), so the "
            "predictions do not line up with the file's rows"
        )


def _refuse_nested(table: Table, layout: Layout) -> None:
    if nested := [
        quoted(column_name(table.header, at)) for at in layout.used if at in table.nested
    ]:
        raise input_error(
            f"the cells of {listed(nested)} hold lists, objects or bytes, not single values",
            Place(table.file),
            help="give each value a column of its own, or leave these out with `ignore`",
        )


def _kept_as_written(layouts: Choice | Match, layout: Layout, names: dict[int, str]) -> set[int]:
    """The columns of names, where `1,5` is not a number."""
    kept = {*layout.ids, *(at for role, at in layout.keys.items() if role in ("group", "series"))}
    targets = [position for group in layout.targets.values() for position in group]
    if isinstance(layouts, Choice):
        specs = layouts.data.columns
        worded = {name for name in specs if specs[name].type in ("category", "text", "id")}
        kept.update(at for at, name in names.items() if name in worded or str(at) in worded)
        return kept | {at for at in targets if layouts.data.task_of(names[at]) == "classification"}
    for target, group in zip(layouts.encoding.targets, layout.targets.values(), strict=False):
        classes = target.classes if isinstance(target, ClassTarget) else ()
        if any(math.isnan(parse_number(label)) for label in classes):
            kept.update(group)
    for name, fitted in layouts.encoding.inputs.items():
        if fitted.kind == "sequence":
            kept.update(layout.inputs[name])
        columns = zip(layout.inputs[name], getattr(fitted, "columns", ()), strict=False)
        kept.update(at for at, column in columns if column.kind in ("category", "text"))
    return kept


def _digest_cells(table: Table) -> str:
    return digest_parts(
        grid.as_text().cells.write_csv(include_header=False).encode() for grid in table.body
    )
