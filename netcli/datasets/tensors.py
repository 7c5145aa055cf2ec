"""Rows read whole, as one tensor each: arrays, and tables given a `shape`."""

import math
from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.numeric import read_numbers
from netcli.errors import Place, input_error

BYTE_DIVISOR = 255.0
MAX_ROUNDING = 0.01  # as a share of a column's range
FLOAT64_NOISE = 1e-13  # values relatively closer than this differ by earlier rounding alone


def as_tensor(inputs: np.ndarray | Sequence[Column]) -> np.ndarray:
    """Contiguous, writable rows: uint8 for bytes, and float32 for all else."""
    if isinstance(inputs, np.ndarray):
        is_bytes = inputs.dtype == np.uint8
    else:
        inputs = np.array([_complete_numbers(column) for column in inputs], dtype=np.float32).T
        is_bytes = np.array_equal(inputs, inputs.clip(0, 255).astype(np.uint8))
    return np.require(inputs, np.uint8 if is_bytes else np.float32, ["C", "W"])


def blurred_columns(values: np.ndarray) -> list[int]:
    """The places along the last axis whose variation is lost, or nearly, in float32."""
    if np.can_cast(values.dtype, np.float32):
        return []
    others = tuple(range(values.ndim - 1))
    low, high = values.min(axis=others), values.max(axis=others)
    spread = high.astype(np.float64) - low
    size = np.maximum(np.abs(low), np.abs(high))
    varies = spread > FLOAT64_NOISE * size if values.dtype.kind == "f" else low != high
    # The gap between float32 values bounds the error, and spares most columns a second pass.
    with np.errstate(over="ignore"):
        is_suspect = varies & (np.spacing(size.astype(np.float32)) > MAX_ROUNDING * spread)
    suspects = values[..., is_suspect]
    errors = np.abs(suspects - suspects.astype(np.float32)).max(axis=others)
    return list(np.flatnonzero(is_suspect)[errors >= MAX_ROUNDING * spread[is_suspect]].tolist())


def natural_shape(tensor: np.ndarray) -> tuple[int, ...]:
    """The shape of a row, where grey images gain their one channel."""
    is_grey_image = tensor.dtype == np.uint8 and tensor.ndim == 3
    return (*tensor.shape[1:], 1) if is_grey_image else tensor.shape[1:]


def reshape_rows(
    tensor: np.ndarray, shape: tuple[int, ...], file: str, place: Place | None
) -> np.ndarray:
    """Rows in `shape`. They may be folded or flattened, but not cut across their own axes."""
    found = tensor.shape[1:]
    if math.prod(found) != math.prod(shape):
        raise input_error(
            f"shape {list(shape)} needs {math.prod(shape):,} inputs a row, but {file} has "
            f"{math.prod(found):,}" + (f", in shape {list(found)}" if len(found) > 1 else ""),
            place,
        )
    old, new = ([size for size in sizes if size > 1] for sizes in (found, shape))
    if old != new and min(len(old), len(new)) > 1:
        raise input_error(
            f"the rows of {file} have shape {list(found)}, and reading them as {list(shape)} "
            "would scramble them",
            place,
            help="transpose the array before saving it; images are height, width, channels",
        )
    return tensor.reshape(len(tensor), *shape)


def _complete_numbers(column: Column) -> np.ndarray:
    numbers = read_numbers(column, "; with `shape`, every input must be a number")
    if (is_missing := np.isnan(numbers)).any():
        raise input_error(
            f"{quoted(column.name)} has no value here, and a tensor cannot have gaps",
            column.place(int(is_missing.argmax())),
            help="fill the cell; or train without `shape`, and missing numbers are filled for you",
        )
    return numbers
