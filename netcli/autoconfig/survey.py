"""A table read whole, with a profile of each column."""

from dataclasses import dataclass, replace

from netcli.autoconfig.request import ColumnKey, Request
from netcli.encoders import Target
from netcli.datasets.column import Column
from netcli.datasets.numeric import is_all_numbers
from netcli.datasets.profiles import MAX_SPELLED_COLUMNS, Profile, profile
from netcli.datasets.reading.labels import relabelled
from netcli.errors import nowhere
from netcli.datasets.reading.rows import Rows
from netcli.datasets.records import read_training_source
from netcli.datasets.tasks import infer_targets
from netcli.errors import InputError


@dataclass(frozen=True)
class Survey:
    """Columns are known by name throughout; `keys` has what a config calls each."""

    file: str
    row_count: int
    columns: dict[str, Column]  # in the file's order
    profiles: dict[str, Profile]
    keys: dict[str, ColumnKey]
    targets: dict[str, Target]
    time: str | None  # as the user gave it
    series: str | None
    missing: list[str]  # markers that would otherwise pass for categories

    def of_type(self, *types: str) -> list[str]:
        """The columns that vary, and are not targets."""
        return [
            name
            for name, found in self.profiles.items()
            if found.type in types and not found.is_constant and name not in self.targets
        ]

    def written(self, names: list[str]) -> list[ColumnKey]:
        return [self.keys[name] for name in names]


def read_survey(request: Request) -> Survey:
    rows, chosen = _read(request)
    assert rows.layout
    by_position = {
        position: column
        for name, positions in rows.layout.inputs.items()
        for position, column in zip(positions, rows.inputs[name], strict=True)
    }
    written = [by_position[position] for position in sorted(by_position)]
    missing = _markers(written, chosen["targets"])
    columns = {column.name: column.without(missing) for column in written}
    cells = {name: [relabelled(columns[name], rows.labels)] for name in chosen["targets"]}
    numeric = {name: "regression" for name in cells if is_all_numbers(columns[name])}
    data = request.data(task=request.task or (numeric if request.asks_for_series else None))
    targets = infer_targets(replace(rows, targets={**cells}), data, nowhere)
    is_narrow = len(columns) <= MAX_SPELLED_COLUMNS
    return Survey(
        file=rows.file,
        row_count=len(rows),
        columns=columns,
        profiles={
            name: profile(column, may_be_codes=is_narrow and name not in cells)
            for name, column in columns.items()
        },
        keys={name: name if rows.layout.header else at for at, name in enumerate(columns)},
        targets=dict(zip(cells, targets, strict=True)),
        time=next(iter(chosen.get("time", ())), None),
        series=next(iter(chosen.get("series", ())), None),
        missing=missing,
    )


def _read(request: Request) -> tuple[Rows, dict[str, list[str]]]:
    """Every column as an input, and the names of those that the user chose for each role.

    As groups of inputs, the chosen columns are found, or refused, just as a config's would be.
    """
    chosen = {"targets": request.targets or (-1,), "time": request.time, "series": request.series}
    groups = {role: keys for role, keys in chosen.items() if keys is not None}
    try:
        rows = read_training_source(request.data(inputs=groups), 0, nowhere, needs_target=False)
    except InputError:
        if not request.asks_for_series:
            raise
        data = request.data(inputs=groups, window={"length": 1})  # which may be a lone column
        rows = read_training_source(data, 0, nowhere, needs_target=False)
    return rows, {role: [column.name for column in rows.inputs[role]] for role in groups}


def _markers(columns: list[Column], targets: list[str]) -> list[str]:
    """`missing` applies to every column, so it never gets `NA` or `None`, which may be values.

    Nor does it get a class of a target, whose rows would be lost. Numbers need no markers.
    """
    marked = {
        column.name
        for column in columns
        if "?" in column.take(column.words).coded()[0] and not is_all_numbers(column)
    }
    return ["?"] if marked and marked.isdisjoint(targets) else []
