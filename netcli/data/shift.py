"""Noticing that new rows differ from the training rows, by much and by more than chance."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from netcli.data.preprocessor import Preprocessor
from netcli.data.profiles import MAX_SAMPLE, Cells, Profile
from netcli.data.rows import Rows, about_file
from netcli.encoders.numeric import rounded
from netcli.encoders.warnings import DataWarning, WarningTotals
from netcli.errors import listed, quoted
from netcli.readers.column import sample_indices

MIN_DISTANCE = 0.15  # Kuiper's; a normal column has this after a shift of 0.4 deviations
MIN_LABEL_CHANGE = 0.2  # in the fraction of the rows that have one label
MIN_RATE_CHANGE = 0.01  # in the fraction of the cells that are missing, or unseen
# Roughly, minus the logarithm of the chance of a false alarm: for a distribution, and for a rate.
MIN_EVIDENCE, MIN_RATE_EVIDENCE = 12.0, 7.0
FAR_RATIO = 3.0  # beyond the smallest or the largest value, of a column that is always positive
MIN_PROFILED_ROWS = 50  # fewer cannot say how many unseen categories are usual
MAX_PROFILED_ROWS = 50_000
MAX_DETAILED = 3  # columns; the others are only named
MIN_STRETCHES = 4  # into which a series is cut, to see how alike its neighbouring rows are

Encoded = Mapping[str, np.ndarray]  # by input, with a row for each of some `Rows`


def fit_profiles(
    preprocessor: Preprocessor,
    rows: Rows,
    encoded: Encoded,
    training: np.ndarray,
    groups: np.ndarray | None,
) -> dict[str, Profile]:
    """Return the profiles of the `training` rows. `groups` is for all the rows."""
    groupings = [] if groups is None else [groups[training]]
    if preprocessor.window:  # stretches of every length, since a season may have any
        lengths = (4**x for x in range(1, int(math.log(len(training) / MIN_STRETCHES, 4)) + 1))
        groupings = [np.arange(len(training)) // length for length in lengths]
    profiles, rows_read = {}, sample_indices(len(training), MAX_PROFILED_ROWS)
    for column, encoder in preprocessor.encoded_columns(rows):
        # A sample would miss how large groups are, and which categories occur only once.
        own = training if groupings or encoder.value_labels else training[rows_read]
        has_any_level = column.name in preprocessor.histories and "series" in rows.keys
        if encoder.is_feature and not has_any_level:
            profiles[column.name] = Profile.of(
                Cells.of_column(column.take(own), encoder), groupings
            )
    some = sample_indices(len(training), MAX_SAMPLE)
    for cells in _tensor_cells(preprocessor, encoded, training[some]):
        profiles[cells.name] = Profile.of(cells, [each[some] for each in groupings])
    return profiles


def _tensor_cells(preprocessor: Preprocessor, encoded: Encoded, at: np.ndarray) -> Iterator[Cells]:
    for name, fitted in preprocessor.inputs.items():
        if fitted.reads_arrays and not preprocessor.window:
            yield from Cells.of_tensor(name, preprocessor.columns_of(name), encoded[name], at)


@dataclass
class ShiftMonitor:
    """Gathers the warnings about a source, a block at a time. It keeps an even sample of cells."""

    profiles: Mapping[str, Profile]
    totals: WarningTotals = field(default_factory=WarningTotals)
    _rows: int = 0
    _rate: float = 1.0  # of sampling
    _sample: dict[str, Cells] = field(default_factory=dict)

    def add(
        self,
        preprocessor: Preprocessor,
        rows: Rows,
        encoded: Encoded,
        observed: np.ndarray | None = None,
    ) -> "ShiftMonitor":
        """If some rows only have values that were filled in, `observed` has the others."""
        self.totals.add(preprocessor.check(rows))
        self._rows += len(rows)
        rows = rows if observed is None else rows.take(observed)
        if not self.profiles:
            return self
        before, self._rate = self._rate, min(1, MAX_SAMPLE / self._rows)
        at = sample_indices(len(rows), math.ceil(self._rate * len(rows)))
        columns = preprocessor.encoded_columns(rows)
        if len(at) < len(rows):
            columns = [(column.take(at), encoder) for column, encoder in columns]
        own = (Cells.of_column(column, x) for column, x in columns if x.is_feature)
        for cells in (*own, *_tensor_cells(preprocessor, encoded, at)):
            old = self._sample.get(cells.name)
            self._sample[cells.name] = _joined(old, self._rate / before, cells) if old else cells
        return self

    def lines(self) -> list[str]:
        changes = {
            name: change
            for name, cells in self._sample.items()
            if (profile := self.profiles.get(name)) and (change := _change(profile, cells))
        }
        ranked = sorted(changes, key=lambda name: -changes[name][0])
        lines = [f"{quoted(name)} {changes[name][1]}" for name in ranked[:MAX_DETAILED]]
        if others := ranked[MAX_DETAILED:]:
            verb = "has" if len(others) == 1 else "have"
            lines.append(f"{listed(map(quoted, others), most=10)} {verb} changed too")
        return lines + self.totals.only(self._is_news).lines()

    def _is_news(self, warning: DataWarning) -> bool:
        """Any new rows have a few unseen categories, and many if the column has rare ones."""
        profile = self.profiles.get(warning.column)
        if not (warning.is_unseen and profile):
            return True
        rate = warning.count / self._rows
        if not profile.unseen or profile.rows * profile.cluster_size < MIN_PROFILED_ROWS:
            return rate >= MIN_RATE_CHANGE
        is_plain = rate >= 0.5 and profile.unseen < MIN_RATE_CHANGE  # even in a lone row
        return is_plain or _has_risen(rate, profile.unseen, self._rows, profile)


def shift_warnings(
    preprocessor: Preprocessor, rows: Rows, encoded: Encoded, observed: np.ndarray | None = None
) -> list[str]:
    """Return the warnings about all the rows of a source."""
    monitor = ShiftMonitor(preprocessor.profiles, WarningTotals().add(rows.cell_warnings))
    return about_file(rows.file, monitor.add(preprocessor, rows, encoded, observed).lines())


def _joined(old: Cells, kept_fraction: float, new: Cells) -> Cells:
    kept = sample_indices(count := len(old.is_missing), round(kept_fraction * count))
    values = np.append(old.values[kept], new.values) if len(old.values) else old.values
    return new._replace(values=values, is_missing=np.append(old.is_missing[kept], new.is_missing))


def _change(profile: Profile, cells: Cells) -> tuple[float, str] | None:
    """Return how large a column's change is, from 0 to 1, and a description, if it matters."""
    missing, count = np.count_nonzero(cells.is_missing), len(cells.is_missing)
    # Where training had no missing cell, the encoder says what becomes of each.
    if missing and profile.missing and _has_risen(missing / count, profile.missing, count, profile):
        return missing / count, f"is missing {_rates(missing / count, profile.missing)}"
    if not len(values := cells.values[~np.isnan(cells.values)]):
        return None
    if profile.labels and cells.labels:
        return _label_change(profile, cells._replace(values=values))
    return _number_change(profile, np.sort(values)) if profile.quantiles else None


