"""Scoring a saved checkpoint."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from netcli.backends import Arrays, Backend
from netcli.checkpoints.held_out import load_held_out, seen_by
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.data import Split, kind_of, load_source
from netcli.data.overlap import find_seen
from netcli.encoders.targets.base import check_threshold
from netcli.errors import counted, listed, quoted
from netcli.evaluation.scoring import Score, Scorer
from netcli.spec.sources import Source


@dataclass(frozen=True)
class Evaluation:
    split: str
    score: Score
    epoch: int
    warnings: list[str]
    seen_rows: int = 0  # of a given source: those that the model learned from, or their copies
    unseen: Score | None = None  # of the others, if there are both
    decisions: tuple[str, ...] = ()  # how the source was read
    is_ensemble: bool = False
    is_before_refit: bool = False  # the saved model has since learned from these rows


def evaluate_checkpoint(
    path: Path, source: Source | None, backend: Backend, threshold: float | None = None
) -> Evaluation:
    """Score `source`, or else the run's test split, or else its validation split."""
    trained = TrainedModel.read(path)
    result = _evaluate(trained if source else trained.as_tested(), source, backend, threshold)
    is_before_refit = bool(trained.checkpoint.refitted_rows and not source)
    return replace(
        result, is_ensemble=bool(trained.model.networks), is_before_refit=is_before_refit
    )


def _evaluate(
    trained: TrainedModel, source: Source | None, backend: Backend, threshold: float | None
) -> Evaluation:
    checkpoint = trained.checkpoint
    if source:
        name, loaded = "data", load_source(source, checkpoint.preprocessor)
    else:
        name, loaded = load_held_out(checkpoint)
    split, warnings = loaded.split, loaded.warnings
    if absent := checkpoint.absent_metrics:
        warnings.append(
            f"to measure {listed(map(quoted, absent))} too, name its file with --plugin"
        )
    scorer, weights = scorer_for(trained, split, backend, threshold)
    score = scorer.score(weights, split)
    if not math.isfinite(loss := score.metrics["loss"]):
        warnings.append(f"the loss is {loss}: {NOT_FINITE_CAUSES}")
    # A run with no record of its split may have held out copies of its training rows.
    is_in_doubt = source or (
        not checkpoint.record.seen and kind_of(checkpoint.preprocessor).run == 1
    )
    if not (is_in_doubt and (seen := seen_by(checkpoint))):
        return Evaluation(
            name,
            score,
            checkpoint.epoch,
            warnings + score.warnings(name),
            decisions=loaded.rows.decisions,
        )
    is_seen = find_seen(loaded, checkpoint.preprocessor, seen).trained
    count, others = int(is_seen.sum()), split.only(split.positions[~is_seen])
    unseen = scorer.score(weights, others) if count and others else None
    if count:
        warnings.append(
            f"the model has seen {count:,} of these {counted(len(split), 'row')} in training, "
            "or copies of them, so this score does not hold for new data"
            + "; `unseen` scores the others"
            * bool(unseen)
        )
    warnings += unseen.warnings("unseen") if unseen else score.warnings("given" if source else name)
    return Evaluation(name, score, checkpoint.epoch, warnings, count, unseen, loaded.rows.decisions)


def scorer_for(
    trained: TrainedModel, split: Split, backend: Backend, threshold: float | None = None
) -> tuple[Scorer, Arrays]:
    """Return a scorer for `split`, with the weights that it needs."""
    scoring = trained.model.scoring_program(split, trained.batch_size)
    check_threshold(threshold, [each.target for each in scoring.objective.predictions])
    weights = trained.weights_for(scoring.program)
    (executable,) = backend.compile([scoring.program])
    return Scorer(trained.model, scoring, executable, threshold), weights
