"""The ensemble for a forecast, as tuned on the series that docs/accuracy.md names."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from netcli.autoconfig.draft import by_size, flow, model_section
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.timeline import Timeline
from netcli.data.seasons import usual_size
from netcli.errors import InputError, Place, counted, input_error

HELD_OUT_FRACTION, MAX_HELD_OUT_FRACTION = 1 / 8, 1 / 4  # of a usual series, for each split
MIN_ZEROS = 0.4  # of the values; from here on, a median forecast would mostly be 0
MIN_NETWORK_ROWS = 1000  # fewer can neither train a network nor show that it is better
BATCH_SIZES = {0: 64, 5000: 128, 30_000: 256}  # by the fewest rows
UNITS = {0: 128, 10_000: 256}
ROWS_SEEN = 2000  # by a network, times the square root of the rows
MAX_STEPS = 4000


def is_past(table: TableProfile, timeline: Timeline) -> np.ndarray:
    """Whether each row is no later than its series' last target."""
    has_target = np.any([~np.isnan(table.columns[x].numbers) for x in table.targets], axis=0)
    moments = timeline.moments if timeline.time else np.arange(table.row_count)
    ends = np.full(timeline.groups.max() + 1, -np.inf)
    np.maximum.at(ends, timeline.groups[has_target], moments[has_target])
    return np.asarray(moments <= ends[timeline.groups])


def held_out_fractions(
    table: TableProfile, timeline: Timeline, horizons: list[int]
) -> tuple[float, float]:
    """Return the fractions for test and validation. Each holds a whole forecast if it can."""
    sizes = np.bincount(timeline.groups[is_past(table, timeline)], minlength=1)
    usual = usual_size(sizes)
    most = int(MAX_HELD_OUT_FRACTION * usual)
    if most < horizons[0] or usual <= horizons[-1]:
        raise too_short_error(table, usual, horizons[-1])
    steps = min(max(horizons[-1], int(HELD_OUT_FRACTION * usual)), most)
    test, validation = ((sizes - x).clip(0, steps).sum() / sizes.sum() for x in (0, steps))
    return math.floor(test * 1000) / 1000, math.floor(validation * 1000) / 1000


def too_short_error(table: TableProfile, rows: int, lead: int) -> InputError:
    return input_error(
        f"a series of {counted(rows, 'row')} is too short to forecast "
        f"{counted(lead, 'row')} ahead, and to check that on held-out rows",
        Place(table.file),
        help="give more rows or a shorter --horizon, or read it with --kind table",
    )


def recipe(table: TableProfile, long_season: int | None) -> str:
    """Return the config's sections after `data`."""
    values = np.concatenate([table.columns[name].numbers for name in table.targets])
    rows = int(np.isfinite(values).sum())
    is_intermittent = (values == 0).sum() >= MIN_ZEROS * rows
    batch_size = by_size(BATCH_SIZES, rows)
    steps = min(int(round(ROWS_SEEN * math.sqrt(rows) / batch_size, -2)), MAX_STEPS)
    (name, model, train), *others = _members(
        rows, max(steps // len(table.targets), 500), long_season
    )
    loss = "mse  # the mean, since most values are 0" if is_intermittent else "mae  # the median"
    refit = 4 if rows >= MIN_NETWORK_ROWS else 1
    lines = [
        f"loss: {loss}",
        "train:",
        f"  steps: {train['steps']}  # at most; each member stops where it does best",
        f"  batch_size: {batch_size}",
        f"  optimizer: {flow(train['optimizer'])}",
        "  schedule: cosine",
        "  warmup: 20",
        "  ema: 0.99",
        "  clip_norm: 1",
        "ensemble:  # the members are weighted by their backtest on the validation rows",
        "  folds: 1",
        f"  refit: {refit}  # networks that learn the latest rows too, once the test is scored",
        "  members:  # each with its changes to the config above",
        f"    {name}: {{}}",
        *(f"    {x}: {{model: [{layer}], train: {flow(own)}}}" for x, layer, own in others),
    ]
    return model_section([model]) + "\n".join([*lines, ""])


def _members(
    rows: int, steps: int, long_season: int | None
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    def train(steps: int, rate: float, weight_decay: float = 0) -> dict[str, Any]:
        return {"steps": steps, "optimizer": {"adamw": {"lr": rate, "weight_decay": weight_decay}}}

    if rows >= MIN_NETWORK_ROWS:
        yield "nbeats", f"nbeats: {by_size(UNITS, rows)}", train(steps, 0.002, 0.1)
        yield "dlinear", "dlinear", train(min(steps, 2000), 0.003, 0.1)
    for name in ("theta", "seasonal_naive"):
        yield name, name, train(400, 0.02)
        if long_season:
            yield f"weekly_{name}", f"{name}: {long_season}", train(400, 0.02)
