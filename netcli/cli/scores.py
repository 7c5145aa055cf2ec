"""Format scores as tables."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from netcli.cli.console import table
from netcli.errors import figure

if TYPE_CHECKING:
    from netcli.evaluation.backtest import BacktestScores
    from netcli.evaluation.decisions import ByTarget
    from netcli.evaluation.monitor import Metrics
    from netcli.evaluation.scoring import Breakdown, Score

JSON_FIELDS = ("metrics", "baseline", "intervals", "beats_baseline")
REFITTED = "\nThe saved model was then refitted on these rows too, so it should do a little better."
MAX_LISTED_CLASSES = 100
MAX_MATRIX_CLASSES = 30
MAX_LISTED_HORIZONS, MAX_LISTED_SERIES = 14, 10


def score_report(
    title: str, scores: dict[str, Score], spreads: dict[str, Metrics] | None = None
) -> str:
    """Return a table for the whole model, plus one per target if there are several."""
    last = list(scores.values())[-1]
    tables = []
    for target in ["", *(key for key, x in last.metrics.items() if isinstance(x, dict))]:
        by_split = {
            split: [x[target] if target else x for x in (score.metrics, score.baseline)]
            for split, score in scores.items()
        }
        deviations = {split: x[target] if target else x for split, x in (spreads or {}).items()}
        intervals = last.intervals.get(target, {}) if target else last.intervals
        tables.append(_score_table(target, by_split, deviations, intervals))
    baseline_note = f" The baseline predicts {last.guess}." if last.guess else ""
    return f"{title}{baseline_note}\n" + "\n\n".join(tables)


def decision_lines(costs: ByTarget, coverage: ByTarget) -> Iterator[str]:
    """Yield a sentence for each target about `--costs`, and one about `--interval`."""
    for target, x in costs.items():
        yield (
            f"With a threshold of {figure(x['threshold'])} for {target}, the cost is "
            f"{figure(x['cost'])} a row. The cheaper constant answer costs {figure(x['baseline'])}."
        )
    for target, x in coverage.items():
        kind, size = ("intervals", "width") if "width" in x else ("sets", "set_size")
        yield (
            f"The {100 * x['level']:g}% {kind} of {target} have a coverage of {x['coverage']:.1%}, "
            f"and a mean {size.removeprefix('set_')} of {figure(x[size])}."
        )


def backtest_tables(backtests: Sequence[BacktestScores]) -> Iterator[str]:
    """Yield a forecast's scores at some horizons, and those of its worst series."""
    from netcli.errors import quoted
    from netcli.evaluation.backtest import score_cells

    for each in backtests:
        horizons, series = list(each.by_horizon.items()), list(each.by_series.items())
        step = -(-len(horizons) // MAX_LISTED_HORIZONS) or 1
        shown = {
            "horizon": dict([*horizons[::step], *horizons[-1:]]) if len(horizons) > 1 else {},
            "worst series" if len(series) > MAX_LISTED_SERIES else "series": {
                quoted(name, most=24)[1:-1]: x for name, x in series[:MAX_LISTED_SERIES]
            },
        }
        for title, scores in shown.items():
            rows = [[name, *score_cells(x)] for name, x in scores.items()]
            heading = f"{title} of {each.target}" if len(backtests) > 1 else title
            if rows:
                yield table([[heading, "mase", "baseline", "smape", "baseline"], *rows])


def fields_of(score: Score) -> dict[str, Any]:
    return {key: getattr(score, key) for key in JSON_FIELDS}


def score_fields(scores: dict[str, Score]) -> dict[str, Any]:
    """Return the fields of `--json`, each by split."""
    return {key: {name: getattr(x, key) for name, x in scores.items()} for key in JSON_FIELDS}


def _score_table(
    title: str, by_split: dict[str, list[Metrics]], spreads: dict[str, Metrics], intervals: Metrics
) -> str:
    """Return a table of each metric next to its baseline, if any, with the loss last.

    `intervals` are those of the last split.
    """
    metrics, baseline = next(iter(by_split.values()))
    ends = ["  95% from", "  to"] * bool(intervals)
    columns = [[title, *by_split, *ends]]
    for name in sorted((n for n in metrics if isinstance(metrics[n], float)), key="loss".__eq__):
        cells = {split: figure(values[name]) for split, (values, _) in by_split.items()}
        cells |= {split: f"{cells[split]} +/- {figure(x[name])}" for split, x in spreads.items()}
        blanks = [""] * len(ends)
        columns.append(
            [
                name,
                *cells.values(),
                *(map(figure, intervals[name]) if name in intervals else blanks),
            ]
        )
        if not (name.endswith("loss") and math.isnan(baseline[name])):
            columns.append(
                [
                    "baseline",
                    *(figure(baselines[name]) for _, baselines in by_split.values()),
                    *blanks,
                ]
            )
    return table(list(zip(*columns, strict=True)))


def class_tables(split: str, score: Score, parts: Collection[str]) -> Iterator[str]:
    """Yield the per-class tables that `parts` names: `by_class`, `confusion_matrix` or both."""
    from netcli.errors import quoted

    for each in score.breakdowns:
        title = f"{split} {each.target.name}" if len(score.breakdowns) > 1 else split
        names = [quoted(name, most=24)[1:-1] for name in each.target.classes]
        names = [f"'{name}'" if name.isspace() else name for name in names]  # a space token
        if "by_class" in parts and len(names) <= MAX_LISTED_CLASSES:
            rows = [
                [
                    name,
                    *(figure(class_scores[key]) for key in each.rates),
                    f"{class_scores['rows']:,}",
                ]
                for name, class_scores in zip(names, each.by_class.values(), strict=True)
            ]
            yield table([[title, *each.rates, each.unit], *rows])
        if "confusion_matrix" in parts and each.confusion_matrix:
            yield _confusion_table(title, names, each)


def _confusion_table(title: str, names: list[str], breakdown: Breakdown) -> str:
    counts, headings = breakdown.confusion_matrix, names
    if breakdown.target.kind == "labels":  # one 2x2 matrix per label
        counts = [[*absent, *present] for absent, present in counts]
        headings = ["true no", "false yes", "false no", "true yes"]
    elif len(names) > MAX_MATRIX_CLASSES:
        return f"{title}: `eval --json` gives the confusion matrix of {len(names):,} classes."
    else:
        title = f"{title}: true classes down, predicted across"
    rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, counts, strict=True)]
    return f"{title}\n{table([['', *headings], *rows])}"
