"""The inputs of any source but a text: each column by column, or as one tensor."""

from functools import partial

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.encoding import (
    MAIN_INPUT,
    CategoryColumn,
    CategoryInput,
    ColumnEncoding,
    ColumnsInput,
    Encoding,
    Input,
    TensorInput,
)
from netcli.datasets.features import category_indices, encode_features, fit_features
from netcli.datasets.reading.layout import Locate, column_name
from netcli.datasets.reading.rows import Cells, Rows
from netcli.datasets.tensors import BYTE_DIVISOR, as_tensor, natural_shape, reshape_rows
from netcli.errors import Place, counted, input_error, listed
from netcli.spec.data import DataSpec, InputGroup
from netcli.spec.images import Moments

MOST_CATEGORIES = 1_000
MOST_INDEXED_CATEGORIES = 1_000_000


def fit_inputs(
    rows: Rows, training: np.ndarray, data: DataSpec, locate: Locate
) -> dict[str, Input]:
    """The encoding of each input, whose statistics come from the `training` rows alone."""
    if (data.shape or data.scale) and MAIN_INPUT not in rows.inputs:
        key = "shape" if data.shape else "scale"
        raise input_error(
            f"`{key}` is for the input `x`, but the inputs are {listed(map(quoted, rows.inputs))}",
            locate(key),
            help=f"give it to one, as in `inputs: {{NAME: {{columns: [...], {key}: ...}}}}`",
        )
    fitted: dict[str, Input] = {}
    for name, cells in rows.inputs.items():
        keys: DataSpec | InputGroup
        if name == MAIN_INPUT and (data.shape or data.scale or name not in data.inputs):
            keys, locate_key = data, locate
        else:
            keys = data.inputs.get(name) or InputGroup(columns=(name,))
            locate_key = partial(locate, "inputs", name)
        if isinstance(cells, np.ndarray) or keys.shape:
            fitted[name] = _fit_tensor(cells, keys, rows.file, locate_key)
        elif keys.scale:
            raise input_error(
                "`scale` divides a tensor, but this table's columns are standardised one by one",
                locate_key("scale"),
                help=f"add `shape: [{len(cells)}]` to read them as one tensor",
            )
        else:
            fitted[name] = _fit_columns(name, cells, rows, training, data)
    return fitted


def encode_input(cells: Cells, fitted: Input, file: str) -> np.ndarray:
    """One encoded row for each row of `cells`; windows are cut from these later."""
    if isinstance(fitted, TensorInput):
        tensor = as_tensor(cells)
        if fitted.dtype == "float32":
            tensor = tensor.astype(np.float32, copy=False)
        return reshape_rows(tensor, fitted.shape, file, Place(file))
    if isinstance(cells, list) and isinstance(fitted, CategoryInput):
        indices = category_indices(cells[0], fitted.column)
        return np.where(indices < 0, fitted.vocabulary - 1, indices).astype(np.int32)
    if isinstance(cells, list) and isinstance(fitted, ColumnsInput):
        return encode_features(cells, fitted.columns)
    raise input_error(
        "these rows are an array, but the training data were a table, read column by column",
        Place(file),
        help="give them as a table with the same columns",
    )


def fitted_columns(rows: Rows, encoding: Encoding) -> list[tuple[Column, ColumnEncoding]]:
    """Each column that is encoded by itself, once, with its encoding."""
    pairs = {
        column.name: (column, fitted_column)
        for name, fitted in encoding.inputs.items()
        if isinstance(fitted, ColumnsInput | CategoryInput)
        for column, fitted_column in zip(rows.inputs[name], fitted.columns, strict=True)
    }
    return list(pairs.values())


def _fit_tensor(cells: Cells, keys: DataSpec | InputGroup, file: str, locate: Locate) -> Input:
    tensor = as_tensor(cells)
    is_bytes = tensor.dtype == np.uint8
    shape = keys.shape or natural_shape(tensor)
    reshape_rows(tensor, shape, file, locate("shape"))
    divisor = BYTE_DIVISOR if is_bytes and isinstance(cells, np.ndarray) else 1.0
    fitted = TensorInput(shape=shape, divisor=divisor, dtype="uint8" if is_bytes else "float32")
    if not isinstance(keys.scale, Moments):
        return fitted.model_copy(update={"divisor": keys.scale or divisor})
    _require_channels(keys.scale, shape, locate)
    return fitted.model_copy(update={"mean": keys.scale.mean, "std": keys.scale.std})


def _require_channels(moments: Moments, shape: tuple[int, ...], locate: Locate) -> None:
    channels = shape[-1] if shape else 1
    for key, values in moments:
        if len(values) not in (1, channels):
            raise input_error(
                f"`{key}` has {len(values)} values, but rows of shape {list(shape)} have "
                f"{counted(channels, 'channel')}",
                locate("scale", key),
                help="give one number, or one for each channel",
            )


def _fit_columns(
    name: str, columns: list[Column], rows: Rows, training: np.ndarray, data: DataSpec
) -> Input:
    steps = (data.window.length,) if data.window else ()
    ahead = {column_name(rows.layout.header, at) for at in rows.layout.known} if rows.layout else ()
    known = tuple(index for index, column in enumerate(columns) if column.name in ahead)
    is_lone = len(columns) == 1 and not known and not (steps and name == MAIN_INPUT)
    most = MOST_INDEXED_CATEGORIES if is_lone else MOST_CATEGORIES
    fitted = fit_features(columns, training, most)
    if is_lone and isinstance(fitted[0], CategoryColumn):
        return CategoryInput(column=fitted[0], shape=steps)
    return ColumnsInput(columns=fitted, steps=steps, known=known)
