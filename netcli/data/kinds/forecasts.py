"""Numbers that are forecast from their own past, in windows that are each scaled by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from netcli.data.backtest import Backtest
from netcli.data.clock import Clock
from netcli.data.dataset import Chunk, Split
from netcli.data.dates import with_source_formats
from netcli.data.fitting import Fitter
from netcli.data.grid import Grid, clock_times, row_ticks, row_times
from netcli.data.kinds.independent import without_config_hints
from netcli.data.kinds.windows import Windows, known_columns, window_fields
from netcli.data.preprocessor import Preprocessor, Window
from netcli.data.rows import Rows, about_file
from netcli.data.schema import Schema
from netcli.data.seasons import find_seasons, look_back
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
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.table import Allocate
from netcli.spec.columns import ColumnSpec
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source

# To learn a cycle of the calendar from. With fewer, it would only be memorised.
MIN_DAYS = {"year": 690, "month": 330, "week": 20}
MIN_STEADY_ROWS, MAX_STEADY_CHANGE = 300, 0.4  # the change is in standard deviations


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
        series, observed = series_codes(rows), np.flatnonzero(_is_observed(rows, targets))
        rows = carry_forward(rows, series, but=[target.name for target in targets])
        after = observed.searchsorted(np.arange(len(rows)))
        before = observed.searchsorted(np.arange(len(rows)), "right") - 1
        owners = np.append(series[observed], -1)
        is_kept = (owners[after] == series) & (owners[before] == series)
        return rows if is_kept.all() else rows.take(np.flatnonzero(is_kept))

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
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
                is_floored=bool(np.setdiff1d(series[own >= 0], series[own < 0]).size),
            )
            for index, (name, own) in enumerate(numbers.items())
        ]
        fitter = replace(
            fitter,
            schema=replace(schema, columns=schema.columns | columns, targets=targets),
            data=fitter.data.model_copy(
                update={"window": spec.model_copy(update={"length": length})}
            ),
        )
        targets = list(map(fitter.fit_target, targets))
        inputs = {
            k: _series_input(x, targets, window, fitter) for k, x in fitter.fit_inputs().items()
        }
        preprocessor, warnings = self.assemble(fitter, inputs, targets)
        return preprocessor.replace(window=window), warnings

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        grid = Grid.of(rows, _window(preprocessor))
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
        sources = Grid.of(rows, window := _window(preprocessor)).sources[window.reach - 1 :]
        return np.asarray(row_weights(rows.keys["weight"], training)[sources])

    def summarise(self, rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
        lines, season = super().summarise(rows, preprocessor), _window(preprocessor).season or 1
        yield next(lines)
        yield "season", f"{counted(season, 'row') if season > 1 else 'none'}; `season` changes that"
        yield from lines
        steps = np.diff(row_ticks(rows))[np.diff(series_codes(rows)) == 0]
        empty = sum(int(missing_cells(rows.column(x)).sum()) for x in preprocessor.histories)
        gaps = {"time": int((steps - 1).sum()), "target": empty}
        if found := [counted(count, f"missing {noun}") for noun, count in gaps.items() if count]:
            yield "gaps", f"{listed(found)}, which are not read as 0"

    def is_consistent(self, preprocessor: Preprocessor, data: DataSpec) -> bool:
        window, histories = _window(preprocessor), preprocessor.histories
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
        window = _window(preprocessor)
        rows = SourceReader(source, StoredSelector(preprocessor, reads_targets=False)).read()
        preprocessor = with_source_formats(preprocessor, rows.columns)
        with without_config_hints():
            given = _in_time_order(rows, window)
            rows = carry_forward(given, series_codes(given), but=preprocessor.histories)
            grid = Grid.of(rows, window)
            inputs = window_fields(grid.encode(preprocessor, np.empty), preprocessor, np.empty)
        observed = np.flatnonzero(_is_observed(rows, preprocessor.targets))
        origins, warnings = _origins(grid, observed, history)
        warnings += _absent_warnings(grid, preprocessor.targets, origins)
        _require_known(grid, given, preprocessor, origins)
        ids = {"series": rows.keys["series"].take(origins).texts()} if "series" in rows.keys else {}
        times = grid.times(grid.slots[origins, None] + [0, *window.horizons])
        yield Chunk(
            Split(inputs, {}, grid.positions(origins)),
            ids | {"time": times[:, 0].tolist()},
            [*rows.warnings, *warnings, *shift_warnings(preprocessor, rows, {}, observed)],
            times[:, 1:].tolist(),
            rows.decisions,
        )


def _window(preprocessor: Preprocessor) -> Window:
    assert preprocessor.window
    return preprocessor.window


def _in_time_order(rows: Rows, trained: Window | None) -> Rows:
    """Return the rows sorted, and with their clock."""
    rows = sort_series(rows, trained)
    series, clock = series_codes(rows), trained.clock if trained else Clock()
    if not trained and "time" in rows.keys:
        times = clock_times(rows, is_daily=(rows.step or 0) > DAY / 2)
        clock = Clock.of(times, np.diff(series) == 0, bool(rows.time_format))
    assert clock
    return replace(with_gap_warnings(rows) if clock.unit == "row" else rows, clock=clock)


def _is_observed(rows: Rows, targets: Sequence[Target]) -> np.ndarray:
    return np.asarray(~np.all([missing_cells(rows.column(x.name)) for x in targets], axis=0))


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


def _require_history(grid: Grid) -> None:
    """A file is scored by itself, so one with only the latest rows would get a false score."""
    window, longest = grid.window, int(np.bincount(grid.series).max())
    if longest < (needed := window.length // 2 + min(window.horizons)):
        raise input_error(
            f"scoring a forecast takes {needed:,} rows of a series, but the longest has {longest:,}",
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


def _origins(grid: Grid, observed: np.ndarray, history: bool) -> tuple[np.ndarray, list[str]]:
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
    order = np.argsort(np.minimum.reduceat(rows.lines, starts)[owners[is_kept]], kind="stable")
    empty = starts[np.setdiff1d(series[starts], owners)]
    warnings = (
        [f"no forecast for {series_names(rows, empty)}, with no target"] if len(empty) else []
    )
    return observed[is_kept][order], warnings


def _absent_warnings(grid: Grid, targets: Sequence[Target], origins: np.ndarray) -> Iterator[str]:
    for target in targets:
        owners = grid.series[_is_observed(grid.rows, [target])]
        if len(lacking := np.setdiff1d(grid.series[origins], owners)):
            names = series_names(grid.rows, grid.series.searchsorted(lacking))
            yield f"{quoted(target.name)} has no past in {names}, so disregard its forecast there"


def _require_known(
    grid: Grid, given: Rows, preprocessor: Preprocessor, origins: np.ndarray
) -> None:
    """Raise unless each series has its known columns at every horizon. The calendar needs none."""
    encoders = (x for fitted in preprocessor.inputs.values() for x in fitted.encoders)
    dated = {x.name for x in encoders if isinstance(x, DateEncoder) and not x.has_trend}
    lasts = origins[np.diff(grid.series[origins], append=-1) != 0]
    ahead = grid.slots[lasts, None] + grid.window.horizons
    lacking = {
        name: grid.spread(missing_cells(given.column(name)), True)[ahead].any(axis=1)
        for name in sorted(known_columns(preprocessor) - dated)
    }
    for at in np.flatnonzero(np.any([np.zeros(len(lasts), bool), *lacking.values()], axis=0))[:1]:
        absent = [quoted(name) for name, flags in lacking.items() if flags[at]]
        raise input_error(
            f"a forecast needs {listed(absent)} for the {counted(grid.window.lead, 'row')} after "
            f"this one, where {series_names(given, lasts[at : at + 1])} has its last target",
            Place(given.file, int(given.lines[lasts[at]])),
            help="add those rows, with the `known` columns filled and the target empty",
        )
