"""Numbers that are forecast from their own past, in windows that are each scaled by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from netcli.data.backtest import Backtest
from netcli.data.clock import Clock
from netcli.data.dataset import Chunk, Split
from netcli.data.dates import with_source_formats
from netcli.data.fitting import Fitter
from netcli.data.forecast_fitting import fit_forecast
from netcli.data.forecast_origins import find_absent, find_origins, is_observed, require_known
from netcli.data.grid import Grid, clock_times, row_ticks
from netcli.data.kinds.independent import without_config_hints
from netcli.data.kinds.windows import Windows, window_fields, window_of
from netcli.data.preprocessor import Preprocessor, Window
from netcli.data.rows import Rows, about_file
from netcli.data.schema import Schema
from netcli.data.series import (
    carry_forward,
    missing_cells,
    series_codes,
    series_names,
    sort_series,
    with_gap_warnings,
)
from netcli.data.shift import shift_warnings
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.split_record import WHOLE, Parts
from netcli.data.summary import Line
from netcli.data.weights import row_weights
from netcli.encoders import ForecastTarget, NumberTarget, Target
from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.date_formats import DAY
from netcli.errors import Place, counted, input_error, listed
from netcli.readers.table import Allocate
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source


class Forecasts(Windows):
    """A sample is known by the first slot of its window, on a `Grid`."""

    def accepts(self, data: DataSpec) -> bool:
        return data.window is not None and not data.window.plain

    def suits(self, rows: Rows, schema: Schema) -> bool:
        """Every target must be a plain number, and an input that the config leaves as one."""
        inputs = {column.name: schema.columns.get(column.name) for column in rows.columns}
        return bool(schema.targets) and all(
            type(each) is NumberTarget
            and not each.notation
            and (own := inputs.get(each.name)) is not None
            and (own.is_inferred or own.spec.type is NumberEncoder)
            for each in schema.targets
        )

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return bool(preprocessor.window and preprocessor.window.clock)

    def prepare(self, rows: Rows, targets: Sequence[Target], trained: Preprocessor | None) -> Rows:
        """Each series runs from its first target to its last."""
        for target in targets:
            target.is_present(rows.targets[target.name], rows.file)
        rows = _in_time_order(rows, trained.window if trained else None)
        series, observed = series_codes(rows), np.flatnonzero(is_observed(rows, targets))
        rows = carry_forward(rows, series, but=[target.name for target in targets])
        after = observed.searchsorted(np.arange(len(rows)))
        before = observed.searchsorted(np.arange(len(rows)), "right") - 1
        owners = np.append(series[observed], -1)
        is_kept = (owners[after] == series) & (owners[before] == series)
        return rows if is_kept.all() else rows.take(np.flatnonzero(is_kept))

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        fitter, window, inputs, targets = fit_forecast(fitter)
        preprocessor, warnings = self.assemble(fitter, inputs, targets)
        return preprocessor.replace(window=window), warnings

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        grid = Grid.of(rows, window_of(preprocessor))
        inputs = window_fields(grid.encode(preprocessor, allocate), preprocessor, allocate)
        values = {}
        for target in preprocessor.targets:
            is_present = target.is_present(cells := rows.targets[target.name], rows.file)
            encoded = target.transform_filled(cells, is_present, rows.file)[:, 0]
            values[target.name] = grid.spread(np.where(is_present, encoded, np.nan), np.nan)
        if any(name != "train" and len(part) == len(rows) for name, part in parts.items()):
            _require_history(grid)
        backtest = Backtest(grid, inputs, values)
        splits = {name: backtest.split(part, name == "train") for name, part in parts.items()}
        for name in (name for name, split in splits.items() if not split):
            needed = counted(min(grid.window.horizons) + 1, "row")
            hint = "" if name == "train" else f", give it more rows, or do without: `{name}: 0`"
            raise input_error(
                f"the {name} split has no target to forecast: that takes {needed} of one series",
                Place(rows.file),
                help=f"shorten the horizon{hint}",
            )
        if "train" in parts:
            splits[WHOLE] = backtest.split(np.concatenate([*parts.values()]), is_learned=True)
        return splits, about_file(rows.file, _unscored_warnings(grid, splits, parts))

    def target_rows(self, split: Split, part: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        assert split.origins
        return np.asarray(split.origins.at(split.positions) + 1)

    def sample_weights(
        self, rows: Rows, training: np.ndarray, preprocessor: Preprocessor
    ) -> np.ndarray:
        """A window counts as much as the row of its last target, or the latest before that."""
        sources = Grid.of(rows, window := window_of(preprocessor)).sources[window.reach - 1 :]
        return np.asarray(row_weights(rows.keys["weight"], training)[sources])

    def summarise(self, rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
        lines, season = super().summarise(rows, preprocessor), window_of(preprocessor).season or 1
        yield next(lines)
        yield "season", f"{counted(season, 'row') if season > 1 else 'none'}; `season` changes that"
        yield from lines
        steps = np.diff(row_ticks(rows))[np.diff(series_codes(rows)) == 0]
        empty = sum(int(missing_cells(rows.column(x)).sum()) for x in preprocessor.histories)
        gaps = {"time": int((steps - 1).sum()), "target": empty}
        if found := [counted(count, f"missing {noun}") for noun, count in gaps.items() if count]:
            yield "gaps", f"{listed(found)}, not read as 0"

    def is_consistent(self, preprocessor: Preprocessor, data: DataSpec) -> bool:
        window, histories = window_of(preprocessor), preprocessor.histories
        targets = [x for x in preprocessor.targets if isinstance(x, ForecastTarget)]
        timings = {(x.horizons, x.season) for _, x in histories.values()}
        return (
            super().is_consistent(preprocessor, data)
            and [x.index for x in targets] == [*range(len(preprocessor.targets))]
            and {x.name for x in targets} == histories.keys()
            and (window.long_season or 0) <= window.length
            and timings == {(window.horizons, window.season)}
        )

    def chunks(self, source: Source, preprocessor: Preprocessor, history: bool) -> Iterator[Chunk]:
        """Yield the window that ends with each series' last target; with `history`, every one."""
        window = window_of(preprocessor)
        rows = SourceReader(source, StoredSelector(preprocessor, reads_targets=False)).read()
        preprocessor = with_source_formats(preprocessor, rows.columns)
        with without_config_hints():
            given = _in_time_order(rows, window)
            rows = carry_forward(given, series_codes(given), but=preprocessor.histories)
            grid = Grid.of(rows, window)
            inputs = window_fields(grid.encode(preprocessor, np.empty), preprocessor, np.empty)
        observed = np.flatnonzero(is_observed(rows, preprocessor.targets))
        origins, warnings = find_origins(grid, observed, history)
        absent, lacks = find_absent(grid, preprocessor.targets, origins)
        warnings += lacks
        require_known(grid, given, preprocessor, origins)
        ids = {"series": rows.keys["series"].take(origins).texts()} if "series" in rows.keys else {}
        times = grid.times(grid.slots[origins, None] + [0, *window.horizons])
        yield Chunk(
            Split(inputs, {}, grid.positions(origins)),
            ids | {"time": times[:, 0].tolist()},
            [*rows.warnings, *warnings, *shift_warnings(preprocessor, rows, {}, observed)],
            times[:, 1:].tolist(),
            rows.decisions,
            absent,
        )