def near_range(profile: Profile) -> tuple[float, float]:
    """Return the bounds beyond which a median is a change, however few the rows."""
    low, high = profile.quantiles[0], profile.quantiles[-1]
    lowest, highest = low - (high - low), high + (high - low)
    if low > 0 and high < FAR_RATIO**2 * low:
        return max(lowest, low / FAR_RATIO), min(highest, FAR_RATIO * high)
    return lowest, highest


def _number_change(profile: Profile, ordered: np.ndarray) -> tuple[float, str] | None:
    """Kuiper's statistic sees a change of spread as well as a shift."""
    (low, high), count = near_range(profile), effective_rows(len(ordered), profile)
    median, distance = float(ordered[(len(ordered) - 1) // 2]), 1.0
    is_far = not low <= median <= high
    if not is_far:
        if 2 * count < MIN_EVIDENCE:
            return None
        gaps = ordered.searchsorted(profile.quantiles, "right") / len(ordered) - profile.fractions
        distance = float(max(gaps.max(), 0) - min(gaps.min(), 0))
        if distance < MIN_DISTANCE or 2 * count * distance**2 < MIN_EVIDENCE:
            return None
    ends = (0.1, 0.9)
    now, then = np.quantile(ordered, ends, method="nearest"), map(profile.quantile, ends)
    spans = [" to ".join(dict.fromkeys(map(rounded, span))) for span in (now, then)]
    medians = rounded(median), rounded(profile.quantile(0.5))
    if not is_far and (spans[0], medians[0]) == (spans[1], medians[1]):  # as with few values
        at = int(np.abs(gaps).argmax())
        rates = _rates(profile.fractions[at] + gaps[at], profile.fractions[at])
        return distance, f"is at most {rounded(profile.quantiles[at])} {rates}"
    return distance, (
        f"has shifted or changed scale: its median is {medians[0]} (mostly {spans[0]}), "
        f"against {medians[1]} ({spans[1]}) in training"
    )


def _label_change(profile: Profile, cells: Cells) -> tuple[float, str] | None:
    """Compare the cells with known categories, since the encoder reports the others."""
    known = cells.values[cells.values >= 0].astype(np.intp)
    if 2 * (count := effective_rows(len(known), profile)) < MIN_EVIDENCE:
        return None
    counts = np.bincount(known, minlength=len(cells.labels))
    fractions = counts.take(profile.labels, mode="clip") / len(known)
    at = int((gaps := np.abs(fractions - profile.fractions)).argmax())
    if gaps[at] < MIN_LABEL_CHANGE or 2 * count * gaps[at] ** 2 < MIN_EVIDENCE:
        return None
    label = cells.labels[min(profile.labels[at], len(cells.labels) - 1)]
    shown = quoted(label) if label else "missing"
    return float(gaps[at]), f"is {shown} {_rates(fractions[at], profile.fractions[at])}"


def _has_risen(rate: float, usual: float, rows: int, profile: Profile) -> bool:
    """Whether a fraction of the rows is well above the `usual` one, by the Chernoff bound."""
    if rate < usual + MIN_RATE_CHANGE + min(usual, 1 - usual) / 2:
        return False
    pairs = (rate, usual), (1 - rate, 1 - usual)
    divergence = sum(x * math.log(x / y) for x, y in pairs if x)
    return effective_rows(rows, profile) * divergence >= MIN_RATE_EVIDENCE


def effective_rows(rows: int, profile: Profile) -> float:
    """Return the effective size of a comparison of so many new rows with the training rows."""
    count = rows / profile.cluster_size
    return count * profile.rows / (count + profile.rows)


def _rates(now: float, then: float) -> str:
    usual = f"{then:.0%}" if then >= 0.01 or not then else "under 1%"
    return f"in {now:.0%} of the rows, against {usual} in training"
