"""The regular step of a series, by which a missing time shows as a gap."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from netcli.data.steps import (
    MIN_REGULAR_FRACTION,
    ONE_DAY,
    ONE_MONTH,
    are_working_days,
    days_of,
    usual_step,
)
from netcli.encoders.columns.date import THURSDAY
from netcli.encoders.date_formats import DAY
from netcli.encoders.stored import Stored

TOLERANCE = 0.1  # in steps; where the clocks change, a day has 23 hours
MAX_MEDIAN_STEPS = 20  # from one row to the next
MONTH = 30.436875 * DAY  # on average
MIN_WEEKS = 3  # to show that a day of the week is never open
MAX_GAP = 2**31


class Clock(Stored):
    """Times are seconds for dates, and otherwise numbers. With the unit `row`, each is one step."""

    unit: Literal["row", "number", "second", "working day", "month"] = "row"
    size: PositiveFloat = 1  # of a step, in that unit
    weekdays: Annotated[str, Field(pattern="^[01]*1[01]*$", min_length=7, max_length=7)] = "1111100"

    @staticmethod
    def of(times: np.ndarray, is_next: np.ndarray, are_dates: bool) -> "Clock":
        """Find the step of sorted times. `is_next` says if each goes on with the same series."""
        if not len(steps := np.diff(times)[is_next]):
            return Clock()
        units: list[Literal["number", "second", "working day", "month"]]
        units = ["second"] if are_dates else ["number"]
        weekdays = _weekdays(days_of(times)) if are_dates and usual_step(steps) == DAY else None
        if weekdays:
            units.insert(0, "working day")
        if are_dates and steps.min() >= 27 * DAY and _are_whole(steps / MONTH):
            units.insert(0, "month")
        if are_dates and not (steps % (7 * DAY)).any():  # four weeks are no month
            units.insert(0, "second")
        for unit in units:
            clock = Clock(unit=unit, weekdays=weekdays) if weekdays else Clock(unit=unit)
            counts = np.diff(clock._counts(times))[is_next]
            for size in (usual_step(counts), float(f"{counts.min():.10g}")):
                if 0 < np.median(counts) <= MAX_MEDIAN_STEPS * size and _are_whole(counts / size):
                    return clock.replace(size=size)
        return Clock()

    @property
    def seconds(self) -> float | None:
        """About how long a step takes, if the times are dates."""
        length = {"second": 1, "working day": DAY, "month": MONTH}.get(self.unit)
        return length and length * self.size

    def steps(self, times: np.ndarray) -> np.ndarray:
        """Return the steps from each time to the next, which are at least 1."""
        if self.unit == "row":
            return np.ones(len(times) - 1, np.int64)
        return np.asarray(
            (np.diff(self._counts(times)) / self.size).round().clip(1, MAX_GAP), np.int64
        )

    def leads(self, times: np.ndarray, steps: np.ndarray, keeps_month_end: bool) -> np.ndarray:
        """Return how long after each of `times` its number of `steps` ends."""
        if self.unit in ("row", "number", "second"):
            return np.asarray(steps * self.size)
        days, counts = days_of(times), (steps * self.size).astype(np.int64)
        if self.unit == "working day":
            later = np.busday_offset(days, counts, "backward", self.weekdays)
        else:
            months = (own := days.astype("datetime64[M]")) + counts * ONE_MONTH
            later = (months + ONE_MONTH).astype("datetime64[D]") - ONE_DAY
            later = later if keeps_month_end else np.minimum(months + (days - own), later)
        return np.asarray((later - days).astype(np.int64) * float(DAY))

    def _counts(self, times: np.ndarray) -> np.ndarray:
        if self.unit == "working day":
            return np.asarray(
                np.busday_count(np.datetime64(0, "D"), days_of(times), self.weekdays), float
            )
        if self.unit == "month":
            return days_of(times).astype("datetime64[M]").astype(np.int64).astype(float)
        return times


def _weekdays(days: np.ndarray) -> str | None:
    """Return a 1 or a 0 for each day from Monday, if daily rows always skip some."""
    counts = np.bincount((days.astype(np.int64) + THURSDAY) % 7, minlength=7)
    is_clear = np.ptp(days) >= MIN_WEEKS * 7 * ONE_DAY and not counts.all()
    if is_clear:
        return "".join("01"[x > 0] for x in counts.tolist())
    return "1111100" if are_working_days(days) else None


def _are_whole(counts: np.ndarray) -> bool:
    is_whole = (np.abs(counts - counts.round()) <= TOLERANCE) & (counts > 0.5)
    return bool(is_whole.mean() >= MIN_REGULAR_FRACTION)
