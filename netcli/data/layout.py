"""Which of a source's columns or arrays have which role."""

from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt

from netcli.encoders.stored import Stored
from netcli.readers.table import DecimalMark, Revision, column_name
from netcli.readers.wide import Wide

MAIN_INPUT = "x"
ARRAY_TARGET = "y"
AS_NUMBERS = ""  # the `time_format` of a column that the config says holds numbers

Role = Literal["time", "series", "group", "weight"]


class Layout(Stored):
    """The positions, from 0, of what is read among a table's columns or an archive's arrays."""

    header: tuple[str, ...] | None
    width: PositiveInt
    inputs: dict[str, tuple[int, ...]]
    targets: dict[str, tuple[int, ...]]
    # The columns that order, group and weigh the rows.
    keys: dict[Role, int] = {}  # noqa: RUF012 (pydantic copies it)
    known: tuple[int, ...] = ()  # the inputs that are known ahead of a window
    ids: tuple[int, ...] = ()  # the columns that pass through to predictions
    reread: tuple[int, ...] = ()  # those that were taken for numbers, and then read again as text
    time_format: str | None = None  # of the `time` column's dates
    decimal: DecimalMark | None = None  # if the source showed one
    encoding: str | None = None  # the source's code page; None for ASCII and Unicode
    revision: Revision = 1  # of the rules by which the source was read, and others will be
    percent: tuple[str, ...] = ()  # the columns of percentages, which were read as fractions
    # The source's `quote`, if it was given, by its separator.
    quotes: dict[str, str] = {}  # noqa: RUF012
    wide: Wide | None = None  # this and the next are the source's; from format 6
    keep: tuple[int | str, ...] = ()

    @property
    def used(self) -> list[int]:
        groups = (*self.inputs.values(), *self.targets.values(), self.keys.values(), self.ids)
        return list(dict.fromkeys(position for group in groups for position in group))

    @property
    def target_positions(self) -> list[int]:
        return [position for group in self.targets.values() for position in group]

    def names(self, positions: Sequence[int]) -> list[str]:
        return [column_name(self.header, position) for position in positions]
