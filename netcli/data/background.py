"""Made-up rows that are typical of the training rows, which explanations compare a row with.

A checkpoint stores them, so none is a real row. The training rows are cut into groups of similar
ones, and each made-up row takes each of its cells from another member of one group. Each column's
cells are then moved to its evenly spaced quantiles, so that few rows give a precise mean.
"""

import math

import numpy as np

from netcli.data.dataset import Split
from netcli.data.preprocessor import Preprocessor
from netcli.readers.column import sample_indices

BACKGROUND_ROWS = 32  # a power of two
MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 2048, 2**22
POWER_STEPS = 8
MIN_GROUP_ROWS = 8
BACKGROUND_STREAM = 106


def make_background(preprocessor: Preprocessor, split: Split, seed: int) -> dict[str, np.ndarray]:
    """Return encoded rows by input: `BACKGROUND_ROWS` of them, or one that stands for them all."""
    width = sum(math.prod(each.row_shape) for each in preprocessor.inputs.values())
    count = int(np.clip(MAX_SAMPLE_VALUES // width, BACKGROUND_ROWS, MAX_SAMPLE_ROWS))
    positions = np.sort(split.positions)[sample_indices(len(split), count)]
    rows, random = split.inputs_at(positions), np.random.default_rng([seed, BACKGROUND_STREAM])
    groups = _similar_groups(preprocessor.summarise(rows), random)
    sizes, members = np.array([len(each) for each in groups]), np.concatenate(groups)
    middles = (2 * np.arange(BACKGROUND_ROWS) + 1) * len(positions) // (2 * BACKGROUND_ROWS)

    def mix(cells: np.ndarray) -> np.ndarray:
        """The last axis holds one cell's values, which the first of them orders."""
        keys = cells[..., 0].reshape(len(cells), -1)
        offsets = random.integers(sizes[:, None], size=(len(sizes), keys.shape[1]))
        drawn = np.take_along_axis(keys, members[(sizes.cumsum() - sizes)[:, None] + offsets], 0)
        chosen = np.take_along_axis(keys.argsort(0, kind="stable")[middles], _ranks(drawn), 0)
        return np.take_along_axis(cells, chosen.reshape(-1, *cells.shape[1:-1], 1), 0)

    return {
        name: np.asarray(each.typical_rows(rows[name], mix), each.batch_dtype)
        for name, each in preprocessor.inputs.items()
    }


def _similar_groups(features: np.ndarray, random: "np.random.Generator") -> list[np.ndarray]:
    """Return a group for each made-up row. Groups are halved across their first principal axis."""
    order = random.permutation(len(features))  # so that ties do not follow the source's order
    ranks, groups = _ranks(features[order]).astype(np.float64), [np.arange(len(features))]
    while len(groups) < BACKGROUND_ROWS and len(groups[-1]) >= 2 * MIN_GROUP_ROWS:
        halves = []
        for group in groups:
            centred = ranks[group] - ranks[group].mean(axis=0)
            scores = random.standard_normal(len(group))
            for _ in range(POWER_STEPS):  # not by BLAS, whose sums depend on the threads
                scores = np.einsum("rf,f->r", centred, np.einsum("rf,r->f", centred, scores))
                scores /= np.abs(scores).max() or 1
            halves += np.array_split(group[scores.argsort(kind="stable")], 2)
        groups = halves
    return [order[group] for group in groups for _ in range(BACKGROUND_ROWS // len(groups))]


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.argsort(0, kind="stable").argsort(0))
