"""Cards for choosing a threshold: ROC, precision-recall and calibration curves, and a table."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from netcli.errors import counted, figure
from netcli.evaluation.intervals import wilson
from netcli.report.charts import Axis, Plot, legend
from netcli.report.data import Decisions, ReportData, Threshold
from netcli.report.markup import Content, card, colour, label, table, title_of

_UNIT = Axis.fit(np.array([0.0, 1.0]))
_ENDS = np.array([0.0, 1.0])


def decision_cards(run: ReportData) -> Iterator[Element]:
    for each in run.decisions:
        rows = counted(each.rows, f"{run.split} row")
        if each.curves:
            yield _roc_card(each, rows)
            yield _precision_card(each, rows)
        yield _calibration_card(each, rows)
        yield _threshold_card(each, rows)


def _roc_card(decisions: Decisions, rows: str) -> Element:
    plot, curves = Plot(_UNIT, _UNIT), list(enumerate(decisions.curves))
    lines = (plot.line(x.false_positive_rate, x.recall, colour(at)) for at, x in curves)
    chart = plot.render([plot.line(_ENDS, _ENDS, "guide"), *lines], "false positive rate", "ROC")
    areas = legend((colour(at), (label(x.name), f": area {x.roc_auc:.3f}")) for at, x in curves)
    note = f"Recall at every threshold, on {rows}. Guessing lies on the dashed line."
    if not decisions.positive and len(curves) < len(decisions.target.classes):
        note += f" These are the {len(curves)} commonest."
    return card(title_of("ROC curve", "of", decisions.target.name), note, chart, areas)


def _precision_card(decisions: Decisions, rows: str) -> Element:
    plot, curves = Plot(_UNIT, _UNIT), list(enumerate(decisions.curves))
    marks = [plot.line(x.recall, x.precision, colour(at)) for at, x in curves]
    note = f"Precision at every threshold, on {rows}."
    if len(curves) == 1:
        marks.append(plot.line(_ENDS, np.full(2, curves[0][1].frequency), "guide"))
        note += " Guessing lies on the dashed line."
    means = (
        (colour(at), (label(x.name), f": average {x.average_precision:.3f}")) for at, x in curves
    )
    chart = plot.render(marks, "recall", "Precision against recall")
    return card(
        title_of("Precision and recall", "of", decisions.target.name), note, chart, legend(means)
    )


def _calibration_card(decisions: Decisions, rows: str) -> Element:
    given, actual, _ = np.array(decisions.reliability).T
    ranges = np.array([wilson(each.frequency, each.rows) for each in decisions.reliability])
    axis = Axis.fit(np.concatenate([given, ranges.ravel()]))
    plot, ends = Plot(axis, axis), np.array([axis.low, axis.high])
    bars = (plot.line(np.full(2, x), y, "range") for x, y in zip(given, ranges, strict=True))
    marks = [plot.line(ends, ends, "guide"), *bars, plot.dots(given, actual, "large")]
    subject: Content = "a label holds"
    if decisions.target.kind == "classes":
        subject = (
            ["the class is ", label(decisions.positive)] if decisions.positive else "it is right"
        )
    note = [
        *("How often ", subject, f", by the probability that the model gives, on {rows}. "),
        "Bars are 95% intervals. True probabilities lie on the dashed line.",
    ]
    chart = plot.render(marks, "probability", "Actual frequency against probability")
    return card(title_of("Calibration", "of", decisions.target.name), note, chart)


def _threshold_card(decisions: Decisions, rows: str) -> Element:
    title = title_of("Thresholds", "for", decisions.target.name)
    if not decisions.target.has_threshold:
        note = f"If the model answers only when it is at least this sure, on {rows}."
        answered = (
            [
                f"{x.threshold:g}",
                f"{x.said / decisions.rows:.1%}",
                _precision(x),
                f"{x.false_positives:,}",
            ]
            for x in decisions.thresholds
        )
        return card(
            title,
            note,
            table(["probability", "answered", "accuracy", "wrong"], answered),
            style="wide",
        )
    cells = (
        [
            f"{x.threshold:g}",
            _precision(x),
            figure(x.hits / (x.hits + x.false_negatives)) if x.hits + x.false_negatives else "n/a",
            f"{x.false_positives:,}",
            f"{x.false_negatives:,}",
        ]
        for x in decisions.thresholds
    )
    headings = ["threshold", "precision", "recall", "false positives", "false negatives"]
    subject: Content = label(decisions.positive) if decisions.positive else "a label"
    advice = "--threshold sets it, and --costs chooses it from what each mistake costs."
    return card(
        title,
        ["Predicting ", subject, f" from this probability, on {rows}. {advice}"],
        table(headings, cells),
        style="wide",
    )


def _precision(row: Threshold) -> str:
    return figure(row.hits / row.said) if row.said else "n/a"
