"""Cards that show scores next to their baselines, with a column for each run."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from netcli.errors import counted, figure
from netcli.evaluation.monitor import is_higher_better, numbers_in
from netcli.evaluation.scoring import Score
from netcli.report.data import ReportData, shared_folds
from netcli.report.markup import Content, card, colour, label, table, tag
from netcli.training.cross_validation import mean_score, metric_spreads


def run_name(runs: Sequence[ReportData], run: ReportData) -> Element:
    index = next(index for index, each in enumerate(runs) if each is run)
    return tag("span.run", tag(f"i.key.{colour(index)}"), label(run.name))


def score_cards(runs: Sequence[ReportData]) -> Iterator[Element]:
    for split in ("validation", "test"):
        if not (scored := [run for run in runs if split in run.scores]):
            continue
        scores = [run.scores[split] for run in scored]
        names = dict.fromkeys(name for score in scores for name in numbers_in(score.metrics))
        ordered = sorted(names, key="loss".__eq__)
        is_shared = scores[0].guess and len({score.guess for score in scores}) == 1
        baseline_note = f" The baseline predicts {scores[0].guess}." if is_shared else ""
        if len(runs) == 1:
            tiles = (tag("li", label(name), _metric_cell(name, scores[0])) for name in ordered)
            note = f"{counted(scores[0].rows, 'row')}.{baseline_note}"
            note += "".join(f" {text.capitalize()}." for text in scores[0].warnings(split))
            yield card(split.capitalize(), note, tag("ul.tiles", tiles))
            continue
        headings: list[Content] = [
            [run_name(runs, run), tag("small", counted(score.rows, "row"))]
            for run, score in zip(scored, scores, strict=True)
        ]
        rows: list[list[Content]] = [
            [label(name), *(_metric_cell(name, score) for score in scores)] for name in ordered
        ]
        if shared_folds(scored):
            mean, spread = mean_score(scores), numbers_in(metric_spreads(scores))
            headings.insert(0, ["mean", tag("small", "\N{PLUS-MINUS SIGN} standard deviation")])
            for name, row in zip(ordered, rows, strict=True):
                row.insert(1, _metric_cell(name, mean, spread.get(name)))
        style = "wide" if len(headings) > 2 else ""
        yield card(
            split.capitalize(), baseline_note, table(["", *headings], rows, "scores"), style=style
        )


def _metric_cell(name: str, score: Score, spread: float | None = None) -> Content:
    if (value := numbers_in(score.metrics).get(name)) is None:
        return None
    text = figure(value) + ("" if spread is None else f" \N{PLUS-MINUS SIGN} {figure(spread)}")
    target, _, metric = name.rpartition(".")
    ends = (score.intervals.get(target, {}) if target else score.intervals).get(metric)
    parts = [
        tag("b", text),
        tag("small", f"95%: {' to '.join(map(figure, ends))}") if ends else None,
    ]
    if math.isnan(baseline := numbers_in(score.baseline).get(name, math.nan)):
        return [*parts, tag("small", "no baseline")]
    is_higher = is_higher_better(metric)
    beats_baseline = value > baseline if is_higher else value < baseline
    warning = None if beats_baseline else tag("small.poor", "not beaten")
    return [*parts, tag("small", f"baseline {figure(baseline)}"), warning]
