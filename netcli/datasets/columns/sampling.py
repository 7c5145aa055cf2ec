"""A few of a column's rows, for what need not be exact."""

import math

import numpy as np

SAMPLE = 2_000  # enough to guess a type
LARGE_SAMPLE = 20_000  # enough for quantiles

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def sample(count: int, most: int = SAMPLE) -> np.ndarray:
    """Up to `most` rising indices below `count`, evenly spread but in step with no period."""
    if count <= most:
        return np.arange(count)
    stretches = np.arange(most + 1) * count // most
    shares = np.arange(most) * _GOLDEN_RATIO % 1
    return np.asarray(stretches[:-1] + (shares * np.diff(stretches)).astype(np.intp))
