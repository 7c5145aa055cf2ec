"""Whether a table is a series: rows at steady steps in time, and a target that follows itself."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from netcli.autoconfig.request import Request
from netcli.autoconfig.survey import Survey
from netcli.datasets.column import Column
from netcli.datasets.reading.steps import DAY, is_near, usual_step
from netcli.datasets.reading.times import read_times, time_form
from netcli.errors import InputError

MIN_AUTOCORRELATION = 0.5
MIN_ROWS = 100  # in the longest series
MIN_STEADY_SHARE = 0.7  # of the steps; working days skip the weekend

SECONDS_IN = {"year": 372 * DAY, "month": 31 * DAY, "day": DAY, "hour": 3600, "minute": 60}


@dataclass(frozen=True)
class Timeline:
    moments: np.ndarray  # of each row
    groups: np.ndarray  # the number of each row's series
    time: str | None = None  # the column to sort by; with none, the file's order holds
    series: str | None = None

    @property
    def longest(self) -> int:
        return int(np.bincount(self.groups).max())

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row that has a next in its series, and that next."""
        order = np.lexsort((self.moments, self.groups) if self.time else (self.groups,))
        is_pair = np.diff(self.groups[order]) == 0
        return order[:-1][is_pair], order[1:][is_pair]

    def steps(self) -> np.ndarray:
        earlier, later = self.pairs()
        return np.asarray(self.moments[later] - self.moments[earlier])

    def advances(self) -> bool:
        return bool(len(steps := self.steps()) and (steps > 0).all())

    def is_steady(self) -> bool:
        if not self.advances():
            return False
        steps = self.steps()
        return bool(is_near(steps, usual_step(steps)).mean() >= MIN_STEADY_SHARE)

    def autocorrelation(self, values: np.ndarray) -> float:
        """From one row to the next, about the mean of each series. Missing values are left out."""
        is_present = ~np.isnan(values)
        totals = np.bincount(self.groups, np.where(is_present, values, 0))
        means = totals / np.bincount(self.groups, is_present).clip(min=1)
        pairs = (values - means[self.groups])[np.array(self.pairs())]
        earlier, later = pairs[:, ~np.isnan(pairs).any(axis=0)]
        scale = np.linalg.norm(earlier) * np.linalg.norm(later)
        return float(earlier @ later / scale) if scale else 0.0


def find_timeline(survey: Survey, request: Request) -> Timeline | None:
    """None for a plain table. The user's word that it is a series needs no evidence."""
    if request.asks_for_series:
        return _likeliest(survey)
    if any(target.kind != "number" for target in survey.targets.values()):
        return None
    values = survey.columns[next(iter(survey.targets))].numbers
    for timeline in _timelines(survey):
        if timeline.longest >= MIN_ROWS and timeline.is_steady():
            return timeline if timeline.autocorrelation(values) >= MIN_AUTOCORRELATION else None
    return None


def calendar_parts(survey: Survey) -> dict[str, str]:
    """The columns that are named `year`, `month` and so on, by that unit."""
    names = {name.lower(): name for name in survey.of_type("number")}
    return {unit: names[unit] for unit in SECONDS_IN if unit in names}


def _likeliest(survey: Survey) -> Timeline:
    """The steadiest, or else the file's order. The user's own column stands, right or wrong."""
    usable = (each for each in _timelines(survey) if survey.time or each.advances())
    best = max(usable, key=lambda each: (each.is_steady(), each.advances()), default=None)
    groups = _groups(survey, survey.series)
    return best or Timeline(np.arange(survey.row_count), groups, series=survey.series)


def _timelines(survey: Survey) -> Iterator[Timeline]:
    """Every way to lay the rows out in time, the plainest first."""
    possible = [
        name
        for name in survey.of_type("category", "boolean", "number")
        if 2 * survey.profiles[name].distinct < survey.row_count
        and not survey.profiles[name].missing_share
        and name not in calendar_parts(survey).values()
    ]
    for time, moments in _clocks(survey):
        # Each series may have a moment once, which rules most columns out without a sort.
        fewest = int(np.unique(moments, return_counts=True)[1].max())
        guesses = [name for name in possible if 1 < fewest <= survey.profiles[name].distinct]
        guesses.sort(key=lambda name: survey.profiles[name].distinct)
        for series in [survey.series] if survey.series else [None, *guesses]:
            yield Timeline(moments, _groups(survey, series), time, series)


def _clocks(survey: Survey) -> Iterator[tuple[str | None, np.ndarray]]:
    if survey.time:
        yield survey.time, _moments(survey.columns[survey.time])
        return
    for name in survey.of_type("date"):
        with suppress(InputError):  # some dates are missing, or in doubt
            yield name, _moments(survey.columns[name])
    if parts := calendar_parts(survey):
        seconds = [SECONDS_IN[unit] * survey.columns[name].numbers for unit, name in parts.items()]
        yield None, np.sum(seconds, axis=0)


def _moments(column: Column) -> np.ndarray:
    return read_times(column, time_form(column).form)


def _groups(survey: Survey, series: str | None) -> np.ndarray:
    return survey.columns[series].coded()[1] if series else np.zeros(survey.row_count, np.intp)
