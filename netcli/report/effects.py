"""How each important column moves the prediction: its Shapley values, against its own values."""

from collections.abc import Sequence

import numpy as np

from netcli.data import Split
from netcli.data.background import BACKGROUND_ROWS
from netcli.data.profiles import Cells
from netcli.data.rows import Rows
from netcli.encoders import CategoricalTarget, ClassTarget, Target
from netcli.graph import Array
from netcli.inference.explainer import Explainer, column_owners
from netcli.report.data import Effect
from netcli.report.segments import cut_column

MAX_COLUMNS, MAX_BARS = 6, 12
MIN_ROWS, MAX_ROWS, MAX_VALUES = 20, 300, 2**24  # the last over all the rows that are evaluated
MIN_DISTINCT = 8  # numbers, to plot each row


def effects(explainer: Explainer, sample: Split, rows: Rows, ranked: Sequence[str]) -> list[Effect]:
    """`rows` are those of `sample`. The columns that are not shown all count as one player."""
    preprocessor = explainer.runner.preprocessor
    names, owners = column_owners(preprocessor)
    texts = {name for each in preprocessor.inputs.values() for name, _ in each.word_spans()}
    columns = {x.name: (x, encoder) for x, encoder in preprocessor.encoded_columns(rows)}
    shown = [name for name in ranked if name in columns and name not in texts][:MAX_COLUMNS]
    if not shown:
        return []
    players = np.array([shown.index(name) if name in shown else len(shown) for name in names])
    cost = BACKGROUND_ROWS * len(shown) * sum(each.size for each in owners.values())
    some = np.arange(min(len(sample), max(MIN_ROWS, min(MAX_VALUES // cost, MAX_ROWS))))
    inputs = sample.inputs_at(sample.positions[some])
    found = explainer.contributions(inputs, {name: players[x] for name, x in owners.items()})
    results = []
    for target, span in zip(explainer.runner.model.targets, explainer.spans, strict=True):
        for player, name in enumerate(shown):
            outcome, amounts = _most_moved(target, found[:, player, span])
            column, encoder = columns[name][0].take(some), columns[name][1]
            cells = Cells.of_column(column, encoder)
            is_varied = not cells.labels and len(np.unique(cells.values)) >= MIN_DISTINCT
            bars = [(x, float(amounts[own].mean())) for x, own in cut_column(column, encoder)]
            bars = sorted(bars[:MAX_BARS], key=lambda bar: -bar[1]) if cells.labels else bars
            values = cells.values if is_varied else None
            results.append(Effect(name, target.name, outcome, values, amounts, bars))
    return results


def _most_moved(target: Target, amounts: Array) -> tuple[str | None, Array]:
    """Return a class, unless the target is a number, and the contributions to it."""
    if not isinstance(target, CategoricalTarget):
        return None, amounts.mean(axis=1)
    at = int(np.abs(amounts).mean(axis=0).argmax())
    at = target.positive if isinstance(target, ClassTarget) and target.has_threshold else at
    return target.classes[at], amounts[:, at]
