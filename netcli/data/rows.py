"""A source's rows, sorted by role but not yet encoded."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from netcli.data.clock import Clock
from netcli.data.layout import Layout, Role
from netcli.encoders.inputs.base import Values, take_rows
from netcli.encoders.warnings import DataWarning
from netcli.readers.column import Column


@dataclass(frozen=True)
class Rows:
    file: str
    lines: np.ndarray  # each row's line in the file; 0 in a binary file
    inputs: dict[str, Values]
    targets: dict[str, Values]
    digest: Callable[[], str]  # of the whole source; only the training source needs it
    layout: Layout | None = None
    keys: dict[Role, Column] = field(default_factory=dict)
    ids: list[Column] = field(default_factory=list)  # passed through to predictions
    unused: list[Column] = field(default_factory=list)  # but which may still group or date the rows
    labels: dict[str, str] = field(default_factory=dict)  # those that renamed the targets
    forward_filled: int = 0  # missing inputs that were taken from the row before
    step: float | None = None  # the usual time between a series' rows
    clock: Clock | None = None  # if they are forecast
    warnings: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()  # how the source was read, each with the key that overrides it
    cell_warnings: tuple[DataWarning, ...] = ()  # about another source; they add up over blocks
    indices: np.ndarray | None = None  # in the source, unless these are all its rows in order

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def time_format(self) -> str | None:
        return self.layout.time_format if self.layout else None

    @property
    def columns(self) -> list[Column]:
        """The inputs' columns."""
        return [x for values in self.inputs.values() if isinstance(values, list) for x in values]

    def named(self, name: str) -> list[Column]:
        """Return the column of this name, if one was read other than as a target."""
        read = (*self.columns, *self.ids, *self.unused, *self.keys.values())
        return [column for column in read if name and column.name == name][:1]

    def column(self, name: str) -> Column:
        return self.named(name)[0]

    @property
    def source_indices(self) -> np.ndarray:
        return np.arange(len(self)) if self.indices is None else self.indices

    def source_index(self, row: int) -> int:
        return int(row if self.indices is None else self.indices[row])

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return replace(
            self,
            lines=self.lines[rows],
            indices=np.arange(*rows.indices(len(self)))
            if self.indices is None and isinstance(rows, slice)
            else self.source_indices[rows],
            inputs={name: take_rows(values, rows) for name, values in self.inputs.items()},
            targets={name: take_rows(values, rows) for name, values in self.targets.items()},
            keys={role: column.take(rows) for role, column in self.keys.items()},
            ids=[column.take(rows) for column in self.ids],
            unused=[column.take(rows) for column in self.unused],
        )

    def with_warnings(self, *warnings: str) -> "Rows":
        """Return the rows with more warnings, each of which gains the file's name."""
        return replace(self, warnings=(*self.warnings, *about_file(self.file, warnings)))

    def with_decisions(self, *decisions: str) -> "Rows":
        """Return the rows with more lines for the summary that heads a run."""
        return replace(self, decisions=(*self.decisions, *decisions))

    def with_missing(self, markers: Sequence[str]) -> "Rows":
        """Return the rows with these values missing in every input column."""
        inputs = {
            name: [x.with_missing(markers) for x in values] if isinstance(values, list) else values
            for name, values in self.inputs.items()
        }
        return replace(self, inputs=inputs)

    def restricted_to(self, layout: Layout) -> "Rows":
        """Return the rows with the ids and the time format of `layout`, and just its inputs."""
        assert self.layout
        inputs, columns = dict(self.inputs), dict(zip(self.layout.ids, self.ids, strict=True))
        for name, values in self.inputs.items():
            if isinstance(values, list):
                columns |= zip(self.layout.inputs[name], values, strict=True)
                inputs[name] = [columns[position] for position in layout.inputs[name]]
        ids = [replace(columns[position], markers=frozenset()) for position in layout.ids]
        own = self.layout.replace(
            inputs=layout.inputs, ids=layout.ids, time_format=layout.time_format
        )
        kept = set(own.used)
        unused = [*self.unused, *(column for at, column in columns.items() if at not in kept)]
        return replace(self, inputs=inputs, ids=ids, unused=unused, layout=own)


def about_file(file: str, warnings: Iterable[str]) -> list[str]:
    return [f"{Path(file).name or file}: {warning}" for warning in warnings]
