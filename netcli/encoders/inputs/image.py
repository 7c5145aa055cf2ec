"""Image files as pixels of one size."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field, FiniteFloat, PositiveFloat, field_validator

from netcli.encoders.encoder import ColumnOptions
from netcli.encoders.inputs.base import (
    ColumnSummary,
    Input,
    InputOptions,
    Values,
    input_kind,
    standardise_graph,
)
from netcli.encoders.inputs.tensor import tensor_port
from netcli.encoders.pixels import (
    BACKGROUNDS,
    DARK,
    Levels,
    PixelRange,
    clearest_background,
    hidden_fractions,
)
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Shape
from netcli.errors import InputError, Place, Problem, counted, input_error, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.nn.declare import Doc
from netcli.readers.column import Column, FileCells, sample_indices
from netcli.readers.folders import MAX_PIXELS, image_paths
from netcli.readers.table import Allocate
from netcli.system.mapped import BLOCK_BYTES, release

CHANNELS = {1: "grey", 3: "colour", 4: "colour and opacity"}
MAX_DEFAULT_SIDE = 128
MAX_NAMED = 10  # files that cannot be read
SAMPLED_IMAGES = 256  # for the range and the background
THUMBNAIL = (64, 64, 4)  # enough to see a drawing's colours

Result = TypeVar("Result")


class ImageOptions(ColumnOptions):
    """How the values in image files become shades from black to white."""

    owner = "an image column"

    range: Annotated[
        Annotated[tuple[FiniteFloat, ...], Field(min_length=2, max_length=2)] | None,
        Doc(
            "The values that are black and white, as in `[0, 4095]`. By default those of the "
            "file's type, or of the training images if they use little of that range."
        ),
    ] = None
    background: Annotated[
        Literal["white", "black", "grey"] | None,
        Doc(
            "What lies behind transparent pixels. By default the first of these against which the "
            "training images show."
        ),
    ] = None

    @field_validator("range")
    @classmethod
    def _is_increasing(cls, value: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if value and value[0] >= value[1]:
            raise ValueError("must give the lower value first, as in `[0, 4095]`")
        return value


@input_kind("image")
class ImageInput(Input):
    """Pixels from 0 to 255. The model reads `(pixels / divisor - mean) / std`.

    They are uint8, or float32 if they are mapped from a `pixel_range`.
    """

    reads_arrays = True

    shape: tuple[int, int, int]  # height, width, channels
    divisor: PositiveFloat = 255.0
    mean: tuple[float, ...] = (0.0,)  # one for all channels, or one each
    std: tuple[PositiveFloat, ...] = (1.0,)
    commonest_size: tuple[int, int] | None = None  # of the training files
    pixel_range: PixelRange | None = None  # None for the whole range of each file's type
    background: Annotated[int, Field(ge=0, le=255)] = 255  # behind transparent pixels

    @staticmethod
    def fit(
        column: Column, keys: InputOptions, options: ImageOptions | None = None
    ) -> "ImageInput":
        """Take whatever `keys` and `options` leave open from the files that `column` names."""
        from netcli.readers.images import ImageHeader, read_header, try_each  # Pillow is slow

        _check_shape(keys)
        paths = image_paths(column.file, column.texts())
        results = try_each(lambda row: read_header(paths[row]), len(paths))
        # A few broken files can wait for `transform`, which names them with all the others.
        files = {
            path: x for path, x in zip(paths, results, strict=True) if isinstance(x, ImageHeader)
        }
        if not (headers := files.values()):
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
        options, divisor = options or ImageOptions(), keys.divisor
        deep = [path for path in files if files[path].is_deep]
        bounds = options.range
        if deep and not bounds and divisor and divisor > 255:  # it is meant for the files' values
            bounds, divisor = (0, divisor), None
        pixel_range: PixelRange | None
        if bounds:
            pixel_range = PixelRange(low=bounds[0], high=bounds[1], includes_bytes=not deep)
        else:
            shallow = [path for path in files if not files[path].is_deep]
            pixel_range = _fit_range(deep, shallow) if deep or not divisor else None
        drawings = [path for path in files if files[path].has_alpha and channels < 4]
        fitted = ImageInput(
            shape=(height, width, channels),
            commonest_size=commonest,
            pixel_range=pixel_range,
            background=BACKGROUNDS[options.background]
            if options.background
            else _fit_background(drawings),
        )
        given_fields = {"divisor": divisor, "mean": keys.mean, "std": keys.std}
        return fitted.replace(**{name: value for name, value in given_fields.items() if value})

    @property
    def row_shape(self) -> Shape:
        return self.shape

    def keeps_spelling(self, count: int) -> list[bool]:
        return [True] * count

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        from netcli.readers.images import try_each

        if isinstance(values, np.ndarray):
            return self._resize(values, file)
        (column,) = values
        paths: Sequence[Path | bytes]
        if isinstance(column.cells, FileCells):
            paths = [column.cells.contents.get(text, b"") for text in column.texts()]
        else:
            paths = image_paths(column.file, column.texts())
        try:
            pixels = allocate(
                (len(paths), *self.shape), np.float32 if self.pixel_range else np.uint8
            )
        except (MemoryError, ValueError):
            raise input_error(
                f"{counted(len(paths), 'image')} of shape {list(self.shape)} need "
                f"{len(paths) * math.prod(self.shape) / 1e9:,.0f} GB, which is more memory than "
                "there is",
                Place(file),
                help="set a smaller `shape`",
            ) from None

        def read(row: int) -> None:
            pixels[row] = self._read(paths[row])
            if not row % max(1, BLOCK_BYTES // pixels[row].nbytes):
                release(pixels)

        if problems := _unreadable(column, try_each(read, len(paths))):
            raise InputError(*problems)
        return pixels

    def _read(self, path: Path | bytes) -> np.ndarray:
        from netcli.readers.images import read_header, read_pixels, read_values

        if self.pixel_range and (self.pixel_range.includes_bytes or read_header(path).is_deep):
            return self._map_values(read_values(path), self.pixel_range)
        return read_pixels(path, self.shape, self.background)

    def _map_values(self, values: np.ndarray, pixel_range: PixelRange) -> np.ndarray:
        from netcli.readers.images import resize_values

        background = pixel_range.value_at(self.background)
        return pixel_range.transform(resize_values(values, self.shape, background, pixel_range.low))

    def _range_for(self, images: np.ndarray) -> PixelRange | None:
        found = self.pixel_range
        return found if found and (found.includes_bytes or images.dtype != np.uint8) else None

    def _resize(self, images: np.ndarray, file: str) -> np.ndarray:
        from netcli.readers.images import resize_pixels

        pixel_range = self._range_for(images)
        has_channels = images.ndim == 4 and images.shape[-1] in CHANNELS
        is_grey = images.ndim == 3 and images.shape[-1] > max(CHANNELS)  # and not one colour image
        if not (pixel_range or images.dtype == np.uint8) or not (has_channels or is_grey):
            raise input_error(
                f"the training data were image files, but these are {images.dtype} of "
                f"{images.shape}",
                Place(file),
                help=f"give files, or {'uint8 ' * (not self.pixel_range)}pixels of shape "
                "(images, height, width, channels)",
            )
        if pixel_range:
            return np.stack([self._map_values(np.atleast_3d(x), pixel_range) for x in images])
        return np.stack([resize_pixels(image, self.shape, self.background) for image in images])

    def from_port(self, rows: np.ndarray) -> np.ndarray:
        pixel_range = self._range_for(rows)
        return pixel_range.transform(rows.astype(np.float32)) if pixel_range else rows

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        found = self.pixel_range
        values = f"as in the training files, {self._bounds}" if found else "from 0 to 255"
        holds = f"pixels {values}, by height, width and channel"
        holds += f"; {self._shade} where transparent" * (self.background != 255)
        if not found:
            return tensor_port(ports, name, holds, self.shape, self.divisor, [])
        pixels = ports.input(
            name,
            np.float32,
            holds,
            lambda random, size: random.uniform(found.low, found.high, size).astype(np.float32),
            self.shape,
            kind="tensor",
            columns=[],
            range=[found.low, found.high],
        )
        return found.to_graph(pixels)

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        return standardise_graph(values, scope, self.divisor, self.mean, self.std)

    def describe(self) -> str:
        height, width, channels = self.shape
        text = f"images {height} high and {width} wide, in {CHANNELS[channels]}"
        if (size := self.commonest_size) and size != (height, width):
            return f"{text} (resized from {size[0]} by {size[1]}, the commonest size)"
        return text

    def decisions(self, names: Sequence[str]) -> Iterator[str]:
        if self.pixel_range:
            key = "`images: {range: [LOW, HIGH]}`"
            yield f"pixel values {self._bounds} are black to white; {key} sets that"
        if self.background != 255:
            key = "`images: {background: white}`"
            yield f"transparent pixels are {self._shade}; {key} changes that"

    @property
    def _bounds(self) -> str:
        assert self.pixel_range
        return f"from {self.pixel_range.low:g} to {self.pixel_range.high:g}"

    @property
    def _shade(self) -> str:
        return {shade: name for name, shade in BACKGROUNDS.items()}.get(self.background, "grey")

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        return (ColumnSummary(name, "image", 0, self.describe()) for name in names)

    def is_consistent(self, steps: Shape) -> bool:
        height, width, channels = self.shape
        has_size = min(height, width) > 0 and height * width <= MAX_PIXELS and channels in CHANNELS
        has_range = not self.pixel_range or self.pixel_range.low < self.pixel_range.high
        return (
            not steps
            and has_size
            and has_range
            and {len(self.mean), len(self.std)} <= {1, channels}
        )


def shrink_to(shape: Sequence[int], max_side: int) -> tuple[int, ...]:
    """Return the height and width of `shape`, scaled down until neither exceeds `max_side`."""
    factor = min(1, max_side / max(shape[:2]))
    return tuple(max(1, round(side * factor)) for side in shape[:2])


def _fit_range(deep: Sequence[Path], shallow: Sequence[Path]) -> PixelRange | None:
    """Fit a range to the files of more than 8 bits, and to the others if they all look black."""
    from netcli.readers.images import read_values, visible_values, white_of

    def is_bright(path: Path) -> bool:
        return bool(read_values(path).max() >= DARK * 255)

    def levels(path: Path) -> Levels | None:
        values = visible_values(read_values(path))
        return Levels.of(values, white_of(values)) if len(values) else None

    # The first few files settle it for ordinary images.
    has_bright = any(any(_read_some(is_bright, shallow, count)) for count in (4, SAMPLED_IMAGES))
    found = _read_some(levels, deep if has_bright else [*deep, *shallow], SAMPLED_IMAGES)
    return PixelRange.fit(list(filter(None, found)), has_bright)


def _fit_background(drawings: Sequence[Path]) -> int:
    from netcli.readers.images import read_pixels

    def hidden(path: Path) -> list[float]:
        return hidden_fractions(read_pixels(path, THUMBNAIL))

    return clearest_background(_read_some(hidden, drawings, SAMPLED_IMAGES))


def _read_some(read: Callable[[Path], Result], paths: Sequence[Path], count: int) -> list[Result]:
    """Read up to `count` files, evenly spread. `transform` names any that cannot be read."""
    from netcli.readers.images import UnreadableError, try_each

    some = [paths[at] for at in sample_indices(len(paths), count)]
    results = try_each(lambda at: read(some[at]), len(some))
    return [result for result in results if not isinstance(result, UnreadableError)]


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
    if isinstance(column.cells, FileCells):
        return Problem(f"the image in {quoted(column.name)} {cause}", column.place(row))
    (text,) = column.take(np.array([row])).texts()
    if not text:
        message = f"{quoted(column.name)} names no image here"
        return Problem(message, column.place(row), help="fill the cell, or remove the row")
    (path,) = image_paths(column.file, [text])
    hint = "replace or remove it"
    if not os.path.lexists(path):
        hint = "a table's paths start from the folder that holds the table"
    return Problem(f"the image {quoted(str(path), most=300)} {cause}", column.place(row), help=hint)
