"""Find the rows with the worst predictions, and describe them in the user's labels and units."""

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.backends import Arrays
from netcli.data import Preprocessor, Split
from netcli.data.overlap import LoadedSplit
from netcli.encoders import Target
from netcli.encoders.targets.base import IGNORED
from netcli.errors import listed
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.model import Prediction
from netcli.report.data import WorstRow, WorstRows
from netcli.report.row_details import row_ids, row_image, row_values

MAX_ROWS = 12

Outcome = dict[str, str]


class _Candidate(NamedTuple):
    error: float
    position: int
    outcome: Outcome


def worst_rows(scorer: Scorer, weights: Arrays, loaded: LoadedSplit) -> list[WorstRows]:
    """Return the worst rows for each target, or by loss if there is none."""
    objective, preprocessor = scorer.scoring.objective, scorer.model.preprocessor
    spec, split = scorer.model.config.spec, loaded.split
    predictions: list[Prediction | None] = [] if preprocessor.text else [*objective.predictions]
    # Adversarial phases have no shared loss, and a batch-level loss cannot rank rows.
    if not predictions and not spec.train.phases and objective.losses[0].op is not ops.broadcast_to:
        predictions = [None]
    if not predictions:
        return []
    results = []
    for prediction in predictions:
        candidates = _candidates(scorer, weights, split, prediction)
        worst = heapq.nlargest(MAX_ROWS, candidates, key=lambda each: each.error)
        results.append(
            WorstRows(
                target=prediction.target.name if prediction else "",
                criterion=(
                    prediction.target.worst_rows if prediction else "those with the highest loss"
                )
                + _window_note(preprocessor),
                file="" if preprocessor.text else Path(loaded.rows.file).name,
                rows=[_describe_row(each, preprocessor, loaded) for each in worst],
            )
        )
    return results


def _window_note(preprocessor: Preprocessor) -> str:
    if not (window := preprocessor.window):
        return ""
    horizons = f", at horizons {listed(map(str, window.horizons))}" * (len(window.horizons) > 1)
    return f"{horizons}, each identified by its window's last row"


def _describe_row(
    candidate: _Candidate, preprocessor: Preprocessor, loaded: LoadedSplit
) -> WorstRow:
    at, split, rows = np.array([candidate.position]), loaded.split, loaded.rows
    if preprocessor.text:
        tokens, where = split.inputs["x"].at(at)[0], {"from token": f"{candidate.position:,}"}
        if preprocessor.text.is_chat:
            (predicted,) = (each.at(at)[0] for each in split.targets.values())
            tokens = tokens[: np.flatnonzero(predicted != IGNORED)[-1] + 1]
            where = {"line": f"{rows.lines[candidate.position]:,}"}
        passage = preprocessor.text.decode(tokens).replace("\n", "\u21b5")
        return WorstRow(where, candidate.outcome, {"text": passage}, None)
    last = at + (preprocessor.window.length - 1 if preprocessor.window else 0)
    return WorstRow(
        row_ids(rows, last),
        candidate.outcome,
        row_values(rows, last, preprocessor),
        row_image(split, at, preprocessor),
    )


def _candidates(
    scorer: Scorer, weights: Arrays, split: Split, prediction: Prediction | None
) -> Iterator[_Candidate]:
    """Yield the worst rows of each batch, so that only one batch's outputs are in memory."""
    starts = range(0, len(split), scorer.scoring.batch_size)
    for start, (results, targets) in zip(starts, scorer.batches(weights, split), strict=True):
        if prediction:
            outputs, expected = (
                results[prediction.output],
                prediction.expected(targets[prediction.target.name]),
            )
            errors = _row_errors(prediction.target, outputs, expected)
        else:
            errors = results[scorer.scoring.objective.losses[0]]
        ranks = np.where(np.isnan(errors), np.inf, errors)
        for row in np.argsort(-ranks, kind="stable")[:MAX_ROWS]:
            if ranks[row] > -np.inf:
                outcome = {"loss": f"{errors[row]:#.4g}"}
                if prediction:
                    outcome = prediction.target.describe_outcome(outputs[row], expected[row])
                yield _Candidate(float(ranks[row]), int(split.positions[start + row]), outcome)


def _row_errors(target: Target, outputs: Array, expected: Array) -> Array:
    """Return each row's error, or minus infinity for a row that is predicted correctly."""
    errors, is_wrong = target.row_errors(outputs, expected)
    errors, is_wrong = (x.reshape(len(outputs), -1) for x in (errors, is_wrong))
    return np.where(is_wrong.any(1), errors.mean(1), -np.inf)
