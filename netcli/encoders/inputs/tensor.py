"""Rows that are read whole, as one tensor each: arrays, and tables with a `shape`."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from netcli import ops
from netcli.encoders.inputs.base import Input, InputOptions, Values, input_kind, standardise_graph
from netcli.encoders.large_numbers import Standardiser, are_large
from netcli.encoders.numeric import read_numbers
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Shape
from netcli.encoders.warnings import DataWarning
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.readers.column import MAX_NUMBER, Column
from netcli.readers.table import Allocate

BYTE_DIVISOR = 255.0
MAX_CHANNELS = 4  # red, green, blue and alpha
MIN_IMAGE_SIDE = 8  # for rows to be taken for images whose channels come first


@input_kind("tensor")
class TensorInput(Input):
    """Each row's numbers as they are. The model reads `(values / divisor - mean) / std`."""

    reads_arrays = joins_columns = True

    shape: Shape
    divisor: PositiveFloat = 1.0
    dtype: Literal["uint8", "float32"] = "float32"  # of the training source
    mean: tuple[float, ...] = ()  # one, or one for each channel; empty for none
    std: tuple[PositiveFloat, ...] = ()
    standardiser: Standardiser | None = None  # of large numbers, before they are stored
    channels_first: bool = False  # in the source; `shape` has them last

    @staticmethod
    def fit(values: Values, training: np.ndarray, keys: InputOptions, file: str) -> "TensorInput":
        """Take the shape and the type of `values`, and any statistics from the `training` rows."""
        tensor = _as_tensor(values)
        if channels_first := _has_channels_first(tensor.shape[1:], keys.shape):
            tensor = np.moveaxis(tensor, 1, -1)
        is_bytes = tensor.dtype == np.uint8
        is_grey_image = is_bytes and tensor.ndim == 3
        shape = keys.shape or (*tensor.shape[1:], *[1] * is_grey_image)
        tensor = _reshape_rows(tensor, shape, file, keys.locate("shape"))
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
        fitted = TensorInput(
            shape=shape,
            divisor=keys.divisor or divisor,
            dtype="uint8" if is_bytes else "float32",
            mean=keys.mean,
            std=keys.std,
            channels_first=channels_first,
        )
        if keys.divisor or not are_large(tensor.reshape(-1, channels)).any():
            return fitted
        if keys.std:
            return fitted.replace(
                standardiser=Standardiser.from_moments(keys.mean, keys.std), mean=(), std=()
            )
        return fitted.replace(standardiser=Standardiser.fit(tensor[training]))

    @property
    def row_shape(self) -> Shape:
        return self.shape

    def spans(self, columns: Sequence[str]) -> list[tuple[str, slice]]:
        if self.shape == (len(columns),):  # but not the pixels of an image
            return [(column, slice(at, at + 1)) for at, column in enumerate(columns)]
        return super().spans(columns)

    @property
    def source_shape(self) -> Shape:
        return (self.shape[-1], *self.shape[:-1]) if self.channels_first else self.shape

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        tensor = _as_tensor(values)
        if self.channels_first and tensor.shape[1:] == self.shape:
            tensor = np.moveaxis(tensor, -1, 1)
        tensor = self.from_port(_reshape_rows(tensor, self.source_shape, file, Place(file)))
        is_bytes = tensor.dtype == np.uint8 and self.dtype == "uint8"
        return np.require(tensor, np.uint8 if is_bytes else np.float32, ["C", "W"])

    def from_port(self, rows: np.ndarray) -> np.ndarray:
        rows = np.moveaxis(rows, 1, -1) if self.channels_first else rows
        if not self.standardiser:
            return rows
        return self.standardiser.standardise(rows).clip(-MAX_NUMBER, MAX_NUMBER)

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        own = list(columns) if len(columns) == math.prod(self.shape) else []
        holds, shape = "numbers as in the training data", self.source_shape
        large = self.standardiser
        if large:
            dtype = np.int64 if large.is_int64 else np.float64
            rows = ports.input(name, dtype, holds, large.sample, shape, kind="tensor", columns=own)
        else:
            rows = tensor_port(ports, name, holds, shape, self.divisor, own)
        rows = ops.permute_dims(rows, (0, 2, 3, 1)) if self.channels_first else rows
        return large.to_graph(rows) if large else rows

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        return standardise_graph(values, scope, self.divisor, self.mean, self.std)

    def describe(self) -> str:
        steps = [f"divided by {self.divisor:g}"] * (self.divisor != 1)
        steps += ["standardised by channel"] * bool(self.std)
        steps += ["standardised where large"] * bool(self.standardiser)
        return f"{' x '.join(map(str, self.shape))} numbers, {listed(steps) or 'as they are'}"

    def decisions(self, names: Sequence[str]) -> Iterator[str]:
        if self.channels_first:
            yield (
                "the images have their channels first, and are transposed; "
                f"`shape: {list(self.source_shape)}` keeps their order"
            )
        if self.standardiser:
            count = len(is_changed := self.standardiser.is_changed)
            names = list(map(quoted, names)) if len(names) == count else []
            large = [names[at] if names else f"feature {at}" for at in np.flatnonzero(is_changed)]
            yield (
                f"standardised {listed(large, most=3)}, whose digits float32 would round; "
                "`scale: 1` keeps the numbers as they are"
            )

    def check(self, values: Values) -> Iterator[DataWarning]:
        if isinstance(values, np.ndarray) and (values.dtype == np.uint8) != (self.dtype == "uint8"):
            template = "this holds {example}, unlike the training data; check their scales"
            yield DataWarning(template, example=values.dtype.name)

    def is_consistent(self, steps: Shape) -> bool:
        counts = {len(self.mean), len(self.std)}
        if large := self.standardiser:
            sizes = {len(large.origin), len(large.mean), len(large.std)}
            if len(sizes) > 1 or not sizes <= {1, *self.shape[-1:], math.prod(self.shape)}:
                return False
        if steps or (self.channels_first and len(self.shape) != 3):
            return False
        return counts == {0} or counts <= {1, *self.shape[-1:]}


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
    """Return an array as it is, and columns as uint8 if they hold bytes, or else as float64."""
    if isinstance(values, np.ndarray):
        return values
    matrix = np.array([_complete_numbers(column) for column in values]).T
    as_bytes = matrix.clip(0, 255).astype(np.uint8)
    return as_bytes if np.array_equal(matrix.astype(np.float32), as_bytes) else matrix


def _has_channels_first(found: Shape, asked: Shape | None) -> bool:
    """Whether rows are images as PyTorch has them, which `asked`, if given, has as netcli does."""
    if len(found) != 3 or found[0] > MAX_CHANNELS or min(found[1:]) < MIN_IMAGE_SIDE:
        return False
    return asked is None or (found[0] > 1 and asked == (*found[1:], found[0]))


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
