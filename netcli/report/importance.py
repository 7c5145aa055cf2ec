"""Permutation importance: how much the loss rises when one column is shuffled among the rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from netcli.backends import Arrays
from netcli.data import Field, Split
from netcli.encoders import ImageInput
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.report.data import Importance

REPEATS = 3
MAX_SCORED_ROWS = 300_000  # rows over all shuffles, so a wide table gets fewer in each
MAX_ELEMENTS = 2**27  # of the rows, over the shuffles of all columns
MAX_COLUMNS = 100  # that are measured one by one
MIN_ROWS = 100


def importance(
    scorer: Scorer, weights: Arrays, sample: Split, random: "np.random.Generator"
) -> Importance | None:
    """Return each column's importance, or None if the model reads no columns or only an image."""
    preprocessor = scorer.model.preprocessor
    columns, inputs = preprocessor.spans_by_column(), preprocessor.inputs.values()
    for name in preprocessor.histories:  # another window's past would only change the scale
        del columns[name]
    if not columns or list(map(type, inputs)) == [ImageInput]:
        return None
    width = sum(math.prod(fitted.row_shape) for fitted in inputs)
    measured = min(len(columns), MAX_COLUMNS)
    max_rows = min(MAX_SCORED_ROWS // (REPEATS * measured), MAX_ELEMENTS // (width * measured))
    rows = _copy_rows(sample, sample.positions[: max(max_rows, MIN_ROWS)])
    loss = scorer.measure(weights, rows)["loss"]
    orders = [random.permutation(len(rows)) for _ in range(REPEATS)]

    def shuffled_loss(names: Sequence[str], order: Array) -> float:
        spans = [span for name in names for span in columns[name]]
        return float(scorer.measure(weights, _shuffle(rows, spans, order))["loss"])

    increases = {}
    for column in _screen(list(columns), lambda names: shuffled_loss(names, orders[0])):
        losses = [shuffled_loss([column], order) for order in orders]
        increases[column] = float(np.mean(losses)) - loss, float(np.std(losses, ddof=1))
    ranked = sorted(increases.items(), key=lambda pair: -np.nan_to_num(pair[1][0]))
    return Importance(dict(ranked), loss, len(rows), REPEATS, len(columns))


def _screen(names: list[str], shuffled_loss: Callable[[Sequence[str]], float]) -> list[str]:
    """Narrow many columns to `MAX_COLUMNS`: shuffle them in groups, and keep the costliest."""
    while len(names) > MAX_COLUMNS:
        groups = [names[start::MAX_COLUMNS] for start in range(MAX_COLUMNS)]
        groups.sort(key=lambda group: -np.nan_to_num(shuffled_loss(group)))
        names = [name for group in groups for name in group][: max(len(names) // 3, MAX_COLUMNS)]
    return names


def _copy_rows(split: Split, positions: Array) -> Split:
    """Copy rows so that windows do not overlap, and a column's history can be shuffled whole."""
    inputs, targets = (
        {name: Field(field.at(positions)) for name, field in fields.items()}
        for fields in (split.inputs, split.targets)
    )
    return Split(inputs, targets, np.arange(len(positions), dtype=np.int32))


def _shuffle(rows: Split, spans: Sequence[tuple[str, slice]], order: Array) -> Split:
    copies = {name: rows.inputs[name].values.copy() for name in {name for name, _ in spans}}
    for name, span in spans:
        copies[name][..., span] = rows.inputs[name].values[..., span][order]
    return replace(rows, inputs=rows.inputs | {name: Field(x) for name, x in copies.items()})
