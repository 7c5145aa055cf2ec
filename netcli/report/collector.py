"""Collect a run's report data, as far as its data files still allow."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.held_out import changed_source, load_split
from netcli.checkpoints.members import summarise_members
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Preprocessor, Split
from netcli.data.background import make_background
from netcli.data.overlap import LoadedSplit
from netcli.data.rows import Rows
from netcli.errors import InputError, input_error
from netcli.evaluation.backtest import score_backtest
from netcli.evaluation.conformal import can_bound
from netcli.evaluation.evaluate import scorer_for
from netcli.evaluation.summaries import MAX_HELD_OUT_ROWS, some_rows
from netcli.inference.explainer import Explainer, stored_background
from netcli.inference.outputs import Columns
from netcli.inference.runner import Runner
from netcli.model.diagram import outline_of
from netcli.report.attributions import regions, words
from netcli.report.data import ReportData, Timing
from netcli.report.decisions import decisions
from netcli.report.effects import effects
from netcli.report.forecasts import forecast_ahead, series_plots
from netcli.report.importance import importance
from netcli.report.residuals import residuals
from netcli.report.runs import Run
from netcli.report.segments import worst_segments
from netcli.report.worst_rows import worst_rows
from netcli.training.project import Project
from netcli.training.timing import layer_costs, step_seconds
from netcli.training.trainer import Trainer

MAX_SAMPLED_ROWS = 2000  # for residuals and importance
SAMPLE_STREAM = 2  # separates this random stream from the seed's other uses
TIMED_SECONDS = 0.5
REFITTED = (
    "The saved model was refitted on the held-out rows too. Its scores, mistakes and importance "
    "here are from before that, so they hold for new data."
)


@np.errstate(all="ignore")  # a model that outputs infinities still gets a report
def collect_report_data(run: Run, backend: Backend, timing_device: str | None) -> ReportData:
    """Score and analyse a run. `timing_device` names the backend, or is None to skip timing."""
    trained = run.trained.as_tested()
    saved = trained.checkpoint
    report = ReportData(
        name=run.name,
        folds=run.folds,
        config=run.config.resolved(),
        epoch=saved.epoch,
        step=saved.step,
        history=run.history,
        outline=outline_of(trained.model, trained.batch_size),
        notes=[*run.notes, *[REFITTED] * bool(run.trained.checkpoint.refitted_rows)],
        members=summarise_members(run.trained),
    )
    splits, notes_before = {}, len(report.notes)
    for name in saved.config.spec.data.holdouts:
        with _note_errors(report, f"No results for the {name} rows"):
            if loaded := load_split(saved, name):
                report.notes += [loaded.change] if loaded.change else []
                scorer, weights = scorer_for(trained, loaded.split, backend)
                report.scores[name], splits[name] = scorer.score(weights, loaded.split), loaded
    if splits:
        report.split, loaded = splits.popitem()  # test, or else validation, as in `eval`
        ahead = Columns()
        if saved.preprocessor.histories:
            with _note_errors(report, "No forecast past the last row"):
                ahead = forecast_ahead(run.trained, report.split, backend)
        with _note_errors(report, "No mistakes or importance"):
            _analyse_errors(report, trained, loaded, backend, ahead)
    elif len(report.notes) == notes_before:
        report.notes.append("No scores, mistakes or importance: the run held out no rows.")
    if timing_device:
        with _note_errors(report, "No time by layer"):
            report.timing = _timing(trained, backend, timing_device)
    return report


@contextmanager
def _note_errors(report: ReportData, prefix: str) -> Iterator[None]:
    """Catch an `InputError`, and record it as a note that starts with `prefix`."""
    try:
        yield
    except InputError as error:
        first = error.problems[0]
        place = f" ({first.place})" if first.place and first.place.file not in first.message else ""
        report.notes.append(f"{prefix}: {first.message}{place}.")


def _analyse_errors(
    report: ReportData, trained: TrainedModel, loaded: LoadedSplit, backend: Backend, ahead: Columns
) -> None:
    """Add all that `report` shows about the rows of one split, and of a forecast `ahead`."""
    spec, split = trained.checkpoint.config.spec, loaded.split
    scorer, weights = scorer_for(trained, split, backend)
    random = np.random.default_rng([spec.seed, SAMPLE_STREAM])
    sample = split.only(random.permutation(split.positions)[:MAX_SAMPLED_ROWS])
    if trained.model.preprocessor.histories:
        report.importance = importance(scorer, weights, sample, random)
        report.backtests = score_backtest(scorer, weights, split, loaded.rows)
        report.series = list(series_plots(scorer, weights, loaded, report.backtests, ahead))
        return
    report.residuals = residuals(scorer, weights, sample)
    report.worst_rows = worst_rows(scorer, weights, loaded)
    if not spec.train.phases:  # adversarial phases have no shared loss
        report.importance = importance(scorer, weights, sample, random)
    preprocessor = trained.model.preprocessor
    if preprocessor.text or not (scorer.targets and all(map(can_bound, scorer.targets))):
        return
    most = some_rows(split, MAX_HELD_OUT_ROWS, scorer)
    rows = _rows_of(most, loaded, preprocessor)
    for found in scorer.predictions(weights, most):
        report.decisions += filter(None, [decisions(*found)])
        report.segments += filter(None, [worst_segments(preprocessor, rows, *found)])
    with _note_errors(report, "No explanations"):
        _explain(report, trained, sample, _rows_of(sample, loaded, preprocessor), backend)


def _explain(
    report: ReportData, trained: TrainedModel, sample: Split, rows: Rows, backend: Backend
) -> None:
    """A checkpoint that has no background gets one from the held-out rows."""
    saved = trained.checkpoint
    if saved.summaries:
        background = stored_background(saved)
    else:
        background = make_background(saved.preprocessor, sample, saved.config.spec.seed)
    explainer = Explainer(Runner(trained, backend), background)
    increases = report.importance.increases if report.importance else {}
    ranked = [name for name, (increase, _) in increases.items() if increase > 0]
    report.effects = effects(explainer, sample, rows, ranked)
    report.words = list(words(explainer, sample, rows))
    report.regions = list(regions(explainer, sample))


def _rows_of(split: Split, loaded: LoadedSplit, preprocessor: Preprocessor) -> Rows:
    """Return the row of each sample. That of a window is its last."""
    window = preprocessor.window
    return loaded.rows.take(split.positions + (window.length - 1 if window else 0))


def _timing(trained: TrainedModel, backend: Backend, device: str) -> Timing:
    """Time a training step as `netcli bench` does, but for less time."""
    saved = trained.checkpoint
    project = Project.load(saved.config, saved.precedent)
    if changed_source(saved.fingerprint, project.dataset, saved.config.spec.data) == "train":
        raise input_error("the data have changed since training")
    networks = trained.model.networks
    trainer = Trainer(project.members[networks[0].member] if networks else project, backend)
    step = step_seconds(trainer, TIMED_SECONDS)
    layers = layer_costs(trainer, step)
    return Timing(step, layers, trainer.batching.batch_size, device, trainer.step.threads)
