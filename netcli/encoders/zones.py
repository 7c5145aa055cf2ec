"""The clock on which a column's instants are read: one offset from UTC, or a zone's offsets."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np

from netcli.encoders.stored import Stored, is_increasing
from netcli.readers.column import sample_indices

MAX_OFFSETS = 3  # that one zone has in a column
MAX_COMPARED = 200  # instants
_WEEKS = range(0, 130 * 365 * 86_400, 7 * 86_400)  # from 1970 to 2100, in seconds
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Many zones share their rules, so these names are tried first.
_FAMILIAR = (
    "Europe/London Europe/Berlin Europe/Helsinki America/New_York America/Chicago America/Denver "
    "America/Los_Angeles Australia/Sydney Pacific/Auckland"
)


class Zone(Stored):
    """A time zone's offsets in seconds, stored so that no machine's database can change them."""

    name: str
    changes: tuple[int, ...]  # the instants at which the next offset takes over
    offsets: tuple[int, ...]

    @classmethod
    def named(cls, name: str) -> Self:
        """Return a zone such as `Europe/Berlin`, `UTC` or `+01:00`, or raise `ValueError`."""
        rules = find_rules(name)
        weekly = [(week, _offset_at(rules, week)) for week in _WEEKS]
        changes = [
            start
            + bisect_left(range(start, end), True, key=lambda x: _offset_at(rules, x) != before)
            for (start, before), (end, after) in pairwise(weekly)
            if before != after
        ]
        offsets = tuple(_offset_at(rules, instant) for instant in (0, *changes))
        return cls(name=name, changes=tuple(changes), offsets=offsets)

    def local(self, utc: np.ndarray) -> np.ndarray:
        """Return what the zone's clocks show at these instants."""
        return np.asarray(utc + np.take(self.offsets, np.searchsorted(self.changes, utc, "right")))

    def is_consistent(self) -> bool:
        return len(self.offsets) == len(self.changes) + 1 and is_increasing(self.changes)


def find_rules(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if offset := re.fullmatch(r"([-+])([0-9]{2}):([0-5][0-9])", name):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-shift if offset[1] == "-" else shift)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"there is no zone {name}") from None


def infer_zone(utc: np.ndarray, offsets: np.ndarray) -> str:
    """Name a zone that has these offsets at these instants, or else the commonest offset."""
    distinct, counts = np.unique(offsets, return_counts=True)
    if 1 < len(distinct) <= MAX_OFFSETS:
        order = np.argsort(utc)
        changes = np.flatnonzero(np.diff(offsets[order]))[:MAX_COMPARED]
        rows = order[np.r_[changes, changes + 1, sample_indices(len(utc), MAX_COMPARED)]]
        pairs = list(zip(utc[rows].tolist(), offsets[rows].tolist(), strict=True))
        for name in _zone_names():
            with suppress(ValueError, OverflowError):
                rules = find_rules(name)
                if all(_offset_at(rules, instant) == offset for instant, offset in pairs):
                    return name
    hours, minutes = divmod(abs(usual := int(distinct[counts.argmax()])) // 60 % (24 * 60), 60)
    return f"{'-' if usual < 0 else '+'}{hours:02}:{minutes:02}" if usual else "UTC"


def _zone_names() -> Iterator[str]:
    yield from _FAMILIAR.split()
    yield from sorted(name for name in available_timezones() if "/" in name)


def _offset_at(rules: tzinfo, instant: float) -> int:
    offset = (_EPOCH + timedelta(seconds=instant)).astimezone(rules).utcoffset()
    return int(offset.total_seconds()) if offset else 0
