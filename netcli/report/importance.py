"""Permutation importance: how much the loss rises when one column is shuffled among the rows."""

from dataclasses import replace

import numpy as np

from netcli.backends import Arrays
from netcli.datasets import Field, Split
from netcli.datasets.places import Features, features_by_column
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.report.data import Importance

REPEATS = 3
MAX_SCORED_ROWS = 300_000  # rows over all shuffles, so a wide table gets fewer in each
MAX_ELEMENTS = 2**25  # limits the memory for the copied rows
MIN_ROWS = 100


def importance(
    scorer: Scorer, weights: Arrays, sample: Split, random: "np.random.Generator"
) -> Importance | None:
    """Return each column's importance, or None if the model reads no columns or only an image."""
    encoding = scorer.model.encoding
    columns = features_by_column(encoding)
    if not columns or [fitted.kind for fitted in encoding.inputs.values()] == ["image"]:
        return None
    width = sum(int(np.prod(fitted.shape)) for fitted in encoding.inputs.values())
    max_rows = min(MAX_SCORED_ROWS // (REPEATS * len(columns)), MAX_ELEMENTS // width)
    rows = _copy_rows(sample, sample.positions[: max(max_rows, MIN_ROWS)])
    loss = scorer.measure(weights, rows)["loss"]
    orders = [random.permutation(len(rows)) for _ in range(REPEATS)]
    increases = {}
    for column, features in columns.items():
        losses = [
            scorer.measure(weights, _shuffle_features(rows, features, x))["loss"] for x in orders
        ]
        increases[column] = float(np.mean(losses)) - loss, float(np.std(losses, ddof=1))
    ranked = sorted(increases.items(), key=lambda pair: -np.nan_to_num(pair[1][0]))
    return Importance(dict(ranked), loss, len(rows), REPEATS)


def _copy_rows(split: Split, positions: Array) -> Split:
    """Copy rows so that windows do not overlap, and a column's history can be shuffled whole."""
    inputs, targets = (
        {name: Field(field.at(positions)) for name, field in fields.items()}
        for fields in (split.inputs, split.targets)
    )
    return Split(inputs, targets, np.arange(len(positions), dtype=np.int32))


def _shuffle_features(rows: Split, features: list[Features], order: Array) -> Split:
    inputs = dict(rows.inputs)
    for name, span in features:
        values = inputs[name].values.copy()
        values[..., span] = rows.inputs[name].values[..., span][order]
        inputs[name] = Field(values)
    return replace(rows, inputs=inputs)
