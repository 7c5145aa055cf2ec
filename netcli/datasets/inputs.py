"""The inputs of any source: column by column, or as one tensor."""

import math

import numpy as np

from netcli.datasets.encoding import (
    ClassTarget,
    ColumnInputs,
    Encoding,
    Layout,
    NumberTarget,
    TensorInputs,
)
from netcli.datasets.features import encode_features, fit_features
from netcli.datasets.layout import Locate, choose_layout
from netcli.datasets.sources import Rows
from netcli.datasets.tensors import BYTE_DIVISOR, as_tensor, natural_shape, reshape_rows
from netcli.errors import Place, input_error
from netcli.spec.data import DataSpec


def fit_encoding(
    rows: Rows,
    training: np.ndarray,
    target: ClassTarget | NumberTarget,
    data: DataSpec,
    locate: Locate,
) -> Encoding:
    """The encoding of `rows`, whose statistics come from the `training` rows alone."""
    inputs: ColumnInputs | TensorInputs
    if isinstance(rows.inputs, list) and data.shape is None:
        if data.scale is not None:
            raise input_error(
                "`scale` divides a tensor, but this table's columns are standardised one by one",
                locate("scale"),
                help=f"add `shape: [{len(rows.inputs)}]` to read them as one tensor",
            )
        inputs = fit_features(rows.inputs, training)
        shape: tuple[int, ...] = (sum(column.width for column in inputs.columns),)
        divisor = 1.0
    else:
        tensor = as_tensor(rows.inputs)
        is_bytes = tensor.dtype == np.uint8
        inputs = TensorInputs(dtype="uint8" if is_bytes else "float32")
        shape = data.shape or natural_shape(tensor)
        reshape_rows(tensor, shape, rows.file, locate("shape"))
        is_byte_array = is_bytes and isinstance(rows.inputs, np.ndarray)
        divisor = data.scale or (BYTE_DIVISOR if is_byte_array else 1.0)
    return Encoding(
        shape=shape,
        divisor=divisor,
        inputs=inputs,
        target=target,
        layout=rows.layout or _layout_beside_arrays(data, locate, rows.file, math.prod(shape)),
        missing=data.missing,
        labels=rows.labels,
    )


def encode_inputs(rows: Rows, encoding: Encoding) -> np.ndarray:
    if isinstance(encoding.inputs, TensorInputs):
        tensor = as_tensor(rows.inputs)
        if encoding.inputs.dtype == "float32":
            tensor = tensor.astype(np.float32, copy=False)
        return reshape_rows(tensor, encoding.shape, rows.file, Place(rows.file))
    if isinstance(rows.inputs, np.ndarray):
        raise input_error(
            "these rows are an array, but the training data were a table, read column by column",
            Place(rows.file),
            help="give them as a table with the same columns",
        )
    return encode_features(rows.inputs, encoding.inputs)


def _layout_beside_arrays(data: DataSpec, locate: Locate, file: str, size: int) -> Layout | None:
    """Arrays need no `target`, but a position says where it is in tables scored beside them."""
    unusable = {
        "features": data.features is not None,
        "ignore": bool(data.ignore),
        "target": isinstance(data.target, str),
    }
    for key, is_given in unusable.items():
        if is_given:
            raise input_error(
                f"`{key}` chooses among a table's columns, but {file} gives arrays",
                locate(key),
                help=f"remove `{key}`",
            )
    return None if data.target is None else choose_layout(data, locate, file, None, size + 1)
