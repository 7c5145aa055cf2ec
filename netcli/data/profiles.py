"""A summary of each input column in training, by which new rows are seen to differ."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from netcli.encoders import Encoder
from netcli.encoders.stored import Fraction, Stored, is_increasing
from netcli.readers.column import Column, sample_indices

QUANTILES = 20
MAX_LABELS = 20
MAX_SAMPLE = 4096
MAX_TENSOR_FEATURES = 256  # a larger tensor is known by its mean


class Cells(NamedTuple):
    """One column's values. Those of categories are indices into `labels`, or -1 if unseen."""

    name: str
    values: np.ndarray  # NaN for a missing number; empty for a type with nothing to compare
    is_missing: np.ndarray
    labels: Sequence[str] = ()

    @staticmethod
    def of_column(column: Column, encoder: Encoder) -> "Cells":
        values = encoder.comparable_values(column)
        own = np.zeros(0) if values is None else values.astype(np.float64)
        return Cells(column.name, own, encoder.missing(column), encoder.value_labels)

    @staticmethod
    def has_features(shape: Sequence[int]) -> bool:
        """Return whether rows of a tensor are short vectors, whose features are told apart."""
        return len(shape) == 2 and shape[1] <= MAX_TENSOR_FEATURES

    @staticmethod
    def of_tensor(
        name: str, columns: Sequence[str], rows: np.ndarray, at: np.ndarray
    ) -> Iterator["Cells"]:
        """Yield each feature of the encoded vectors `rows[at]`, or else each row's mean."""
        complete = np.zeros(len(at), bool)
        if not Cells.has_features(rows.shape):
            means = np.array([rows[row].mean(dtype=np.float64) for row in at])
            yield Cells(f"mean of {name}", means, complete)
            return
        is_named = len(columns) == rows.shape[1]
        for number, values in enumerate(rows[at].T.astype(np.float64)):
            yield Cells(columns[number] if is_named else f"{name}_{number}", values, complete)


class Profile(Stored):
    """A number's distribution function at its `quantiles`, or the frequencies of common labels."""

    rows: Annotated[float, Field(ge=1)]  # as many independent rows would say as much
    cluster_size: Annotated[float, Field(ge=1)] = 1.0  # the rows that count as one of those
    missing: Fraction = 0.0
    unseen: Fraction = 0.0  # how many of the same source's new rows should have a new category
    quantiles: tuple[float, ...] = ()  # distinct, from the smallest value to the largest
    labels: tuple[NonNegativeInt, ...] = ()
    fractions: tuple[Fraction, ...] = ()  # of the values: up to each quantile, or with each label

    @staticmethod
    def of(cells: Cells, groupings: Sequence[np.ndarray]) -> "Profile":
        """Rows that share a number in one of `groupings` may be alike."""
        count, values = len(cells.is_missing), cells.values
        profile = Profile(rows=max(count, 1), missing=float(cells.is_missing.mean()))
        if not (is_present := ~np.isnan(values)).any():
            return profile
        if cells.labels:
            counts = np.bincount(values[is_present & (values >= 0)].astype(np.intp), minlength=1)
            common = np.argsort(-counts, kind="stable")[:MAX_LABELS]
            profile = profile.replace(
                unseen=float(np.sum(counts == 1) / count),  # Good and Turing's estimate
                labels=tuple(common.tolist()),
                fractions=tuple((counts[common] / is_present.sum()).tolist()),
            )
            is_low = values == common[0]
        else:
            present = values[is_present]
            ordered = np.sort(present[sample_indices(len(present), MAX_SAMPLE)])
            at = np.linspace(0, len(ordered) - 1, QUANTILES + 1).round().astype(np.intp)
            quantiles = np.unique([present.min(), *ordered[at], present.max()])
            fractions = ordered.searchsorted(quantiles, "right") / len(ordered)
            profile = profile.replace(
                quantiles=tuple(quantiles.tolist()), fractions=tuple(fractions.tolist())
            )
            is_low = values <= ordered[(len(ordered) - 1) // 2]
        size = max((_design_effect(is_low, each) for each in groupings), default=1.0)
        rows = min(int(is_present.sum()) / size, MAX_SAMPLE)
        return profile.replace(rows=max(rows, 1.0), cluster_size=size)

    def quantile(self, fraction: float) -> float:
        return self.quantiles[int(np.searchsorted(self.fractions[:-1], fraction))]

    def is_consistent(self) -> bool:
        sizes = sorted([len(self.quantiles), len(self.labels)])
        return sizes == [0, len(self.fractions)] and is_increasing(self.quantiles)


def _design_effect(flags: np.ndarray, groups: np.ndarray) -> float:
    """Return how many times the variance of a mean grows because the rows come in groups."""
    deviations = flags - flags.mean()
    within = float(np.square(deviations).sum())
    between = float(np.square(np.bincount(groups, deviations)).sum())
    return max(between / within, 1.0) if within else math.sqrt(len(flags))
