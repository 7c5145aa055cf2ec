"""Targets and columns as plain vectors, for the checks that look for structure in a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from netcli.data.rows import Rows
from netcli.encoders import Target
from netcli.readers.column import Column

MAX_VECTORS = 4  # of a target with many numbers or labels in a row
MAX_SCORE = 4.0  # in standard deviations


def outcomes_of(rows: Rows, targets: Sequence[Target]) -> Iterator[np.ndarray]:
    """Yield integers for classes, and floats for numbers. Every row must have its targets."""
    for target in targets:
        values = rows.targets[target.name]
        if (strata := target.strata(values, rows.file)) is not None:
            yield strata
        elif len(target.row_shape) == 1:
            encoded = target.transform(values, rows.file).T[:MAX_VECTORS]
            yield from encoded.astype(np.intp if target.class_names else np.float64)


def standard_scores(numbers: np.ndarray) -> np.ndarray:
    """Return scores that no outlier dominates, with 0 where a number is missing."""
    if np.isnan(numbers).all():
        return np.zeros(len(numbers))
    centred = np.nan_to_num(numbers - np.nanmedian(numbers))
    limit = np.quantile(np.abs(centred), 0.95) * MAX_SCORE / 2 or np.inf
    clipped = centred.clip(-limit, limit)
    return np.asarray((clipped - clipped.mean()) / (clipped.std() or 1))


def unexplained(values: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the residuals of least squares with an intercept, and an orthonormal basis for it."""
    centred = design - design.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    squares, axes = np.linalg.eigh(centred.T @ centred)
    is_kept = squares > 1e-10
    constant = np.full(len(values), len(values) ** -0.5)
    basis = np.column_stack([constant, centred @ (axes[:, is_kept] / np.sqrt(squares[is_kept]))])
    return values - basis @ (basis.T @ values), basis


def design_matrix(columns: Sequence[Column], count: int, max_width: int) -> np.ndarray:
    """Return features for a linear model: scores of numbers, and the commonest of other values."""
    features: list[np.ndarray] = []
    for column in columns:
        if len(features) >= max_width:
            break
        if np.isnan(numbers := column.numbers).mean() < 0.5:
            features.append(standard_scores(numbers))
        else:
            features += indicators(column.factorize()[1])
    return np.array(features[:max_width], np.float64).reshape(-1, count).T


def indicators(codes: np.ndarray) -> list[np.ndarray]:
    """Return whether each row has each of the commonest codes. The rarest of all is implied."""
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts) - 1][:MAX_VECTORS]
    return [(codes == code).astype(np.float64) for code in commonest if counts[code] > 1]
