"""Cards for a forecast: each of the worst series against time, and the error by horizon."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from netcli.errors import figure
from netcli.evaluation.backtest import BacktestScores, score_cells
from netcli.report.charts import Axis, Plot, legend
from netcli.report.data import BAND_LEVEL, ReportData, SeriesPlot
from netcli.report.markup import Content, card, colour, label, table, tag

MAX_LISTED_SERIES = 1000
HISTORY, BACKTEST, FORECAST = colour(7), colour(1), colour(0)


def forecast_cards(run: ReportData) -> Iterator[Element]:
    yield from (_series_card(each, run.split) for each in run.series)
    for each in run.backtests:
        subject: Content = [" of ", label(each.target)] if len(run.backtests) > 1 else None
        if len(each.by_horizon) > 1:
            note = f"MASE on the {run.split} rows. The baseline predicts {each.guess}."
            yield card(["Error by horizon", subject], note, *_horizon_chart(each))
        if len(each.by_series) > 1:
            yield card(["Error by series", subject], "The worst come first.", _series_table(each))


def _series_card(series: SeriesPlot, split: str) -> Element:
    steps, ahead = np.arange(len(series.history)), series.ahead
    y_axis = Axis.fit(np.concatenate([series.history, series.backtest, *ahead.values()]))
    plot = Plot(Axis(0, len(steps) - 1, [*series.ticks], labels=[*series.ticks.values()]), y_axis)
    marks = [plot.line(steps, series.history, f"{HISTORY}.thin")]
    marks.append(plot.line(steps, series.backtest, f"{BACKTEST}.thin"))
    keys = [(HISTORY, "history"), (BACKTEST, f"backtest on the {split} rows")]
    if "lower" in ahead:
        marks.append(plot.band(series.steps_ahead, ahead["lower"], ahead["upper"], FORECAST))
    if ahead:
        marks.append(plot.line(series.steps_ahead, ahead["prediction"], FORECAST))
        keys.append(
            (FORECAST, "forecast" + f", with its {BAND_LEVEL:.0%} band" * ("lower" in ahead))
        )
    title: Content = [label(series.target), [" of ", label(series.name)] if series.name else None]
    note = ""
    if x := series.scores:
        note = f"MASE {figure(x['mase'])}, against the baseline's {figure(x['baseline_mase'])}."
    return card(title, note, plot.render(marks, "", "History and forecasts by time"), legend(keys))


def _horizon_chart(scores: BacktestScores) -> list[Element]:
    pairs = sorted((int(x), y["mase"], y["baseline_mase"]) for x, y in scores.by_horizon.items())
    horizons, own, baseline = np.array(pairs).T
    plot = Plot(Axis.fit(horizons, is_integer=True), Axis.fit(np.concatenate([own, baseline, [0]])))
    marks = [plot.line(horizons, baseline, HISTORY), plot.line(horizons, own, FORECAST)]
    keys = legend([(FORECAST, "model"), (HISTORY, "baseline")])
    return [plot.render(marks, "horizon", "MASE by horizon"), keys]


def _series_table(scores: BacktestScores) -> Content:
    listed = [*scores.by_series.items()][:MAX_LISTED_SERIES]
    rows: list[list[Content]] = [[label(name), *score_cells(x)] for name, x in listed]
    body = table(["series", "MASE", "baseline", "sMAPE", "baseline"], rows, "listing")
    rest = len(scores.by_series) - len(rows)
    return [body, tag("small", f"`eval --json` has {rest:,} more.") if rest else None]
