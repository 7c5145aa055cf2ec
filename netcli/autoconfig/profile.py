"""A table read whole, with the schema that training would infer for it."""

from dataclasses import dataclass, replace

import numpy as np

from netcli.autoconfig.request import ColumnKey, Request
from netcli.data.cleaning_rules import infer_cleanings
from netcli.data.leaks import comparable_values, find_leaks
from netcli.data.loading import Loader
from netcli.data.rows import Rows
from netcli.data.schema import ColumnSchema, infer_column, infer_missing
from netcli.data.tasks import infer_targets
from netcli.encoders import Target
from netcli.encoders.numeric import is_all_numbers
from netcli.errors import InputError, nowhere
from netcli.readers.column import Column


@dataclass(frozen=True, eq=False)
class TableProfile:
    """Columns are known by name throughout; `keys` has what a config calls each."""

    file: str
    row_count: int
    columns: dict[str, Column]  # in the file's order
    schemas: dict[str, ColumnSchema]
    keys: dict[str, ColumnKey]
    targets: dict[str, Target]
    time: str | None  # as the user gave it
    series: str | None
    group: str | None
    known: list[str]
    missing: tuple[str, ...]  # markers that would otherwise pass for categories

    def type_of(self, name: str) -> str:
        return self.schemas[name].spec.type.kind

    def of_type(self, *types: str) -> list[str]:
        """Name the columns of these types that are neither targets nor ignored."""
        return [
            name
            for name, schema in self.schemas.items()
            if self.type_of(name) in types and schema.role != "ignore" and name not in self.targets
        ]

    def missing_fraction(self, name: str) -> float:
        return float(self.schemas[name].spec.type.missing(self.columns[name]).mean())

    def count_distinct(self, name: str) -> int:
        return len(np.unique(comparable_values(self.columns[name])))

    def written(self, names: list[str]) -> list[ColumnKey]:
        return [self.keys[name] for name in names]


def profile_table(request: Request) -> TableProfile:
    rows, chosen = _read(request)
    assert rows.layout
    by_position = {
        position: column
        for name, positions in rows.layout.inputs.items()
        for position, column in zip(positions, rows.inputs[name], strict=True)
    }
    written = {by_position[at].name: by_position[at] for at in sorted(by_position)}
    renamed = [written[name].renamed(rows.labels) for name in chosen["targets"]]
    cleanings = infer_cleanings([*written.values()], renamed, request.data(task=request.task))
    written |= {name: each.apply(written[name]) for name, each in cleanings.items()}
    missing = infer_missing(list(written.values()), [written[name] for name in chosen["targets"]])
    columns = {name: column.with_missing(missing) for name, column in written.items()}
    targets = {name: columns[name].renamed(rows.labels) for name in chosen["targets"]}
    numeric = {name: "regression" for name in targets if is_all_numbers(columns[name])}
    data = request.data(task=request.task or (numeric if request.asks_for_series else None))
    labelled = replace(rows, targets={x: [targets[x]] for x in targets})
    inferred = infer_targets(labelled, data, nowhere)
    others = [columns[x] for x in columns if x not in targets]
    leaks = find_leaks(others, labelled, inferred)
    if len(leaks) == len(others):  # a model needs some input, and training will warn of these
        leaks = {name: leak for name, leak in leaks.items() if leak.is_certain}
    return TableProfile(
        file=rows.file,
        row_count=len(rows),
        columns=columns,
        schemas={x: infer_column(columns[x], None, leaks.get(x)) for x in columns},
        keys={name: name if rows.layout.header else at for at, name in enumerate(columns)},
        targets=dict(zip(targets, inferred, strict=True)),
        time=next(iter(chosen.get("time", ())), None),
        series=next(iter(chosen.get("series", ())), None),
        group=next(iter(chosen.get("group", ())), None),
        known=chosen.get("known", []),
        missing=missing,
    )


def _read(request: Request) -> tuple[Rows, dict[str, list[str]]]:
    """Read every column as an input, and name those that the user chose for each role.

    As groups of inputs, the chosen columns are found, or refused, just as a config's would be.
    """
    chosen = {
        "targets": request.targets or (-1,),
        "time": request.time,
        "series": request.series,
        "group": request.group,
        "known": request.known or None,
    }
    groups = {role: keys for role, keys in chosen.items() if keys is not None}
    try:
        rows = Loader(request.data(inputs=groups), 0).read_training(needs_target=False)
    except InputError:
        if not request.asks_for_series:
            raise
        data = request.data(inputs=groups, window={"length": 1})  # which may be a lone column
        rows = Loader(data, 0).read_training(needs_target=False)
    return rows, {role: [column.name for column in rows.inputs[role]] for role in groups}
