"""The rows from which each series is forecast, and what those forecasts need."""

from collections.abc import Sequence

import numpy as np

from netcli.data.grid import Grid
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.series import missing_cells, series_names
from netcli.encoders import Target
from netcli.encoders.columns.date import DateEncoder
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.places import place_of


def is_observed(rows: Rows, targets: Sequence[Target]) -> np.ndarray:
    return np.asarray(~np.all([missing_cells(rows.column(x.name)) for x in targets], axis=0))


def find_origins(grid: Grid, observed: np.ndarray, history: bool) -> tuple[np.ndarray, list[str]]:
    """Return the rows to forecast from, by series in the file's order, and any warning."""
    rows, series, window = grid.rows, grid.series, grid.window
    if not len(observed):
        hint = "give each series' past, up to the row to forecast from"
        raise input_error("no row has a value for the target", Place(rows.file), help=hint)
    owners = series[observed]
    firsts, lasts = (
        observed[owners.searchsorted(owners, x) - (x == "right")] for x in ("left", "right")
    )
    is_kept = observed == lasts
    if history:
        read, spans = (grid.slots[x] - grid.slots[firsts] + 1 for x in (observed, lasts))
        is_full = read >= np.where(spans > window.length, window.length, spans // 2)
        is_kept |= is_full & ((grid.slots[lasts] - grid.slots[observed]) % window.stride == 0)
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    order = np.argsort(
        np.minimum.reduceat(rows.source_indices, starts)[owners[is_kept]], kind="stable"
    )
    empty = starts[np.setdiff1d(series[starts], owners)]
    warnings = (
        [f"no forecast for {series_names(rows, empty)}, with no target"] if len(empty) else []
    )
    return observed[is_kept][order], warnings


def find_absent(
    grid: Grid, targets: Sequence[Target], origins: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Flag the origins whose series has other targets but not this one, with a warning for each."""
    absent, warnings, series = {}, [], grid.series[origins]
    for target in targets:
        if (flags := ~np.isin(series, grid.series[is_observed(grid.rows, [target])])).any():
            names = series_names(grid.rows, grid.series.searchsorted(np.unique(series[flags])))
            absent[target.name] = flags
            warnings.append(f"no forecast of {quoted(target.name)} for {names}, with no past of it")
    return absent, warnings


def require_known(grid: Grid, given: Rows, preprocessor: Preprocessor, origins: np.ndarray) -> None:
    """Raise unless each series has its known columns at every horizon. The calendar needs none."""
    encoders = (x for fitted in preprocessor.inputs.values() for x in fitted.encoders)
    dated = {x.name for x in encoders if isinstance(x, DateEncoder) and not x.has_trend}
    lasts = origins[np.diff(grid.series[origins], append=-1) != 0]
    ahead = grid.slots[lasts, None] + grid.window.horizons
    lacking = {
        name: grid.spread(missing_cells(given.column(name)), True)[ahead].any(axis=1)
        for name in sorted(preprocessor.known_columns - dated)
    }
    for at in np.flatnonzero(np.any([np.zeros(len(lasts), bool), *lacking.values()], axis=0))[:1]:
        absent = [quoted(name) for name, flags in lacking.items() if flags[at]]
        raise input_error(
            f"a forecast needs {listed(absent)} for the {counted(grid.window.lead, 'row')} after "
            f"this one, where {series_names(given, lasts[at : at + 1])} has its last target",
            place_of(given.file, given.lines[lasts[at]]),
            help="add those rows, with the `known` columns filled and the target empty",
        )
