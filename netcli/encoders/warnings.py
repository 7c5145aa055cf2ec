"""Warnings and decisions about cells, which add up over blocks and over columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from netcli.errors import counted, listed, quoted


@dataclass(frozen=True)
class DataWarning:
    """`template` may use `{column}`, `{count}` and `{example}`. Users' text belongs in those."""

    template: str
    column: str = ""
    count: int = 0
    noun: str = "row"  # what is counted
    example: str = ""
    joins_columns: bool = False  # whether one line lists all the columns that have this warning
    is_unseen: bool = False  # whether it counts new categories, which some columns always have


@dataclass(frozen=True)
class Decision(DataWarning):
    """A line of a run's summary: how a column was read, and the key that overrides that."""

    joins_columns: bool = True


@dataclass
class WarningTotals:
    """Merges warnings that share a template. The first gives the example."""

    _merged: dict[tuple[str, str], tuple[DataWarning, dict[str, None]]] = field(
        default_factory=dict
    )

    def add(self, warnings: Iterable[DataWarning]) -> "WarningTotals":
        for warning in warnings:
            key = warning.template, "" if warning.joins_columns else warning.column
            total, columns = self._merged.get(key, (replace(warning, count=0), {}))
            columns[warning.column] = None
            self._merged[key] = replace(total, count=total.count + warning.count), columns
        return self

    def only(self, is_kept: Callable[[DataWarning], bool]) -> "WarningTotals":
        return WarningTotals({key: x for key, x in self._merged.items() if is_kept(x[0])})

    def lines(self) -> list[str]:
        return [
            total.template.format(
                column=listed(map(quoted, columns), most=10),
                count=counted(total.count, total.noun),
                example=total.example,
            )
            for total, columns in self._merged.values()
        ]
