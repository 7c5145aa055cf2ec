"""Fitting a forecast's window, targets and inputs to the training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netcli.data.fitting import Fitter
from netcli.data.grid import row_ticks, row_times
from netcli.data.preprocessor import Window
from netcli.data.seasons import find_seasons, look_back
from netcli.data.series import series_codes
from netcli.encoders import (
    ColumnsInput,
    Encoder,
    ForecastTarget,
    Input,
    NumberTarget,
    SeriesInput,
    Target,
)
from netcli.encoders.columns.date import DateEncoder
from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.date_formats import DAY
from netcli.encoders.numeric import read_numbers
from netcli.spec.columns import ColumnSpec

# To learn a cycle of the calendar from. With fewer, it would only be memorised.
MIN_DAYS = {"year": 690, "month": 330, "week": 20}
MIN_STEADY_ROWS, MAX_STEADY_CHANGE = 300, 0.4  # the change is in standard deviations


def fit_forecast(fitter: Fitter) -> tuple[Fitter, Window, dict[str, Input], list[Target]]:
    """Also return the fitter, with the look-back and the targets' types that this has settled."""
    rows, schema, spec = fitter.rows, fitter.schema, fitter.data.window
    assert spec and rows.clock
    series, training = series_codes(rows)[fitter.training], fitter.training
    numbers = {x.name: read_numbers(rows.column(x.name))[training] for x in schema.targets}
    seasons = find_seasons(rows.clock, [*numbers.values()], series, row_ticks(rows)[training])
    season = spec.season or seasons[0]
    length = spec.length or look_back(
        (season, *seasons[1:]), max(spec.horizon), np.bincount(series_codes(rows))
    )
    window = Window(
        length=length,
        horizons=spec.horizon,
        stride=spec.stride,
        step=rows.step,
        season=season,
        long_season=next((x for x in seasons if season < x <= length), None),
        clock=rows.clock,
    )
    number = ColumnSpec.of(NumberEncoder)
    columns = {name: replace(schema.columns[name], spec=number) for name in numbers}
    targets: list[Target] = [
        ForecastTarget(
            name=name,
            mean=0,
            std=1,
            shape=(len(spec.horizon),),
            index=index,
            horizons=spec.horizon,
            is_lone=not series_codes(rows).any(),
            is_floored=bool(np.setdiff1d(series[own >= 0], series[own < 0]).size),
        )
        for index, (name, own) in enumerate(numbers.items())
    ]
    fitter = replace(
        fitter,
        schema=replace(schema, columns=schema.columns | columns, targets=targets),
        data=fitter.data.model_copy(update={"window": spec.model_copy(update={"length": length})}),
    )
    targets = list(map(fitter.fit_target, targets))
    inputs = {k: _series_input(x, targets, window, fitter) for k, x in fitter.fit_inputs().items()}
    return fitter, window, inputs, targets


def _series_input(
    fitted: Input, targets: Sequence[Target], window: Window, fitter: Fitter
) -> Input:
    """Store the targets' past as the targets are, and the times as their place in the calendar."""
    if not isinstance(fitted, ColumnsInput):
        return fitted
    by_name = {each.name: each for each in targets if isinstance(each, NumberTarget)}
    rows, training = fitter.rows, fitter.training
    is_regular = bool(window.clock and window.clock.seconds)

    def encoder(own: Encoder) -> Encoder:
        if target := by_name.get(own.name):
            stored = NumberEncoder(name=own.name, mean=target.mean, std=target.std, flagged=True)
            return stored.replace(missing_share=own.missing_share)
        is_time = is_regular and own.name == rows.keys["time"].name
        if is_time and isinstance(own, DateEncoder):
            days = np.ptp(row_times(rows)[training]) / DAY
            cycles = tuple(x for x in own.cycles if days >= MIN_DAYS.get(x, 0))
            return own.replace(has_trend=False, cycles=cycles)
        return own

    fitted = fitted.replace(columns=tuple(map(encoder, fitted.columns)))
    if not (histories := tuple(at for at, x in enumerate(fitted.columns) if x.name in by_name)):
        return fitted
    steady = {}
    for target in by_name.values() if not series_codes(rows).any() else ():
        values = (read_numbers(rows.column(target.name))[training] - target.mean) / target.std
        if _is_steady(values := values[~np.isnan(values)]):
            steady[target.name] = float(values.mean()), float(values.std())
    return SeriesInput(
        **dict(iter(fitted)),
        histories=histories,
        horizons=window.horizons,
        season=window.season or 1,
        steady=steady,
    )


def _is_steady(values: np.ndarray) -> bool:
    """Whether a series keeps its level and its spread, from one third to the next."""
    if len(values) < MIN_STEADY_ROWS:
        return False
    means, stds = np.array([(x.mean(), x.std()) for x in np.array_split(values, 3)]).T
    return bool(max(np.ptp(means), np.ptp(stds)) < MAX_STEADY_CHANGE * values.std())
