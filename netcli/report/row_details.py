"""Describe one row by its ids, raw values and image. `at` is an array of that row's position."""

import numpy as np

from netcli.data import Preprocessor, Split
from netcli.data.rows import Rows
from netcli.encoders import ImageInput, Input
from netcli.encoders.inputs.image import CHANNELS
from netcli.graph import Array
from netcli.readers.places import line_name

MAX_VALUES = 40
MIN_IMAGE_SIDE = 4  # for a tensor to be shown as an image


def row_ids(rows: Rows, at: Array) -> dict[str, str]:
    """Return the row's id, series and time columns, and its line or index in the file."""
    keys = [rows.keys[role] for role in ("series", "time") if role in rows.keys]
    ids = {column.name: column.cell(at[0]) for column in (*rows.ids, *keys)}
    line = int(rows.lines[at[0]])
    if ids and not line:
        return ids
    place, number = (
        ("line", line_name(rows.file, line)) if line else ("index", rows.source_index(at[0]))
    )
    return ids | {f"{place} in file" if place in ids else place: str(number)}


def row_values(rows: Rows, at: Array, preprocessor: Preprocessor) -> dict[str, str]:
    """Return the row's raw cells, except ids and pixels."""
    ids = {column.name for column in rows.ids}
    columns = [
        column
        for name, cells in rows.inputs.items()
        if isinstance(cells, list) and (len(cells) == 1 or not is_image(preprocessor.inputs[name]))
        for column in cells
        if column.name not in ids
    ]
    cells_by_name = {column.name: column.cell(at[0]) for column in columns[:MAX_VALUES]}
    if len(columns) > MAX_VALUES:
        cells_by_name[f"and {len(columns) - MAX_VALUES:,} more"] = "\N{HORIZONTAL ELLIPSIS}"
    return cells_by_name


def row_image(split: Split, at: Array, preprocessor: Preprocessor) -> Array | None:
    """Return the row's first image input as uint8, or None.

    A tensor that is not from an image file is rescaled so that its range runs from black to white.
    """
    for name, fitted in preprocessor.inputs.items():
        if is_image(fitted):
            pixels: Array = np.atleast_3d(split.inputs[name].at(at)[0])
            if isinstance(fitted, ImageInput):
                return np.asarray(np.rint(pixels.clip(0, 255)), np.uint8)
            low, high = min(float(pixels.min()), 0), float(pixels.max())
            return np.asarray(np.rint(255 * (pixels - low) / (high - low or 1)), np.uint8)
    return None


def is_image(fitted: Input) -> bool:
    shape = (*fitted.row_shape, 1) if len(fitted.row_shape) == 2 else fitted.row_shape
    has_image_shape = len(shape) == 3 and shape[2] in CHANNELS and min(shape[:2]) >= MIN_IMAGE_SIDE
    return isinstance(fitted, ImageInput) or (fitted.reads_arrays and has_image_shape)
