"""Series cut into windows. A sample is known by the position of its first row."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from netcli.data.backtest import LAST_VALUE
from netcli.data.dataset import Chunk, Field, Split, position_dtype
from netcli.data.dates import with_source_formats
from netcli.data.fitting import Fitter
from netcli.data.grid import fill_histories
from netcli.data.kinds.independent import IndependentRows, without_config_hints
from netcli.data.preprocessor import Preprocessor, Window
from netcli.data.rows import Rows, about_file
from netcli.data.seasons import best_season, seasonal_lag
from netcli.data.series import (
    carry_forward,
    last_present,
    series_codes,
    sort_series,
    with_gap_warnings,
)
from netcli.data.shift import shift_warnings
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.split_record import Parts
from netcli.data.summary import Line
from netcli.data.window_origins import find_origins
from netcli.encoders import ColumnsInput, Target
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.table import Allocate
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source

MAX_STEPS = 2**24  # in a window or a context: far more than any run could train on


class Windows(IndependentRows):
    is_ordered = True
    samples_are_rows = False
    run = 32

    def accepts(self, data: DataSpec) -> bool:
        return data.window is not None

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return preprocessor.window is not None

    def prepare(self, rows: Rows, targets: Sequence[Target], trained: Preprocessor | None) -> Rows:
        """A series keeps the rows that have no target, for their other values."""
        rows = with_gap_warnings(sort_series(rows, trained.window if trained else None))
        return carry_forward(rows, series_codes(rows))

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        if not (spec := fitter.data.window) or not spec.length:
            message = "`window` needs a `length`, unless it forecasts a number from its own past"
            raise input_error(message, fitter.locate("window"), help="add `length: 24`, say")
        preprocessor, warnings = super().fit(fitter)
        horizons, step = spec.horizon if preprocessor.targets else (), fitter.rows.step
        window = Window(length=spec.length, horizons=horizons, stride=spec.stride, step=step)
        rows, series = fitter.rows, series_codes(fitter.rows)
        for target in [x for x in preprocessor.targets if not x.class_names][:1]:
            is_present = target.is_present(cells := rows.targets[target.name], rows.file)
            values = target.transform_filled(cells, is_present, rows.file)[:, 0]
            filled = values[last_present(is_present, series)][fitter.training]
            season = spec.season or best_season(filled, series[fitter.training], horizons)
            window = window.replace(season=season)
        return preprocessor.replace(window=window), warnings

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        """Take the windows that lie wholly within one of `parts` and one series."""
        window, series = window_of(preprocessor), series_codes(rows)
        last = _ahead(len(rows), window.length - 1)[:, np.newaxis]
        target_rows = np.array(
            [_ahead(len(rows), window.length - 1 + h) for h in window.horizons]
        ).T.reshape(len(rows), len(window.horizons))
        is_complete = np.ones(len(rows), bool)
        sources = {LAST_VALUE: np.broadcast_to(last, target_rows.shape)}
        if window.season:
            back = target_rows - [seasonal_lag(window.season, h) for h in window.horizons]
            is_known = (back >= 0) & (series[back.clip(min=0)] == series[target_rows])
            sources[f"a repeat of the last {window.season:,} rows"] = np.where(is_known, back, last)
        targets, earlier = {}, dict[tuple[str, str], Field]()
        for target in preprocessor.targets:
            is_present = target.is_present(rows.targets[target.name], rows.file)
            values = target.transform_filled(rows.targets[target.name], is_present, rows.file)
            filled, shape = values[last_present(is_present, series)], (len(rows), *target.row_shape)
            targets[target.name] = Field(values[target_rows].reshape(shape))
            earlier |= {(target.name, x): Field(filled[sources[x]].reshape(shape)) for x in sources}
            is_complete &= is_present[target_rows].all(axis=1)
        inputs = window_fields(
            preprocessor.transform_inputs(rows, allocate), preprocessor, allocate
        )
        whole = Split(inputs, targets, np.zeros(0, position_dtype(len(rows))), earlier)

        splits, skipped = {}, 0
        is_too_short = np.bincount(series[np.concatenate([*parts.values()])]) > 0
        for name, part in parts.items():
            starts = _starts(part, series[part], window, name, rows.file)
            is_too_short[series[part[starts]]] = False
            if not len(usable := starts[is_complete[part[starts]]]):
                raise input_error(f"every {name} window aims at a missing target", Place(rows.file))
            splits[name] = whole.only(part[usable])
            skipped += len(starts) - len(usable)
        warnings = [f"skipped {counted(skipped, 'window')} with no target"] if skipped else []
        if is_too_short.any():
            firsts = np.searchsorted(series, np.flatnonzero(is_too_short))
            names = listed(map(quoted, rows.keys["series"].take(firsts).texts()), most=5)
            warnings.append(
                f"left out {len(firsts):,} series ({names}) with fewer than a window's "
                f"{window.reach:,} rows in every split"
            )
        return splits, about_file(rows.file, warnings)

    def target_rows(self, split: Split, part: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        return np.asarray(split.positions + (window_of(preprocessor).reach - 1))

    def sample_weights(
        self, rows: Rows, training: np.ndarray, preprocessor: Preprocessor
    ) -> np.ndarray:
        """A window counts as much as the row of its last target."""
        weights = super().sample_weights(rows, training, preprocessor)
        return np.asarray(weights[_ahead(len(rows), window_of(preprocessor).reach - 1)])

    def describe_size(self, rows: Rows, preprocessor: Preprocessor) -> str:
        return f"{counted(len(rows), 'row')} cut into windows"

    def summarise(self, rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
        parts = [counted((window := window_of(preprocessor)).length, "row")]
        if horizons := window.horizons:
            unit = "row" if horizons == (1,) else "rows"
            is_range = len(horizons) > 2 and horizons == tuple(range(horizons[0], horizons[-1] + 1))
            which = (
                f"{horizons[0]} to {horizons[-1]}"
                if is_range
                else listed(map(str, horizons), most=6)
            )
            parts.append(f"to predict {which} {unit} ahead")
        if window.stride > 1:
            parts.append(f"starting every {window.stride:,} rows")
        if series := rows.keys.get("series"):
            parts.append(f"in {len(series.factorize()[0]):,} series by {series.name}")
        yield "window", ", ".join(parts)
        yield from super().summarise(rows, preprocessor)

    def is_consistent(self, preprocessor: Preprocessor, data: DataSpec) -> bool:
        window, targets, layout = window_of(preprocessor), preprocessor.targets, preprocessor.layout
        if not data.window or not layout or window.reach > MAX_STEPS:
            return False
        horizons = data.window.horizon if targets else ()
        counts = (1 if x.class_names else math.prod(x.row_shape) for x in targets)
        return (
            (window.length, window.horizons) == (data.window.length or window.length, horizons)
            and all(count == len(horizons) for count in counts)
            and all(x.row_shape == () for x in targets if x.kind == "classes")
            and list(layout.targets) == [target.name for target in targets]
        )

    def encode_windows(self, rows: Rows, preprocessor: Preprocessor) -> dict[str, np.ndarray]:
        """Encode rows that are one window after another, each with the rows to its last horizon."""
        starts = np.arange(0, len(rows), reach := window_of(preprocessor).reach)
        rows = carry_forward(rows, series := starts.repeat(reach), but=preprocessor.histories)
        encoded = preprocessor.transform_inputs(rows)
        fill_histories(preprocessor, encoded, series)
        fields = window_fields(encoded, preprocessor, np.empty)
        return {name: field.at(starts) for name, field in fields.items()}

    def chunks(self, source: Source, preprocessor: Preprocessor, history: bool) -> Iterator[Chunk]:
        """Yield each series' last window; with `history`, after its earlier ones."""
        window = window_of(preprocessor)
        rows = SourceReader(source, StoredSelector(preprocessor, reads_targets=False)).read()
        preprocessor = with_source_formats(preprocessor, rows.columns)
        with without_config_hints():
            rows = with_gap_warnings(sort_series(rows, window))
            origins = find_origins(rows, window, preprocessor.known_columns, history)
            rows = carry_forward(rows, series_codes(rows))
            inputs = window_fields(preprocessor.transform_inputs(rows), preprocessor, np.empty)
        starts = origins.rows.astype(position_dtype(len(rows))) - (window.length - 1)
        ids = {"series": rows.keys["series"].take(starts).texts()} if "series" in rows.keys else {}
        checks = shift_warnings(preprocessor, rows, {}, origins.past)
        warnings = [*rows.warnings, *origins.warnings, *checks]
        yield Chunk(
            Split(inputs, {}, starts),
            ids | {"time": origins.times},
            warnings,
            origins.horizon_times,
            rows.decisions,
        )


