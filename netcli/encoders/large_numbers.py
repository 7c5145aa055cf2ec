"""Standardising a tensor's large numbers, such as timestamps, before float32 rounds them."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from netcli import ops
from netcli.encoders.stored import Stored
from netcli.graph import Node

MAX_EXACT = 2**24  # float32 holds every whole number up to this
MAX_ROUNDING = 0.01  # as a fraction of a feature's range
FLOAT64_NOISE = 1e-13  # values that are relatively closer differ by earlier rounding alone
LOW_BITS = 2**11 - 1  # those of a 64-bit integer that float64 may lack
MIN_SPREAD = 0.01  # of a position, as a fraction of its channel's, for them to share statistics


class Standardiser(Stored):
    """Gives `(values - origin - mean) / std`, for each channel or for each position in a row.

    An ordinary feature has 0, 0 and 1. `origin` and `mean` are apart since float64 cannot hold the
    mean of 64-bit integers.
    """

    origin: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    is_int64: bool = False  # whether the values are integers that float64 would round

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self | None:
        """Return what standardises the large features of `rows`, if there are any."""
        if not are_large(channels := rows.reshape(-1, rows.shape[-1])).any():
            return None
        fitted = cls._fit_columns(channels)
        flat = rows.reshape(len(rows), -1)
        if rows.ndim > 2:  # a channel may mix unlike features, such as times and prices
            by_position = cls._fit_columns(flat)
            spreads = by_position.standardise(flat).std(axis=0) * by_position.std
            shares = spreads.reshape(-1, len(fitted.std)) / fitted.std
            if ((shares > 0) & (shares < MIN_SPREAD) & fitted.is_changed).any():
                return by_position
        return fitted

    @classmethod
    def _fit_columns(cls, matrix: np.ndarray) -> Self:
        is_large = are_large(matrix)
        origin, mean = np.zeros((2, len(is_large)))
        std, large = np.ones(len(is_large)), matrix[:, is_large]
        origin[is_large] = np.quantile(large, 0.5, axis=0, method="lower")
        centred = _subtract(large, origin[is_large])
        mean[is_large] = centred.mean(axis=0)
        # A constant's deviation is rounding error, and new rows may differ from it by any amount.
        noise = FLOAT64_NOISE * np.abs(origin[is_large]) * (matrix.dtype.kind == "f")
        varies = np.ptp(centred, axis=0) > noise
        std[is_large] = np.where(varies, centred.std(axis=0), np.abs(origin[is_large]))
        is_int64 = matrix.dtype.kind in "iu" and 2**53 < np.abs(origin).max() < 2**63
        fields = {"origin": origin, "mean": mean, "std": std}
        return cls(**{key: tuple(x.tolist()) for key, x in fields.items()}, is_int64=bool(is_int64))

    @classmethod
    def from_moments(cls, mean: Sequence[float], std: Sequence[float]) -> Self:
        origin, spread = (tuple(x.tolist()) for x in np.broadcast_arrays(mean, std))
        return cls(origin=origin, mean=(0.0,) * len(origin), std=spread)

    @property
    def is_changed(self) -> np.ndarray:
        return np.asarray(np.not_equal(self.origin, 0) | np.not_equal(self.std, 1))

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        """Return float64 of the same shape."""
        centred = _subtract(rows.reshape(-1, len(self.origin)), np.array(self.origin))
        return np.asarray((centred - self.mean) / self.std).reshape(rows.shape)

    def to_graph(self, rows: Node) -> Node:
        columns = ops.reshape(rows, (rows.shape[0], -1, len(self.origin)))
        centred = ops.astype(columns - np.array(self.origin, rows.dtype), np.float64)
        scores = (centred - np.array(self.mean)) / np.array(self.std)
        return ops.reshape(ops.astype(scores, np.float32), rows.shape)

    def sample(self, random: "np.random.Generator", size: tuple[int, ...]) -> np.ndarray:
        """Make up rows like the training rows."""
        dtype = np.int64 if self.is_int64 else np.float64
        steps = random.random(size).reshape(-1, len(self.std)) * self.std
        return np.asarray(np.array(self.origin, dtype) + steps.astype(dtype)).reshape(size)


def are_large(matrix: np.ndarray) -> np.ndarray:
    """Whether float32 would skip whole numbers in each column, or round away its variation."""
    is_float32 = matrix.dtype == np.float32
    if matrix.itemsize <= 2 or (is_float32 and max(-matrix.min(), matrix.max()) <= MAX_EXACT):
        return np.zeros(matrix.shape[1], bool)
    low, high = (x.astype(np.float64) for x in (matrix.min(axis=0), matrix.max(axis=0)))
    size, spread = np.maximum(np.abs(low), np.abs(high)), high - low
    is_large = size > MAX_EXACT
    # The spacing of float32 values bounds the error, and spares most columns a second pass.
    is_coarse = np.spacing(size.astype(np.float32)) > MAX_ROUNDING * spread
    is_suspect = ~is_large & is_coarse & (spread > FLOAT64_NOISE * size)
    suspects = matrix[:, is_suspect]
    errors = np.abs(suspects - suspects.astype(np.float32)).max(axis=0)
    is_large[is_suspect] = errors >= MAX_ROUNDING * spread[is_suspect]
    return np.asarray(is_large)


def _subtract(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the differences as float64, with no digit of a 64-bit integer lost before."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return np.asarray(values - origin)
    low_bits = values & LOW_BITS
    return np.asarray((values - low_bits) - origin + low_bits)
