"""A column of paths as an input: the shape that suits its images, and their pixels."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.images.files import is_image_name
from netcli.datasets.images.stored import CHANNELS, MAX_PIXELS, ImageInput, ImageShape, Size
from netcli.datasets.reading.layout import Locate, nowhere
from netcli.errors import InputError, Place, Problem, counted, input_error
from netcli.spec.images import Moments

LONGEST_SIDE = 128  # unless `shape` asks for more
MAX_SAMPLED = 100
MIN_IMAGE_SHARE = 0.9
MAX_NAMED = 10


def looks_like_images(column: Column) -> bool:
    """Whether the cells are named like image files, and some of those files exist."""
    filled = np.flatnonzero(~column.missing)
    texts = column.spell(filled[:: 1 + len(filled) // MAX_SAMPLED])
    names = [text for text in texts if is_image_name(text)]
    if len(names) < MIN_IMAGE_SHARE * len(texts):
        return False
    return any(map(os.path.isfile, image_paths(column.file, names)))


def fit_image(
    column: Column,
    training: np.ndarray,
    shape: Sequence[int] | None,
    scale: float | Moments | None,
    locate: Locate = nowhere,
) -> ImageInput:
    """What `shape` leaves open is taken from the `training` rows' files."""
    from netcli.datasets.images.decoding import Header, attempt_each, read_header

    if shape and (len(shape) not in (2, 3) or not set(shape[2:]) <= set(CHANNELS)):
        raise input_error(
            f"images cannot have the shape {list(shape)}",
            locate("shape"),
            help="write `[height, width]`, or `[height, width, channels]` with 1, 3 or 4 channels",
        )
    if shape and math.prod(shape[:2]) > MAX_PIXELS:
        message = f"the shape {list(shape)} has more than {MAX_PIXELS:,} pixels"
        raise input_error(message, locate("shape"), help="set a smaller `shape`")
    column = column.take(training)
    paths = image_paths(column.file, column.texts())
    results = attempt_each(lambda row: read_header(paths[row]), len(paths))
    # A few broken files can wait for `encode_images`, which names them with all the others.
    if not (headers := [result for result in results if isinstance(result, Header)]):
        raise InputError(*_problems(column, results))

    ((commonest, _),) = Counter(header.size for header in headers).most_common(1)
    height, width, *given = shape or _capped(commonest)
    channels = given[0] if given else 1 if all(header.is_grey for header in headers) else 3
    fitted = ImageInput(shape=(height, width, channels), commonest_size=commonest)
    return _scaled(fitted, scale, locate("scale"))


def encode_images(column: Column, fitted: ImageInput) -> np.ndarray:
    """Every row's pixels, as uint8."""
    from netcli.datasets.images.decoding import attempt_each, read_pixels

    paths = image_paths(column.file, column.texts())
    pixels = _allocated(len(paths), fitted.shape, column.file)

    def read(row: int) -> None:
        pixels[row] = read_pixels(paths[row], fitted.shape)

    if problems := _problems(column, attempt_each(read, len(paths))):
        raise InputError(*problems)
    return pixels


def encode_pixels(images: np.ndarray, fitted: ImageInput, file: str) -> np.ndarray:
    """Images that are already decoded, for a model that was trained on files."""
    from netcli.datasets.images.decoding import fit_pixels

    has_channels = images.ndim == 4 and images.shape[-1] in CHANNELS
    is_grey = images.ndim == 3 and images.shape[-1] > max(CHANNELS)  # and not one colour image
    if images.dtype != np.uint8 or not (has_channels or is_grey):
        raise input_error(
            f"the training data were image files, but these are {images.dtype} of {images.shape}",
            Place(file),
            help="give files, or uint8 pixels of shape (images, height, width, channels)",
        )
    return np.stack([fit_pixels(image, fitted.shape) for image in images])


def image_paths(source: str, texts: Sequence[str]) -> list[Path]:
    """A folder's own paths are exact. A table's start beside it, and may come from Windows."""
    if Path(source).is_dir():
        return [Path(source, text) for text in texts]
    folder = Path(source).parent
    return [folder / text.replace("\\", "/") for text in texts]


def _capped(size: Size) -> list[int]:
    factor = min(1, LONGEST_SIDE / max(size))
    return [max(1, round(side * factor)) for side in size]


def _scaled(fitted: ImageInput, scale: float | Moments | None, place: Place | None) -> ImageInput:
    if not isinstance(scale, Moments):
        return fitted.model_copy(update={"divisor": scale or fitted.divisor})
    channels, count = fitted.shape[-1], max(len(scale.mean), len(scale.std))
    if count not in (1, channels):
        raise input_error(
            f"`scale` is for {count} channels, but these images have {channels}",
            place,
            help="give one number for each channel, or set the channels in `shape`",
        )
    return fitted.model_copy(update={"mean": scale.mean, "std": scale.std})


def _allocated(count: int, shape: ImageShape, file: str) -> np.ndarray:
    try:
        return np.empty((count, *shape), dtype=np.uint8)
    except (MemoryError, ValueError):
        raise input_error(
            f"{counted(count, 'image')} of shape {list(shape)} need "
            f"{count * math.prod(shape) / 1e9:,.0f} GB, which is more memory than there is",
            Place(file),
            help="set a smaller `shape`",
        ) from None


def _problems(column: Column, results: Sequence[object]) -> list[Problem]:
    """One for each of the first rows whose result is an error, and a count of the rest."""
    failed = [row for row, result in enumerate(results) if isinstance(result, Exception)]
    named = failed[:MAX_NAMED]
    problems = [_problem(column.take(np.array([row])), str(results[row])) for row in named]
    if others := len(failed) - len(named):
        message = f"{counted(others, 'more image')} cannot be read"
        problems.append(Problem(message, Place(column.file)))
    return problems


def _problem(cell: Column, cause: str) -> Problem:
    if cell.missing[0]:
        message = f"{quoted(cell.name)} names no image here"
        return Problem(message, cell.place(0), help="fill the cell, or remove the row")
    (path,) = image_paths(cell.file, cell.texts())
    hint = "replace or remove it"
    if not os.path.lexists(path):
        hint = "a table's paths start from the folder that holds the table"
    return Problem(f"the image {quoted(str(path), most=300)} {cause}", cell.place(0), help=hint)
