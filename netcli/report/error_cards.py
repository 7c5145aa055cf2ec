"""Cards for one run's prediction errors: confusions, residuals, segments and the worst rows."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from netcli.errors import counted, figure
from netcli.evaluation.scoring import Breakdown
from netcli.report.charts import Axis, Plot, bars
from netcli.report.data import ReportData, Residuals, Segments, WorstRow, WorstRows
from netcli.report.markup import Content, card, data_url, label, table, tag, title_of

MAX_MATRIX_CLASSES = 20  # with more classes, the most common confusions are listed instead
MAX_LISTED = 20
MAX_DOTS = 1000


def error_cards(run: ReportData) -> Iterator[Element]:
    for each in run.scores[run.split].breakdowns if run.split else ():
        if each.target.holds_indices and each.confusion_matrix:
            yield _confusion_card(each, run.split)
        yield _per_class_card(each, run.split)
    for residuals in run.residuals:
        yield from _residual_cards(residuals, run.split)
    for segments in run.segments:
        yield _segment_card(segments, run.split)


def _confusion_card(breakdown: Breakdown, split: str) -> Element:
    names, counts = breakdown.target.classes, np.array(breakdown.confusion_matrix)
    target = breakdown.target.name
    if len(names) > MAX_MATRIX_CLASSES:
        np.fill_diagonal(counts, 0)
        order = np.argsort(-counts, axis=None, kind="stable")[:MAX_LISTED]
        rows = [
            ((label(names[i]), " \N{RIGHTWARDS ARROW} ", label(names[j])), count, f"{count:,}")
            for i, j in zip(*np.unravel_index(order, counts.shape), strict=True)
            if (count := counts[i, j])
        ]
        note = f"On the {split} rows: the actual class, then the predicted one."
        return card(title_of("Commonest confusions", "of", target), note, bars(rows))
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    cells = (
        [label(name), *(_cell(counts[i, j], fractions[i, j], i == j) for j in range(len(names)))]
        for i, name in enumerate(names)
    )
    is_crowded = len(names) * max(map(len, names)) > 36
    matrix = table(["", *map(label, names)], cells, "matrix.upright" if is_crowded else "matrix")
    note = f"On the {split} rows: actual classes down, predicted across, shaded by row fraction."
    matrix.set("style", f"--classes:{len(names)}")
    style = "wide" if len(names) > 12 else ""
    return card(title_of("Confusion matrix", "of", target), note, matrix, style=style)


def _cell(count: int, fraction: float, is_correct: bool) -> Element:
    style = "none" if not count else "right" if is_correct else "wrong"
    return tag(
        f"td.{style}", f"{count:,}", style=f"--share:{fraction**0.5:.0%}", title=f"{fraction:.1%}"
    )


def _per_class_card(breakdown: Breakdown, split: str) -> Element:
    classes, note = list(breakdown.by_class.items()), f"On the {split} rows."
    if len(classes) > MAX_LISTED:
        note = f"On the {split} rows: the {MAX_LISTED} commonest of {len(classes):,}."
        classes = sorted(classes, key=lambda pair: -pair[1]["rows"])[:MAX_LISTED]
    rates, headings = breakdown.rates, [breakdown.unit]
    counts = {name: [scores["rows"]] for name, scores in classes}
    if breakdown.target.kind == "labels" and breakdown.confusion_matrix:
        headings += ["missed", "false alarms"]
        matrices = dict(zip(breakdown.target.classes, breakdown.confusion_matrix, strict=True))
        counts = {n: [*x, matrices[n][1][0], matrices[n][0][1]] for n, x in counts.items()}
    rows: Iterator[list[Content]] = (
        [label(name), *(figure(scores[rate]) for rate in rates), *(f"{n:,}" for n in counts[name])]
        for name, scores in classes
    )
    noun = "label" if breakdown.target.kind == "labels" else "class"
    title = title_of(f"Each {noun}", "of", breakdown.target.name)
    return card(title, note, table(["", *rates, *headings], rows))


def _residual_cards(residuals: Residuals, split: str) -> Iterator[Element]:
    name, errors = label(residuals.target), residuals.predicted - residuals.actual
    note = f"On {counted(residuals.rows, f'{split} row')}."
    if not (is_finite := np.isfinite(errors)).all():
        note += f" Left out: {counted(int((~is_finite).sum()), 'prediction')} not finite."
    shown = slice(None, None, -(-len(errors) // MAX_DOTS))
    axis = Axis.fit(np.concatenate([residuals.actual[shown], residuals.predicted[shown]]))
    plot, ends = Plot(axis, axis), np.array([axis.low, axis.high])
    marks = [
        plot.line(ends, ends, "guide"),
        plot.dots(residuals.actual[shown], residuals.predicted[shown], "faint"),
    ]
    chart = plot.render(marks, "actual", "Predicted against actual values")
    yield card(["Predicted ", name], f"{note} A perfect model lies on the line.", chart)

    errors, axis = errors[is_finite], Axis.fit(np.append(errors, 0))
    bins = int(np.clip(np.sqrt(errors.size) * 1.5, 8, 40))
    counts, edges = np.histogram(errors, bins, (axis.low, axis.high))
    plot = Plot(axis, Axis.fit(np.append(counts, 0), is_integer=True))
    marks = [
        plot.histogram(edges, counts),
        plot.line(np.zeros(2), np.array([0, plot.y_axis.high]), "guide"),
    ]
    chart = plot.render(marks, "predicted \N{MINUS SIGN} actual", "A histogram of the residuals")
    bias = f" Their mean is {figure(errors.mean())}." if errors.size else ""
    yield card(["Residuals of ", name], note + bias, chart)


def _segment_card(segments: Segments, split: str) -> Element:
    def shown(error: float) -> str:
        return figure(error) if segments.is_number else f"{error:.1%}"

    rows: Iterator[list[Content]] = (
        [
            [label(each.column), ": ", label(each.values)],
            f"{each.rows:,}",
            tag("td.verdict.poor" if each.is_worse else "td", shown(each.error)),
        ]
        for each in segments.worst
    )
    verdict = "None of these is worse than chance explains."
    if any(each.is_worse for each in segments.worst):
        verdict = "Those in bold are worse than chance explains."
    measure = "mean absolute error" if segments.is_number else "error rate"
    note = (
        f"Worst first. Over all {counted(segments.rows, f'{split} row')}, the {measure} is "
        f"{shown(segments.error)}. {verdict}"
    )
    title = title_of("Error by segment", "for", segments.target)
    return card(title, note, table(["", "rows", measure], rows))


def worst_row_cards(run: ReportData) -> Iterator[Element]:
    for each in run.worst_rows:
        title = title_of("Mistakes", "in", each.target) if each.target else "Highest losses"
        source: Content = [" of ", label(each.file)] if each.file else None
        note = [f"Among the {run.split} rows", source, f": {each.criterion}."]
        body = _worst_row_table(each) if each.rows else tag("p", f"Every {run.split} row is right.")
        yield card(title, note, body, style="wide")


def _worst_row_table(worst: WorstRows) -> Element:
    first = worst.rows[0]
    if first.image is not None:
        return tag("ul.gallery", map(_gallery_item, worst.rows))
    rows = (
        [
            *map(label, each.ids.values()),
            *(tag("td.verdict", label(x)) for x in each.outcome.values()),
            *map(label, each.values.values()),
        ]
        for each in worst.rows
    )
    return table(list(map(label, [*first.ids, *first.outcome, *first.values])), rows, "cells")


def _gallery_item(row: WorstRow) -> Element:
    assert row.image is not None
    fields = [*row.outcome.items(), *row.ids.items(), *row.values.items()]
    return tag(
        "li",
        tag("img", src=data_url(row.image), alt="The row's image"),
        (tag("p", tag("small", label(name)), " ", label(value)) for name, value in fields),
    )
