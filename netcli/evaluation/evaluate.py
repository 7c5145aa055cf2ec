"""Scoring a saved checkpoint."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from netcli.backends import Arrays, Backend
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.held_out import load_held_out, seen_by
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.data import Split, kind_of, load_source
from netcli.data.overlap import LoadedSplit, find_seen
from netcli.errors import counted, listed, quoted
from netcli.evaluation.backtest import BacktestScores, score_backtest
from netcli.evaluation.decisions import (
    ByTarget,
    Costs,
    choose_threshold,
    measure_costs,
    measure_coverage,
)
from netcli.evaluation.scoring import Score, Scorer
from netcli.model.features import Featurizer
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
    costs: ByTarget = field(default_factory=dict)
    coverage: ByTarget = field(default_factory=dict)
    backtests: list[BacktestScores] = field(default_factory=list)  # of `unseen`, if there is that


def evaluate_checkpoint(
    path: Path,
    source: Source | None,
    backend: Backend,
    threshold: float | None = None,
    costs: Costs | None = None,
    interval: float | None = None,
) -> Evaluation:
    """Score `source`, or else the run's test split, or else its validation split."""
    saved = TrainedModel.read(path)
    trained = saved if source else saved.as_tested()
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
    scorer, weights = scorer_for(trained, split, backend, threshold, costs)
    score = scorer.score(weights, split)
    if not math.isfinite(loss := score.metrics["loss"]):
        warnings.append(f"the loss is {loss}: {NOT_FINITE_CAUSES}")
    if interval and name == "validation" and not trained.model.networks:
        warnings.append("the validation rows set the intervals, so only other rows can test them")
    seen_rows, others = _find_unseen(checkpoint, loaded, is_given=bool(source))
    unseen = scorer.score(weights, others) if seen_rows and others else None
    if seen_rows:
        warnings.append(
            f"the model has seen {seen_rows:,} of these {counted(len(split), 'row')} in training, "
            "or copies of them, so this score does not hold for new data"
            + "; `unseen` scores the others"
            * bool(unseen)
        )
    warnings += unseen.warnings("unseen") if unseen else score.warnings("given" if source else name)
    return Evaluation(
        name,
        score,
        checkpoint.epoch,
        warnings,
        seen_rows,
        unseen,
        loaded.rows.decisions,
        is_ensemble=bool(trained.model.networks),
        is_before_refit=bool(saved.checkpoint.refitted_rows and not source),
        costs=measure_costs(scorer, weights, split, costs) if costs else {},
        coverage=measure_coverage(checkpoint, scorer, weights, split, interval) if interval else {},
        backtests=score_backtest(scorer, weights, others if unseen else split, loaded.rows),
    )


def _find_unseen(checkpoint: Checkpoint, loaded: LoadedSplit, is_given: bool) -> tuple[int, Split]:
    """Return how many of the rows the model has learned from, and the others."""
    split, preprocessor = loaded.split, checkpoint.preprocessor
    # A run with no record of its split may have held out copies of its training rows.
    is_in_doubt = is_given or (not checkpoint.record.seen and kind_of(preprocessor).run == 1)
    if not (is_in_doubt and (seen := seen_by(checkpoint))):
        return 0, split
    is_seen = find_seen(loaded, preprocessor, seen).trained
    return int(is_seen.sum()), split.only(split.positions[~is_seen])


def scorer_for(
    trained: TrainedModel,
    split: Split,
    backend: Backend,
    threshold: float | None = None,
    costs: Costs | None = None,
) -> tuple[Scorer, Arrays]:
    """Return a scorer for `split`, with the weights that it needs."""
    scoring = trained.model.scoring_program(split, trained.batch_size)
    targets = [each.target for each in scoring.objective.predictions]
    threshold = choose_threshold(trained.model, targets, threshold, costs)
    weights = trained.weights_for(scoring.program, scoring.backbones)
    (executable,) = backend.compile([scoring.program])
    featurizer = Featurizer(scoring.backbones, backend, has_fixed_weights=True)
    return Scorer(trained.model, scoring, executable, threshold, featurizer), weights
