"""The rows that a model gets most wrong, in the user's own terms."""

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
from netcli.report.findings import Mistake, Mistakes
from netcli.report.residuals import in_units
from netcli.report.specimens import identity, picture, values

MAX_MISTAKES = 12
MAX_SPELT = 4  # numbers in a row's target
DIGITS = 4  # that are shown of a number as large as its target's spread
RANKINGS = {
    "classes": "the wrong answers that gave the actual class the least probability",
    "labels": "the wrong answers that were furthest from the actual labels",
    "number": "the largest errors",
    "loss": "those with the highest loss",
}

Verdict = dict[str, str]


class _Judged(NamedTuple):
    badness: float
    position: int
    verdict: Verdict


def mistakes(scorer: Scorer, weights: Arrays, split: Split, name: str) -> list[Mistakes]:
    """For each target, or else by the loss. `name` is the split's."""
    objective, encoding, spec = (
        scorer.scoring.objective,
        scorer.model.encoding,
        scorer.model.config.spec,
    )
    judges: list[Prediction | None] = [] if encoding.text else [*objective.predictions]
    # Rival phases have no loss in common, and a loss of the whole batch blames no row.
    if not judges and not spec.train.phases and objective.losses[0].op is not ops.broadcast_to:
        judges = [None]
    if not judges:
        return []
    written = None if encoding.text else written_rows(spec.data, spec.seed, encoding, name)
    found = []
    for judge in judges:
        judged = _judged(scorer, weights, split, judge)
        worst = heapq.nlargest(MAX_MISTAKES, judged, key=lambda each: each.badness)
        found.append(
            Mistakes(
                target=judge.target.name if judge else "",
                ranking=RANKINGS[judge.target.kind if judge else "loss"] + _about_windows(encoding),
                file=Path(written[0].file).name if written else "",
                worst=[_described(each, encoding, split, written) for each in worst],
            )
        )
    return found


def _about_windows(encoding: Encoding) -> str:
    if not (window := encoding.window):
        return ""
    horizons = f", at horizons {listed(map(str, window.horizons))}" * (len(window.horizons) > 1)
    return f"{horizons}, each known by its window's last row"


def _described(
    judged: _Judged, encoding: Encoding, split: Split, written: tuple[Rows, bool] | None
) -> Mistake:
    at = np.array([judged.position])
    if written is None:
        assert encoding.text
        passage = encoding.text.spell(split.inputs["x"].at(at)[0]).replace("\n", "\u21b5")
        return Mistake(
            {"from token": f"{judged.position:,}"}, judged.verdict, {"text": passage}, None
        )
    rows, has_lines = written
    last = at + (encoding.window.length - 1 if encoding.window else 0)
    return Mistake(
        identity(rows, last, has_lines),
        judged.verdict,
        values(rows, last, encoding),
        picture(split, at, encoding),
    )


def _judged(
    scorer: Scorer, weights: Arrays, split: Split, judge: Prediction | None
) -> Iterator[_Judged]:
    """The worst of each batch, so that no more than a batch's outputs are kept."""
    starts = range(0, len(split), scorer.scoring.batch_size)
    for start, (found, targets) in zip(starts, scorer.batches(weights, split), strict=True):
        if judge:
            outputs, expected = found[judge.output], judge.expected(targets[judge.target.name])
            badness = _badness(judge.target, outputs, expected)
        else:
            badness = found[scorer.scoring.objective.losses[0]]
        ranks = np.where(np.isnan(badness), np.inf, badness)
        for row in np.argsort(-ranks, kind="stable")[:MAX_MISTAKES]:
            if ranks[row] > -np.inf:
                verdict = {"loss": f"{badness[row]:#.4g}"}
                if judge:
                    verdict = _verdict(judge.target, outputs[row], expected[row])
                yield _Judged(float(ranks[row]), int(split.positions[start + row]), verdict)


def _badness(target: Target, outputs: Array, expected: Array) -> Array:
    """Of each row; minus infinity where it is no mistake."""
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


def _verdict(target: Target, output: Array, expected: Array) -> Verdict:
    if target.kind == "number":
        actual, predicted = in_units(target, expected), in_units(target, output)
        form = f",.{max(0, DIGITS - 1 - math.floor(math.log10(target.std)))}f"
        if actual.size > MAX_SPELT:
            return {"mean error": format(np.abs(predicted - actual).mean(), form)}
        sides = {"actual": actual, "predicted": predicted, "error": predicted - actual}
        return {name: "; ".join(format(x, form) for x in side) for name, side in sides.items()}
    decided = decide(target, output, None)
    if target.kind == "labels":
        chosen = {"actual": expected > 0.5, "predicted": decided}
        return {
            side: "; ".join(target.classes[at] for at in np.flatnonzero(present)) or "(none)"
            for side, present in chosen.items()
        }
    actual = expected.argmax(-1) if target.dense else expected
    if decided.size > 1:
        return {"wrong": f"{np.count_nonzero(decided != actual):,} of {decided.size:,}"}
    return {
        "actual": target.classes[actual.item()],
        "predicted": target.classes[decided.item()],
        "confidence": f"{probabilities(target, output).max():.1%}",
    }
