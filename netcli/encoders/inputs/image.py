"""Image files as pixels of one size."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import PositiveFloat

from netcli.encoders.inputs.base import (
    ColumnSummary,
    Input,
    InputOptions,
    Values,
    input_kind,
    standardise_graph,
)
from netcli.encoders.inputs.tensor import tensor_port
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Shape
from netcli.errors import InputError, Place, Problem, counted, input_error, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.readers.column import Column
from netcli.readers.folders import MAX_PIXELS, image_paths
from netcli.readers.table import Allocate

CHANNELS = {1: "grey", 3: "colour", 4: "colour and opacity"}
MAX_DEFAULT_SIDE = 128
MAX_NAMED = 10  # files that cannot be read


@input_kind("image")
class ImageInput(Input):
    """uint8 pixels. The model reads `(pixels / divisor - mean) / std`."""

    reads_arrays = True

    shape: tuple[int, int, int]  # height, width, channels
    divisor: PositiveFloat = 255.0
    mean: tuple[float, ...] = (0.0,)  # one for all channels, or one each
    std: tuple[PositiveFloat, ...] = (1.0,)
    commonest_size: tuple[int, int] | None = None  # of the training files

    @staticmethod
    def fit(column: Column, keys: InputOptions) -> "ImageInput":
        """Take whatever `keys` leaves open from the headers of the files that `column` names."""
        from netcli.readers.images import ImageHeader, read_header, try_each  # Pillow is slow

        _check_shape(keys)
        paths = image_paths(column.file, column.texts())
        results = try_each(lambda row: read_header(paths[row]), len(paths))
        # A few broken files can wait for `transform`, which names them with all the others.
        if not (headers := [result for result in results if isinstance(result, ImageHeader)]):
            raise InputError(*_unreadable(column, results))
        ((commonest, _),) = Counter(header.size for header in headers).most_common(1)
        height, width, *given = keys.shape or shrink_to(commonest, MAX_DEFAULT_SIDE)
        channels = given[0] if given else 1 if all(header.is_grey for header in headers) else 3
        if (count := max(len(keys.mean), len(keys.std))) not in (0, 1, channels):
            raise input_error(
                f"`scale` is for {count} channels, but these images have {channels}",
                keys.locate("scale"),
                help="give one number for each channel, or set the channels in `shape`",
            )
        fitted = ImageInput(shape=(height, width, channels), commonest_size=commonest)
        given_fields = {"divisor": keys.divisor, "mean": keys.mean, "std": keys.std}
        return fitted.replace(**{name: value for name, value in given_fields.items() if value})

    @property
    def row_shape(self) -> Shape:
        return self.shape

    def keeps_spelling(self, count: int) -> list[bool]:
        return [True] * count

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        from netcli.readers.images import read_pixels, try_each

        if isinstance(values, np.ndarray):
            return self._resize(values, file)
        (column,) = values
        paths = image_paths(column.file, column.texts())
        try:
            pixels = allocate((len(paths), *self.shape), np.uint8)
        except (MemoryError, ValueError):
            raise input_error(
                f"{counted(len(paths), 'image')} of shape {list(self.shape)} need "
                f"{len(paths) * math.prod(self.shape) / 1e9:,.0f} GB, which is more memory than "
                "there is",
                Place(file),
                help="set a smaller `shape`",
            ) from None

        def read(row: int) -> None:
            pixels[row] = read_pixels(paths[row], self.shape)

        if problems := _unreadable(column, try_each(read, len(paths))):
            raise InputError(*problems)
        return pixels

    def _resize(self, images: np.ndarray, file: str) -> np.ndarray:
        from netcli.readers.images import resize_pixels

        has_channels = images.ndim == 4 and images.shape[-1] in CHANNELS
        is_grey = images.ndim == 3 and images.shape[-1] > max(CHANNELS)  # and not one colour image
        if images.dtype != np.uint8 or not (has_channels or is_grey):
            raise input_error(
                f"the training data were image files, but these are {images.dtype} of "
                f"{images.shape}",
                Place(file),
                help="give files, or uint8 pixels of shape (images, height, width, channels)",
            )
        return np.stack([resize_pixels(image, self.shape) for image in images])

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        holds = "pixels from 0 to 255, by height, width and channel"
        return tensor_port(ports, name, holds, self.shape, self.divisor, [])

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        return standardise_graph(values, scope, self.divisor, self.mean, self.std)

    def describe(self) -> str:
        height, width, channels = self.shape
        text = f"images {height} high and {width} wide, in {CHANNELS[channels]}"
        if (size := self.commonest_size) and size != (height, width):
            return f"{text} (resized from {size[0]} by {size[1]}, the commonest size)"
        return text

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        return (ColumnSummary(name, "image", 0, self.describe()) for name in names)

    def is_consistent(self, steps: Shape) -> bool:
        height, width, channels = self.shape
        has_size = min(height, width) > 0 and height * width <= MAX_PIXELS and channels in CHANNELS
        return not steps and has_size and {len(self.mean), len(self.std)} <= {1, channels}


def shrink_to(shape: Sequence[int], max_side: int) -> tuple[int, ...]:
    """Return the height and width of `shape`, scaled down until neither exceeds `max_side`."""
    factor = min(1, max_side / max(shape[:2]))
    return tuple(max(1, round(side * factor)) for side in shape[:2])


def _check_shape(keys: InputOptions) -> None:
    if not (shape := keys.shape):
        return
    if len(shape) not in (2, 3) or not set(shape[2:]) <= set(CHANNELS):
        raise input_error(
            f"images cannot have the shape {list(shape)}",
            keys.locate("shape"),
            help="write `[height, width]`, or `[height, width, channels]` with 1, 3 or 4 channels",
        )
    if math.prod(shape[:2]) > MAX_PIXELS:
        message = f"the shape {list(shape)} has more than {MAX_PIXELS:,} pixels"
        raise input_error(message, keys.locate("shape"), help="set a smaller `shape`")


def _unreadable(column: Column, results: Sequence[object]) -> list[Problem]:
    """Return a problem for each of the first rows whose result is an error, and count the rest."""
    failed = [row for row, result in enumerate(results) if isinstance(result, Exception)]
    problems = [_problem(column, row, str(results[row])) for row in failed[:MAX_NAMED]]
    if others := len(failed) - len(problems):
        message = f"{counted(others, 'more image')} cannot be read"
        problems.append(Problem(message, Place(column.file)))
    return problems


def _problem(column: Column, row: int, cause: str) -> Problem:
    (text,) = column.take(np.array([row])).texts()
    if not text:
        message = f"{quoted(column.name)} names no image here"
        return Problem(message, column.place(row), help="fill the cell, or remove the row")
    (path,) = image_paths(column.file, [text])
    hint = "replace or remove it"
    if not os.path.lexists(path):
        hint = "a table's paths start from the folder that holds the table"
    return Problem(f"the image {quoted(str(path), most=300)} {cause}", column.place(row), help=hint)
