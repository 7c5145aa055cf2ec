"""A source's rows, not yet encoded."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.encoding import Layout, Role

Cells = np.ndarray | list[Column]  # one input or target of every row


def take_cells(cells: Cells, rows: np.ndarray) -> Cells:
    if isinstance(cells, np.ndarray):
        return np.asarray(cells[rows])
    return [column.take(rows) for column in cells]


@dataclass(frozen=True)
class Rows:
    file: str
    lines: np.ndarray  # each row's line in the file; 0 in a binary file
    inputs: dict[str, Cells]
    targets: dict[str, Cells]
    keys: dict[Role, Column]
    layout: Layout | None
    fingerprint: Callable[[], str]  # of the whole source; only the training source needs it
    labels: dict[str, str] = field(default_factory=dict)  # those that renamed the targets
    carried: int = 0  # missing inputs that were taken from the row before
    step: float | None = None  # the usual time between a series' rows
    warnings: tuple[str, ...] = ()
    ids: list[Column] = field(default_factory=list)  # passed through to predictions
    former_fingerprint: Callable[[], str] | None = None  # of a table, as format 1 took it

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def time_format(self) -> str | None:
        return self.layout.time_format if self.layout else None

    def take(self, rows: np.ndarray) -> "Rows":
        return replace(
            self,
            lines=self.lines[rows],
            inputs={name: take_cells(cells, rows) for name, cells in self.inputs.items()},
            targets={name: take_cells(cells, rows) for name, cells in self.targets.items()},
            keys={role: column.take(rows) for role, column in self.keys.items()},
            ids=[column.take(rows) for column in self.ids],
        )

    def warned(self, *warnings: str) -> "Rows":
        return replace(self, warnings=(*self.warnings, *warnings))
