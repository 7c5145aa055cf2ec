"""What a finished run stores about its rows, for `predict --interval` and `--explain`."""

import math
from collections.abc import Mapping

import numpy as np

from netcli.backends import Arrays
from netcli.checkpoints.checkpoint import BACKGROUND
from netcli.data import Dataset, Preprocessor, Split
from netcli.data.background import make_background
from netcli.data.memory import blocks
from netcli.encoders import NumberTarget
from netcli.evaluation.conformal import Sample, can_bound, fit_conformal
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.readers.column import sample_indices

MAX_HELD_OUT_ROWS, MAX_OTHER_ROWS = 20_000, 2_000
MAX_OUTPUTS = 2**21

Samples = Mapping[str, Sample]  # by target


def background_arrays(dataset: Dataset, seed: int) -> dict[str, Array]:
    preprocessor = dataset.preprocessor
    if preprocessor.text or not preprocessor.targets:
        return {}
    rows = make_background(preprocessor, dataset.train, seed).values()
    return {f"{BACKGROUND}{number}": array for number, array in enumerate(rows)}


def network_conformal_arrays(scorer: Scorer, weights: Arrays, dataset: Dataset) -> dict[str, Array]:
    """Return the arrays of a single network, from the rows that chose its epoch."""
    assert dataset.stopping
    targets = [each for each in scorer.targets if can_bound(each)]
    if not targets:
        return {}
    held_out = samples_of(scorer, weights, some_rows(dataset.stopping, MAX_HELD_OUT_ROWS, scorer))
    trained: Samples = {}
    if any(isinstance(each, NumberTarget) for each in targets):
        trained = samples_of(scorer, weights, some_rows(dataset.train, MAX_OTHER_ROWS, scorer))
    parts = (fit_conformal(x, held_out[x.name], trained.get(x.name)) for x in targets)
    return {name: array for part in parts for name, array in part.items()}


def samples_of(scorer: Scorer, weights: Arrays, split: Split) -> dict[str, Sample]:
    """Return the outputs for `split` of each target that can be bounded."""
    features = summarise_rows(scorer.model.preprocessor, split)
    return {
        target.name: Sample(outputs, expected, features)
        for target, outputs, expected in scorer.predictions(weights, split)
        if can_bound(target)
    }


def summarise_rows(preprocessor: Preprocessor, split: Split) -> Array:
    """Return `Preprocessor.summarise` for a split, whose windows or images may be large."""
    width = sum(math.prod(each.row_shape) for each in preprocessor.inputs.values())
    parts = (split.inputs_at(split.positions[each]) for each in blocks(len(split), width))
    return np.concatenate([preprocessor.summarise(each) for each in parts])


def some_rows(split: Split, rows: int, scorer: Scorer) -> Split:
    """Return at most so many rows, and fewer if their outputs are large."""
    width = sum(math.prod(x.output.shape[1:]) for x in scorer.scoring.objective.predictions)
    count = min(rows, max(1, MAX_OUTPUTS // max(width, 1)))
    return split.only(np.sort(split.positions)[sample_indices(len(split), count)])
