"""Tables to rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from netcli.datasets.column import Column, quoted
from netcli.datasets.encoding import ClassTarget, Layout
from netcli.datasets.fingerprint import digest_columns, digest_parts
from netcli.datasets.prefetching import prefetched
from netcli.datasets.reading.grid import Grid
from netcli.datasets.reading.layout import Choice, column_name
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.notation import Notation
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.spool import spooled
from netcli.datasets.reading.table import Table, open_table
from netcli.datasets.reading.times import require_oldest_first
from netcli.errors import Place, input_error, listed
from netcli.spec.sources import FileSource


def table_rows(
    source: FileSource, layouts: Choice | Match, missing: tuple[str, ...], in_blocks: bool
) -> Iterator[Rows]:
    """All the rows at once, or else `in_blocks` of a few megabytes."""
    may_be_lone = layouts.is_series or (isinstance(layouts, Match) and layouts.needs_one_column)
    opened = partial(open_table, source, layouts.expected_names, may_be_lone)
    table = opened()
    layout = layouts.of_table(table.file, table.header, table.width)
    header = table.header or layout.header
    checks_order = layouts.is_in_time_order and "time" not in layout.keys
    names = {
        position: column_name(header, position)
        for position in (range(table.width) if checks_order else layout.used)
    }
    _refuse_nested(table, layout)
    kept = _kept_as_written(layouts, layout, names)
    table.spelled.update(kept, *layout.targets.values())
    notation = Notation(sorted(set(layout.used) - kept), source.decimal, table.is_all_text)

    def read(grids: Iterable[Grid]) -> Rows:
        stores, lines = spooled(map(notation.plain, grids), list(names))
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
            layout=layout,
            fingerprint=lambda: digest_columns(
                [columns[position] for position in layout.used],
                [column for role, column in keys.items() if role in ("group", "series")],
            ),
            former_fingerprint=lambda: _digest_cells(opened()),
        )

    def noted(rows: Rows) -> Rows:
        notes = (*table.notes, *notation.assumptions(names))
        return replace(rows, warnings=tuple(f"{Path(table.file).name}: {note}" for note in notes))

    if not in_blocks:
        yield noted(read(prefetched(table.body)))
        return
    rows = read([next(table.body)])
    for grid in table.body:
        yield rows
        rows = read([grid])
    yield noted(rows)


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
        if isinstance(target, ClassTarget) and any("," in label for label in target.classes):
            kept.update(group)
    for name, fitted in layouts.encoding.inputs.items():
        columns = zip(layout.inputs[name], getattr(fitted, "columns", ()), strict=False)
        kept.update(at for at, column in columns if column.kind in ("category", "text"))
    return kept


def _digest_cells(table: Table) -> str:
    return digest_parts(
        grid.as_text().cells.write_csv(include_header=False).encode() for grid in table.body
    )
