"""The worst series of a forecast: their history, their backtest and what comes next."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from netcli.backends import Arrays, Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data.grid import Grid
from netcli.data.overlap import LoadedSplit
from netcli.encoders import ForecastTarget
from netcli.encoders.numeric import read_numbers
from netcli.errors import InputError
from netcli.evaluation.backtest import BacktestScores
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.inference.options import PLAIN, PredictOptions
from netcli.inference.outputs import Columns, concatenate_chunks
from netcli.inference.predictor import Predictor
from netcli.report.data import BAND_LEVEL, SeriesPlot
from netcli.spec.sources import FileSource

MAX_SERIES = 12
MAX_BACKTEST_STEPS, MAX_BACKTEST_FORECASTS = 42, 3  # whichever is longer is shown
MIN_HISTORY = 24  # steps before the backtest
TICKS = 0.12, 0.5, 0.88


def forecast_ahead(trained: TrainedModel, split: str, backend: Backend) -> Columns:
    """Forecast past the end of the file that `split` is of, with intervals if there are any."""
    data = trained.checkpoint.config.spec.data
    source = given if isinstance(given := data.holdouts[split], FileSource) else data.train
    assert isinstance(source, FileSource)
    source = source.model_copy(update={"path": data.root / source.path})
    predictor = Predictor(trained, backend)
    with suppress(InputError):
        return concatenate_chunks(predictor.predict(source, PredictOptions(interval=BAND_LEVEL)))
    return concatenate_chunks(predictor.predict(source, PLAIN))


def series_plots(
    scorer: Scorer,
    weights: Arrays,
    loaded: LoadedSplit,
    backtests: Sequence[BacktestScores],
    ahead: Columns,
) -> Iterator[SeriesPlot]:
    split, rows, window = loaded.split, loaded.rows, scorer.model.preprocessor.window
    assert window and split.origins
    grid, origins = Grid.of(rows, window), split.origins.at(split.positions)
    names = np.array(
        column.take(origins).texts()
        if (column := rows.keys.get("series"))
        else [""] * len(origins),
        object,
    )
    horizons, shown = (
        np.array(window.horizons),
        max(MAX_BACKTEST_STEPS, MAX_BACKTEST_FORECASTS * window.lead),
    )
    for number, (target, scores) in enumerate(zip(scorer.targets, backtests, strict=True)):
        assert isinstance(target, ForecastTarget)
        values = grid.spread(read_numbers(rows.column(target.name)), np.nan)
        prefix = f"{target.name}_" * (len(backtests) > 1)
        for name in [*scores.by_series][: max(MAX_SERIES // len(backtests), 1)] or [""]:
            own = origins[names == name]
            first, last = grid.slots[grid.series == grid.series[own[0]]][[0, -1]]
            start = max(grid.slots[own[0]], min(grid.slots[own[-1]], last - shown))
            ends = np.arange(start, last - horizons[0] + 1, len(horizons))
            outputs = scorer.predictions(weights, split.only(ends - (window.length - 1)))[number][1]
            left = max(first, start - max(last - start, 2 * (window.season or 1), MIN_HISTORY))
            slots = np.arange(left, last + window.lead + 1)
            backtest = np.full(len(slots), np.nan)
            backtest[ends[:, None] + horizons - left] = target.inverse_transform(outputs)
            backtest[slots > last] = np.nan
            ticks = (np.array(TICKS) * (len(slots) - 1)).round().astype(int)
            yield SeriesPlot(
                target.name,
                name,
                scores.by_series.get(name, {}),
                values[slots],
                backtest,
                last - left + horizons,
                {
                    x: _of_series(ahead, prefix + x, name)
                    for x in ("prediction", "lower", "upper")
                    if prefix + x in ahead
                },
                dict(zip(ticks.tolist(), grid.times(slots[ticks]).tolist(), strict=True)),
            )


def _of_series(ahead: Columns, column: str, name: str) -> Array:
    return np.asarray(ahead[column][ahead["series"] == name] if name else ahead[column])
