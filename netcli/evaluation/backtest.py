"""A forecast's scores by horizon and by series, beside those of the better naive forecast."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netcli.backends import Arrays
from netcli.data import Split
from netcli.data.rows import Rows
from netcli.data.series import series_codes
from netcli.encoders import ForecastTarget
from netcli.errors import figure
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.metrics.forecasting import scaled_errors

COLUMNS = "mase", "smape", "baseline_mase", "baseline_smape"

Scores = dict[str, dict[str, float]]  # by horizon or series, each of `COLUMNS`


@dataclass(frozen=True)
class BacktestScores:
    target: str
    guess: str  # the naive forecast with the lower MASE over all the series
    by_horizon: Scores
    by_series: Scores  # worst first; empty if no column tells series apart


def score_cells(scores: Mapping[str, float]) -> list[str]:
    """Format one horizon's or series' MASE and sMAPE, each followed by the baseline's."""
    return [figure(scores[prefix + name]) for name in COLUMNS[:2] for prefix in ("", "baseline_")]


@np.errstate(all="ignore")
def score_backtest(
    scorer: Scorer, weights: Arrays, split: Split, rows: Rows
) -> list[BacktestScores]:
    """Return each target's scores, or none unless the split is of forecasts."""
    if not (split.origins and (window := scorer.model.preprocessor.window)):
        return []
    origins, found = split.origins.at(split.positions), []
    _, firsts, series = np.unique(
        series_codes(rows)[origins], return_index=True, return_inverse=True
    )
    column = rows.keys.get("series")
    names = column.take(origins[firsts]).texts() if column else []
    for target, outputs, expected in scorer.predictions(weights, split):
        assert isinstance(target, ForecastTarget)
        naive = {
            guess: scaled_errors(target, target.naive_forecasts(x.at(split.positions)), expected)
            for (name, guess), x in split.earlier.items()
            if name == target.name
        }
        guess = min(naive, key=lambda each: _means(naive[each].sum(axis=1))[0])
        terms = np.concatenate([scaled_errors(target, outputs, expected)[:2], naive[guess]])
        sums = np.zeros((len(terms), len(firsts), terms.shape[2]))
        np.add.at(sums.swapaxes(0, 1), series, terms.swapaxes(0, 1))
        by_series = _named(names, _means(sums))
        worst_first = sorted(by_series.items(), key=lambda pair: -pair[1]["mase"])
        by_horizon = _named(window.horizons, _means(sums.sum(axis=1)[..., None]))
        found.append(BacktestScores(target.name, guess, by_horizon, dict(worst_first)))
    return found


def _means(sums: Array) -> Array:
    """Average over the horizons, on the last axis. The last of the first axis is the counts."""
    return np.asarray((sums[:-1] / sums[-1].clip(1)).sum(axis=-1) / (sums[-1] > 0).sum(axis=-1))


def _named(names: Any, means: Array) -> Scores:
    pairs = zip(names, means.T.tolist(), strict=False)
    return {
        str(x): dict(zip(COLUMNS, own, strict=True)) for x, own in pairs if not np.isnan(own[-1])
    }
