"""Whether a table is a series: rows at steady steps in time, and a target that follows itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.data.clock import Clock
from netcli.data.steps import is_near, usual_step
from netcli.data.times import read_times, time_format
from netcli.encoders.columns.time import read_clock
from netcli.encoders.date_formats import DAY
from netcli.errors import InputError
from netcli.readers.column import Column

MIN_AUTOCORRELATION = 0.5
MIN_ROWS = 100  # in the longest series
MIN_ORDERED_FRACTION = 0.95  # of the steps; a few rows may have been added late
MIN_STEADY_FRACTION = 0.7  # of the steps; working days skip the weekend

SECONDS_IN = {"year": 372 * DAY, "month": 31 * DAY, "day": DAY, "hour": 3600, "minute": 60}


@dataclass(frozen=True)
class Timeline:
    moments: np.ndarray  # of each row
    groups: np.ndarray  # the number of each row's series
    time: str | None = None  # the column to sort by; with none, the file's order holds
    series: str | None = None
    columns: tuple[str, ...] = ()  # those that give the moments

    @property
    def longest(self) -> int:
        return int(np.bincount(self.groups).max())

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row that has a next in its series, and that next row."""
        order = np.lexsort((self.moments, self.groups) if self.time else (self.groups,))
        is_pair = np.diff(self.groups[order]) == 0
        return order[:-1][is_pair], order[1:][is_pair]

    def steps(self) -> np.ndarray:
        earlier, later = self.pairs
        return np.asarray(self.moments[later] - self.moments[earlier])

    def advances(self) -> bool:
        return bool(len(steps := self.steps()) and (steps > 0).all())

    def is_in_file_order(self) -> bool:
        """Whether the file has each series oldest first, or newest first."""
        rises = replace(self, time=None).steps() > 0
        return bool(max(rises.mean(), 1 - rises.mean()) >= MIN_ORDERED_FRACTION)

    def is_steady(self) -> bool:
        if not self.advances():
            return False
        steps = self.steps()
        return bool(is_near(steps, usual_step(steps)).mean() >= MIN_STEADY_FRACTION)

    def has_calendar(self, table: TableProfile) -> bool:
        """Whether the times are dates at a regular step, so that those to come are known."""
        if not (self.time and time_format(table.columns[self.time]) and self.advances()):
            return False
        order = np.lexsort((self.moments, self.groups))
        return bool(Clock.of(self.moments[order], np.diff(self.groups[order]) == 0, True).seconds)

    def autocorrelation(self, values: np.ndarray) -> float:
        """Return the autocorrelation at lag 1, about each series' mean, without missing values."""
        is_present = ~np.isnan(values)
        totals = np.bincount(self.groups, np.where(is_present, values, 0))
        means = totals / np.bincount(self.groups, is_present).clip(min=1)
        pairs = (values - means[self.groups])[np.array(self.pairs)]
        earlier, later = pairs[:, ~np.isnan(pairs).any(axis=0)]
        scale = np.linalg.norm(earlier) * np.linalg.norm(later)
        return float(earlier @ later / scale) if scale else 0.0


def find_timeline(table: TableProfile, request: Request) -> Timeline | None:
    """Return None for a plain table. If the user says that it is a series, it is one."""
    if request.asks_for_series:
        return _likeliest(table)
    if any(target.class_names for target in table.targets.values()):
        return None
    values = table.columns[next(iter(table.targets))].numbers
    for timeline in _timelines(table):
        if timeline.longest >= MIN_ROWS and timeline.is_steady():
            follows_itself = timeline.autocorrelation(values) >= MIN_AUTOCORRELATION
            return timeline if follows_itself and timeline.is_in_file_order() else None
    return None


def calendar_parts(table: TableProfile) -> dict[str, str]:
    """Return the columns that are named `year`, `month` and so on, by that unit."""
    names = {name.lower(): name for name in table.of_type("number")}
    return {unit: names[unit] for unit in SECONDS_IN if unit in names}


def _likeliest(table: TableProfile) -> Timeline:
    """Return the steadiest timeline, or else the file's order. A given `--time` always holds."""
    usable = (x for x in _timelines(table) if (table.time and x.time) or x.advances())
    best = max(usable, key=lambda each: (each.is_steady(), each.advances()), default=None)
    groups = _groups(table, table.series)
    return best or Timeline(np.arange(table.row_count), groups, series=table.series)


def _timelines(table: TableProfile) -> Iterator[Timeline]:
    """Yield every way to lay the rows out in time, the plainest first."""

    @cache
    def candidates() -> dict[str, int]:
        """Return the columns that could tell series apart, with their numbers of values."""
        names = [x for x in table.of_type("category", "boolean", "number") if x not in parts]
        counts = {
            name: table.count_distinct(name) for name in names if not table.missing_fraction(name)
        }
        return {
            x: counts[x]
            for x in sorted(counts, key=counts.__getitem__)
            if 2 * counts[x] < table.row_count
        }

    parts = calendar_parts(table).values()
    for time, names, moments in _time_columns(table):
        # Each series may have a moment once, which rules most columns out without a sort.
        fewest = int(np.unique(moments, return_counts=True)[1].max())
        guesses = (
            [name for name, count in candidates().items() if fewest <= count] if fewest > 1 else []
        )
        for series in [table.series] if table.series else [None, *guesses]:
            yield Timeline(moments, _groups(table, series), time, series, names)


def _time_columns(table: TableProfile) -> Iterator[tuple[str | None, tuple[str, ...], np.ndarray]]:
    """Yield the one column to sort by, if any, with all that give the moments, and the moments."""
    for name in [table.time] if table.time else table.of_type("date"):
        try:
            moments = _moments(table.columns[name])
        except InputError:  # some dates are missing, or in doubt
            if table.time:
                raise
            continue
        if not (moments % DAY).any() and len(np.unique(moments)) < len(moments):
            for clock in table.of_type("time"):
                yield None, (name, clock), moments + read_clock(table.columns[clock])
        yield name, (name,), moments
    if not table.time and (parts := calendar_parts(table)):
        each = [SECONDS_IN[unit] * table.columns[name].numbers for unit, name in parts.items()]
        yield None, tuple(parts.values()), np.sum(each, axis=0)


def _moments(column: Column) -> np.ndarray:
    return read_times(column, time_format(column))


def _groups(table: TableProfile, series: str | None) -> np.ndarray:
    return table.columns[series].factorize()[1] if series else np.zeros(table.row_count, np.intp)
