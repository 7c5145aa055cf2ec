"""Find the rows with the worst predictions, and describe them in the user's labels and units."""

import heapq
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.backends import Arrays
from netcli.datasets import Encoding, Split, Target
from netcli.datasets.reading.rows import Rows
from netcli.datasets.revisiting import written_rows
from netcli.errors import listed
from netcli.evaluation.classification import decide, probabilities
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.model import Prediction
from netcli.report.data import WorstRow, WorstRows
from netcli.report.residuals import unstandardise
from netcli.report.row_details import row_ids, row_image, row_values

MAX_ROWS = 12
MAX_SHOWN_VALUES = 4  # for a target with more numbers, only the mean error is shown
DIGITS = 4  # significant digits, for a value the size of the target's standard deviation
CRITERIA = {
    "classes": "the wrong predictions that gave the actual class the least probability",
    "labels": "the wrong predictions that were furthest from the actual labels",
    "number": "the largest errors",
    "loss": "those with the highest loss",
}

Outcome = dict[str, str]


class _Candidate(NamedTuple):
    error: float
    position: int
    outcome: Outcome


def worst_rows(scorer: Scorer, weights: Arrays, split: Split, name: str) -> list[WorstRows]:
    """Return the worst rows for each target, or by loss if there is none. `name` names `split`."""
    objective, encoding, spec = (
        scorer.scoring.objective,
        scorer.model.encoding,
        scorer.model.config.spec,
    )
    predictions: list[Prediction | None] = [] if encoding.text else [*objective.predictions]
    # Adversarial phases have no shared loss, and a batch-level loss cannot rank rows.
    if not predictions and not spec.train.phases and objective.losses[0].op is not ops.broadcast_to:
        predictions = [None]
    if not predictions:
        return []
    raw_rows = None if encoding.text else written_rows(spec.data, spec.seed, encoding, name)
    results = []
    for prediction in predictions:
        candidates = _candidates(scorer, weights, split, prediction)
        worst = heapq.nlargest(MAX_ROWS, candidates, key=lambda each: each.error)
        results.append(
            WorstRows(
                target=prediction.target.name if prediction else "",
                criterion=CRITERIA[prediction.target.kind if prediction else "loss"]
                + _window_note(encoding),
                file=Path(raw_rows[0].file).name if raw_rows else "",
                rows=[_describe_row(each, encoding, split, raw_rows) for each in worst],
            )
        )
    return results


def _window_note(encoding: Encoding) -> str:
    if not (window := encoding.window):
        return ""
    horizons = f", at horizons {listed(map(str, window.horizons))}" * (len(window.horizons) > 1)
    return f"{horizons}, each identified by its window's last row"


def _describe_row(
    candidate: _Candidate, encoding: Encoding, split: Split, raw_rows: tuple[Rows, bool] | None
) -> WorstRow:
    at = np.array([candidate.position])
    if raw_rows is None:
        assert encoding.text
        passage = encoding.text.spell(split.inputs["x"].at(at)[0]).replace("\n", "\u21b5")
        return WorstRow(
            {"from token": f"{candidate.position:,}"}, candidate.outcome, {"text": passage}, None
        )
    rows, has_lines = raw_rows
    last = at + (encoding.window.length - 1 if encoding.window else 0)
    return WorstRow(
        row_ids(rows, last, has_lines),
        candidate.outcome,
        row_values(rows, last, encoding),
        row_image(split, at, encoding),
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
                    outcome = _outcome(prediction.target, outputs[row], expected[row])
                yield _Candidate(float(ranks[row]), int(split.positions[start + row]), outcome)


def _row_errors(target: Target, outputs: Array, expected: Array) -> Array:
    """Return each row's error, or minus infinity for a row that is predicted correctly."""
    if target.kind == "number":
        errors = np.abs(outputs.reshape(expected.shape) - expected)
        is_wrong = errors != 0
    elif target.kind == "labels":
        is_wrong = decide(target, outputs, None) != (expected > 0.5)
        errors = np.logaddexp(0, np.where(expected > 0.5, -outputs, outputs))
    else:
        actual = expected.argmax(-1) if target.dense else expected
        is_wrong = decide(target, outputs, None) != actual
        errors = -np.log(np.take_along_axis(probabilities(target, outputs), actual[..., None], -1))
    errors, is_wrong = (x.reshape(len(outputs), -1) for x in (errors, is_wrong))
    return np.where(is_wrong.any(1), errors.mean(1), -np.inf)


def _outcome(target: Target, output: Array, expected: Array) -> Outcome:
    """Format one row's actual and predicted values."""
    if target.kind == "number":
        actual, predicted = unstandardise(target, expected), unstandardise(target, output)
        number_format = f",.{max(0, DIGITS - 1 - math.floor(math.log10(target.std)))}f"
        if actual.size > MAX_SHOWN_VALUES:
            return {"mean error": format(np.abs(predicted - actual).mean(), number_format)}
        columns = {"actual": actual, "predicted": predicted, "error": predicted - actual}
        return {
            name: "; ".join(format(x, number_format) for x in column)
            for name, column in columns.items()
        }
    predicted_class = decide(target, output, None)
    if target.kind == "labels":
        labels = {"actual": expected > 0.5, "predicted": predicted_class}
        return {
            column: "; ".join(target.classes[at] for at in np.flatnonzero(present)) or "(none)"
            for column, present in labels.items()
        }
    actual = expected.argmax(-1) if target.dense else expected
    if predicted_class.size > 1:
        return {
            "wrong": f"{np.count_nonzero(predicted_class != actual):,} of {predicted_class.size:,}"
        }
    return {
        "actual": target.classes[actual.item()],
        "predicted": target.classes[predicted_class.item()],
        "confidence": f"{probabilities(target, output).max():.1%}",
    }
