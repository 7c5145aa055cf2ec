"""Rows that are read whole, as one tensor each: arrays, and tables with a `shape`."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from netcli.encoders.inputs.base import Input, InputOptions, Values, input_kind, standardise_graph
from netcli.encoders.numeric import read_numbers
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Shape
from netcli.encoders.warnings import DataWarning
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.readers.column import Column
from netcli.readers.table import Allocate

BYTE_DIVISOR = 255.0
MAX_CHANNELS = 4  # red, green, blue and alpha
MAX_ROUNDING = 0.01  # as a fraction of a column's range
FLOAT64_NOISE = 1e-13  # values that are relatively closer differ by earlier rounding alone


@input_kind("tensor")
class TensorInput(Input):
    """Each row's numbers as they are. The model reads `(values / divisor - mean) / std`."""

    reads_arrays = True

    shape: Shape
    divisor: PositiveFloat = 1.0
    dtype: Literal["uint8", "float32"] = "float32"  # of the training source
    mean: tuple[float, ...] = ()  # one, or one for each channel; empty for none
    std: tuple[PositiveFloat, ...] = ()

    @staticmethod
    def fit(values: Values, keys: InputOptions, file: str) -> "TensorInput":
        """Take the shape and the type of `values`. No statistics are taken."""
        tensor = _as_tensor(values)
        is_bytes = tensor.dtype == np.uint8
        is_grey_image = is_bytes and tensor.ndim == 3
        shape = keys.shape or (*tensor.shape[1:], *[1] * is_grey_image)
        _reshape_rows(tensor, shape, file, keys.locate("shape"))
        channels = shape[-1] if shape else 1
        for key, given in {"mean": keys.mean, "std": keys.std}.items():
            if len(given) not in (0, 1, channels):
                raise input_error(
                    f"`{key}` has {len(given)} values, but rows of shape {list(shape)} have "
                    f"{counted(channels, 'channel')}",
                    keys.locate("scale", key),
                    help="give one number, or one for each channel",
                )
        divisor = BYTE_DIVISOR if is_bytes and isinstance(values, np.ndarray) else 1.0
        return TensorInput(
            shape=shape,
            divisor=keys.divisor or divisor,
            dtype="uint8" if is_bytes else "float32",
            mean=keys.mean,
            std=keys.std,
        )

    @property
    def row_shape(self) -> Shape:
        return self.shape

    def spans(self, columns: Sequence[str]) -> list[tuple[str, slice]]:
        if self.shape == (len(columns),):  # but not the pixels of an image
            return [(column, slice(at, at + 1)) for at, column in enumerate(columns)]
        return super().spans(columns)

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        tensor = _as_tensor(values)
        if self.dtype == "float32":
            tensor = tensor.astype(np.float32, copy=False)
        return _reshape_rows(tensor, self.shape, file, Place(file))

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        own = list(columns) if len(columns) == math.prod(self.shape) else []
        return tensor_port(
            ports, name, "numbers as in the training data", self.shape, self.divisor, own
        )

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        return standardise_graph(values, scope, self.divisor, self.mean, self.std)

    def describe(self) -> str:
        steps = [f"divided by {self.divisor:g}"] * (self.divisor != 1)
        steps += ["standardised by channel"] * bool(self.std)
        return f"{' x '.join(map(str, self.shape))} numbers, {listed(steps) or 'as they are'}"

    def check_training(self, values: Values, name: str, names: Sequence[str]) -> Iterator[str]:
        hint = "subtract the mean and divide by the deviation before saving"
        if isinstance(values, list):
            lost = [quoted(x.name) for x in values if _rounded_away(x.numbers[:, np.newaxis])]
            hint += ", or remove `shape` to have that done for you"
        elif len(names) == values.shape[-1] > 1 and values.ndim == 2:
            lost = [names[at] for at in _rounded_away(values)]
        else:
            lost = [f"`{name}[..., {at}]`" for at in _rounded_away(values)]
        if lost:
            yield (
                "tensors are stored as float32, which rounds away variation in "
                f"{listed(lost, most=3)}; {hint}"
            )
        if len(self.shape) == 3 and self.shape[0] <= MAX_CHANNELS < min(self.shape[1:]):
            channels, height, width = self.shape
            hint = "reorder them before saving, as with `x.transpose(0, 2, 3, 1)`"
            hint = f"set `shape: [{height}, {width}, 1]`" if channels == 1 else hint
            yield (
                f"netcli reads images as height, width, channels, so rows of shape "
                f"{list(self.shape)} have {width:,} channels; if their channels come first, {hint}"
            )

    def check(self, values: Values) -> Iterator[DataWarning]:
        if isinstance(values, np.ndarray) and (values.dtype == np.uint8) != (self.dtype == "uint8"):
            template = "this holds {example}, unlike the training data; check their scales"
            yield DataWarning(template, example=values.dtype.name)

    def is_consistent(self, steps: Shape) -> bool:
        counts = {len(self.mean), len(self.std)}
        return not steps and (counts == {0} or counts <= {1, *self.shape[-1:]})


def tensor_port(
    ports: Ports, name: str, holds: str, shape: Shape, divisor: float, columns: list[str]
) -> Node:
    """Declare an input of float32, which the model itself divides and centres."""

    def sample(random: "np.random.Generator", size: tuple[int, ...]) -> np.ndarray:
        return np.round(random.random(size) * max(divisor, 1)).astype(np.float32)

    return ports.input(
        name, np.float32, holds, sample, shape, kind="tensor", columns=columns, divisor=divisor
    )


def _as_tensor(values: Values) -> np.ndarray:
    """Return contiguous, writable rows: uint8 for bytes, and float32 for all else."""
    if isinstance(values, np.ndarray):
        is_bytes = values.dtype == np.uint8
    else:
        values = np.array([_complete_numbers(column) for column in values], np.float32).T
        is_bytes = np.array_equal(values, values.clip(0, 255).astype(np.uint8))
    return np.require(values, np.uint8 if is_bytes else np.float32, ["C", "W"])


def _complete_numbers(column: Column) -> np.ndarray:
    numbers = read_numbers(column, "; with `shape`, every input must be a number")
    if (is_missing := np.isnan(numbers)).any():
        raise input_error(
            f"{quoted(column.name)} has no value here, and a tensor cannot have missing values",
            column.place(int(is_missing.argmax())),
            help="fill the cell; or train without `shape`, and missing numbers are filled for you",
        )
    return numbers


def _reshape_rows(tensor: np.ndarray, shape: Shape, file: str, place: Place | None) -> np.ndarray:
    """Return rows of `shape`. They may be folded or flattened, but not cut across their axes."""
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


def _rounded_away(values: np.ndarray) -> list[int]:
    """Return the indices along the last axis whose variation is lost, or nearly, in float32."""
    if np.can_cast(values.dtype, np.float32):
        return []
    others = tuple(range(values.ndim - 1))
    low, high = values.min(axis=others), values.max(axis=others)
    spread = high.astype(np.float64) - low
    size = np.maximum(np.abs(low), np.abs(high))
    varies = spread > FLOAT64_NOISE * size if values.dtype.kind == "f" else low != high
    # The spacing of float32 values bounds the error, and spares most columns a second pass.
    with np.errstate(over="ignore"):
        is_suspect = varies & (np.spacing(size.astype(np.float32)) > MAX_ROUNDING * spread)
    suspects = values[..., is_suspect]
    errors = np.abs(suspects - suspects.astype(np.float32)).max(axis=others)
    return list(np.flatnonzero(is_suspect)[errors >= MAX_ROUNDING * spread[is_suspect]].tolist())