def window_fields(
    encoded: Mapping[str, np.ndarray], preprocessor: Preprocessor, allocate: Allocate
) -> dict[str, Field]:
    """Return encoded rows as windows, in which the known columns come again from further on."""
    window, fields = window_of(preprocessor), {}
    for name, values in encoded.items():
        if isinstance(fitted := preprocessor.inputs[name], ColumnsInput) and fitted.known:
            known = values[:, fitted.known_positions][_ahead(len(values), window.lead)]
            joined = allocate((len(values), fitted.row_shape[-1]), np.float32)
            values = np.concatenate([values, known], axis=1, out=joined)
        fields[name] = Field(values, range(window.length))
    return fields


def window_of(preprocessor: Preprocessor) -> Window:
    assert preprocessor.window
    return preprocessor.window


def _ahead(count: int, distance: int) -> np.ndarray:
    """Return the row `distance` after each. No window reads those that would pass the end."""
    return np.minimum(np.arange(count) + min(distance, count), count - 1)


def _starts(
    part: np.ndarray, series: np.ndarray, window: Window, name: str, file: str
) -> np.ndarray:
    """Return the indices in `part` from which a window has unbroken rows to its last target."""
    breaks = np.flatnonzero((np.diff(part) != 1) | (np.diff(series) != 0)) + 1
    bounds = np.array([0, *breaks, len(part)])
    if (longest := int(np.diff(bounds).max())) < window.reach:
        hint = "" if name == "train" else f", give it more rows, or do without: `{name}: 0`"
        raise input_error(
            f"a window needs {window.reach:,} rows ({window.length:,} of input, and "
            f"{window.lead:,} to its target), but the {name} split has {longest:,}"
            + (" in its longest series" if len(breaks) else ""),
            Place(file),
            help=f"shorten the window{hint}",
        )
    runs = zip(bounds, bounds[1:] - window.reach + 1, strict=False)
    return np.concatenate([np.arange(*run, min(window.stride, len(part))) for run in runs])
