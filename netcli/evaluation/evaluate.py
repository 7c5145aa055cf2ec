"""Scoring a saved checkpoint."""

import math
from dataclasses import dataclass
from pathlib import Path

from netcli.backends import Arrays, Backend
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.datasets import Split, load_held_out, load_source
from netcli.evaluation.classification import require_a_decision
from netcli.evaluation.scoring import Score, Scorer
from netcli.spec.sources import Source


@dataclass(frozen=True)
class Evaluation:
    split: str
    score: Score
    epoch: int
    warnings: list[str]


def evaluate_checkpoint(
    path: Path, source: Source | None, backend: Backend, threshold: float | None = None
) -> Evaluation:
    """Score `source`, or else the run's test split, or else its validation split."""
    trained = TrainedModel.read(path)
    checkpoint = trained.checkpoint
    spec, encoding = checkpoint.config.spec, checkpoint.encoding
    if source:
        name, (split, warnings) = "data", load_source(source, encoding)
    else:
        name, split, warnings = load_held_out(
            spec.data, spec.seed, encoding, checkpoint.fingerprint
        )
    scorer, weights = scorer_for(trained, split, backend, threshold)
    score = scorer.score(weights, split)
    if not math.isfinite(loss := score.metrics["loss"]):
        warnings.append(f"the loss is {loss}: {NOT_FINITE_CAUSES}")
    return Evaluation(name, score, checkpoint.epoch, warnings)


def scorer_for(
    trained: TrainedModel, split: Split, backend: Backend, threshold: float | None = None
) -> tuple[Scorer, Arrays]:
    """With the weights that it needs."""
    scoring = trained.model.scoring_program(split, trained.batch_size)
    require_a_decision(threshold, [each.target for each in scoring.objective.predictions])
    weights = trained.weights_for(scoring.program)
    (executable,) = backend.compile([scoring.program])
    return Scorer(trained.model, scoring, executable, threshold), weights