def _in_time_order(rows: Rows, trained: Window | None) -> Rows:
    """Return the rows sorted, and with their clock."""
    rows = sort_series(rows, trained)
    series, clock = series_codes(rows), trained.clock if trained else Clock()
    if not trained and "time" in rows.keys:
        times = clock_times(rows, is_daily=(rows.step or 0) > DAY / 2)
        clock = Clock.of(times, np.diff(series) == 0, bool(rows.time_format))
    assert clock
    return replace(with_gap_warnings(rows) if clock.unit == "row" else rows, clock=clock)


def _require_history(grid: Grid) -> None:
    """A file is scored by itself, so one with only the latest rows would get a false score."""
    window, longest = grid.window, int(np.bincount(grid.series).max())
    if longest < (needed := window.length // 2 + min(window.horizons)):
        raise input_error(
            f"a score takes {needed:,} rows of a series, but the longest has {longest:,}",
            Place(grid.rows.file),
            help="put the earlier rows in this file too; those that the model has learned are "
            "scored apart",
        )


def _unscored_warnings(grid: Grid, splits: dict[str, Split], parts: Parts) -> Iterator[str]:
    if not (name := next((x for x in ("test", "validation") if x in parts), None)):
        return
    origins = splits[name].origins
    assert origins
    scored = grid.series[origins.at(splits[name].positions)]
    if len(others := np.setdiff1d(grid.series[parts[name]], scored)):
        names = series_names(grid.rows, grid.series.searchsorted(others))
        yield f"the {name} score leaves out {names}, with too few rows to forecast any"
