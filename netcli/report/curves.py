"""Training curves: a chart for each column of `metrics.csv`."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from netcli.graph import Array
from netcli.report.charts import Axis, Plot, legend
from netcli.report.data import ReportData
from netcli.report.markup import card, colour, label, tag


def curve_cards(runs: Sequence[ReportData]) -> Iterator[Element]:
    names = dict.fromkeys(name for run in runs for row in run.history[:1] for name in row)
    losses = [name for name in ("train_loss", "validation_loss") if name in names]
    others = [name for name in names if name not in ("epoch", "step", *losses)]
    if len(runs) == 1 and losses:
        yield _chart("Loss", runs, losses)
    for name in others if len(runs) == 1 else [*losses, *others]:
        split, _, metric = name.partition("_")
        yield _chart(f"{split.capitalize()} {metric}" if metric else "Learning rate", runs, [name])


def _chart(title: str, runs: Sequence[ReportData], names: Sequence[str]) -> Element:
    """Return one chart, coloured by run, or by split if there is only one run."""
    lines: list[tuple[str, str, int, Array, Array]] = []
    for index, run in enumerate(runs):
        for name in (name for name in names if run.history and name in run.history[0]):
            x, y = np.array([(row["epoch"], row[name]) for row in run.history]).T
            if len(runs) > 1:
                lines.append((colour(index), run.name, run.epoch, x, y))
            else:
                style = colour(0 if name.startswith("validation") else 1)
                lines.append((style, name.partition("_")[0], run.epoch, x, y))
    epochs, values = np.hstack([line[3:] for line in lines])
    plot = Plot(Axis.fit(epochs, is_integer=True), Axis.fit(values, names[0].endswith("loss")))
    marks = []
    for style, _, epoch, x, y in lines:
        marks += [plot.line(x, y, style), plot.dots(x[x == epoch], y[x == epoch], f"{style}.large")]
    heading = [
        label(title),
        tag("small", " on a log scale") if plot.y_axis.is_logarithmic else None,
    ]
    note = "" if np.isfinite(values).all() else "Gaps are values that were not finite."
    has_legend = len(runs) > 1 or title == "Loss"
    chart_legend = legend((style, label(name)) for style, name, *_ in lines) if has_legend else None
    if any(run.members for run in runs):
        note = f"{note} An ensemble's curve is that of its best member so far.".strip()
    unit = " or ".join(dict.fromkeys("check" if run.members else "epoch" for run in runs))
    return card(heading, note, plot.render(marks, unit, f"{title} by {unit}"), chart_legend)
