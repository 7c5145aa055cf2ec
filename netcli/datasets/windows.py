"""Series cut into windows, each known by the position of its first row."""

from pathlib import Path

import numpy as np

from netcli.datasets.blocks import encode_in_blocks
from netcli.datasets.column import quoted
from netcli.datasets.dataset import Field, Split
from netcli.datasets.encoding import ColumnsInput, Encoding, Window
from netcli.datasets.features import encode_features
from netcli.datasets.reading.rows import Rows
from netcli.datasets.series import last_present, series_numbers
from netcli.datasets.shelf import Shelf
from netcli.datasets.targets import encode_with_gaps, has_target
from netcli.errors import Place, counted, input_error, listed


def cut_windows(
    rows: Rows, encoding: Encoding, window: Window, parts: dict[str, np.ndarray], shelf: Shelf
) -> tuple[dict[str, Split], list[str]]:
    """The windows that lie wholly within each of `parts` and one series, and any warnings."""
    series = series_numbers(rows)
    last = ahead(len(rows), window.length - 1)
    aims = np.array([ahead(len(rows), window.length - 1 + h) for h in window.horizons]).T
    is_complete = np.ones(len(rows), dtype=bool)
    targets, latest = {}, {}
    for target in encoding.targets:
        cells = rows.targets[target.name]
        is_present = has_target(cells, target, rows.file)
        values = encode_with_gaps(cells, is_present, target, rows.file)
        known = np.broadcast_to(last_present(is_present, series)[last, np.newaxis], aims.shape)
        targets[target.name] = Field(values[aims].reshape(len(rows), *target.shape))
        latest[target.name] = Field(values[known].reshape(len(rows), *target.shape))
        is_complete &= is_present[aims].all(axis=1)
    whole = Split(window_inputs(rows, encoding, window, shelf), targets, last, latest)

    splits, skipped = {}, 0
    is_too_short = np.bincount(series[np.concatenate([*parts.values()])]) > 0
    for name, part in parts.items():
        starts = _starts(part, series[part], window, name, rows.file)
        is_too_short[series[part[starts]]] = False
        usable = starts[is_complete[part[starts]]]
        if not len(usable):
            raise input_error(f"every {name} window aims at a missing target", Place(rows.file))
        splits[name] = whole.only(part[usable])
        skipped += len(starts) - len(usable)
    warning = f"{Path(rows.file).name}: skipped {counted(skipped, 'window')} with no target"
    warnings = [warning] if skipped else []
    if is_too_short.any():
        firsts = np.searchsorted(series, np.flatnonzero(is_too_short))
        names = listed(map(quoted, rows.keys["series"].spell(firsts)), most=5)
        warnings.append(
            f"{Path(rows.file).name}: left out {len(firsts):,} series ({names}) with fewer than "
            f"a window's {window.reach:,} rows in every split"
        )
    return splits, warnings


def ahead(count: int, distance: int) -> np.ndarray:
    """The row `distance` after each. No window reads those that would pass the end."""
    return np.minimum(np.arange(count) + min(distance, count), count - 1)


def window_inputs(rows: Rows, encoding: Encoding, window: Window, shelf: Shelf) -> dict[str, Field]:
    fields = {}
    for name, fitted in encoding.inputs.items():
        cells = rows.inputs[name]
        values = encode_in_blocks(cells, fitted, rows.file, shelf)
        if isinstance(fitted, ColumnsInput) and fitted.known:
            encodings = [fitted.columns[index] for index in fitted.known]
            known = encode_features([cells[index] for index in fitted.known], encodings)
            values = np.hstack([values, known[ahead(len(rows), window.lead)]])
        fields[name] = Field(values, range(window.length))
    return fields


def _starts(
    part: np.ndarray, series: np.ndarray, window: Window, name: str, file: str
) -> np.ndarray:
    """The places in `part` from which a window has unbroken rows to its last target."""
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
