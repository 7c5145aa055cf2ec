"""Decoding image files with Pillow."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import PIL
from PIL import ExifTags, Image, ImageOps

from netcli.errors import listed
from netcli.readers.folders import FORMATS, MAX_PIXELS
from netcli.system.threads import thread_map

FILES_PER_TASK = 16
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by channels

Size = tuple[int, int]  # height, width
ImageShape = tuple[int, int, int]  # height, width, channels
Result = TypeVar("Result")


class UnreadableError(Exception):
    """An image cannot be read. The message says why, in words that follow the file's name."""


@dataclass(frozen=True)
class ImageHeader:
    size: Size  # when upright
    is_grey: bool


def read_header(path: Path) -> ImageHeader:
    with _open_image(path) as image:
        # A PNG may keep its EXIF after the pixels, and the plain `getexif` would decode them all.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        is_turned = orientation in SIDEWAYS and image.format != "TIFF"  # Pillow turns those itself
        width, height = image.size
        return ImageHeader((width, height) if is_turned else (height, width), _is_grey(image))


def read_pixels(path: Path, shape: ImageShape) -> np.ndarray:
    """Return the image as uint8 of `shape`: upright, stretched, and with white behind it."""
    with _open_image(path) as image:
        side = 2 * max(shape[:2])
        image.draft(None, (side, side))  # a JPEG decodes much faster at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        return _resize(image, shape)


def content_digest(path: Path) -> bytes:
    """Return a digest that is the same for copies of an image, also in another lossless format."""
    with _open_image(path) as image:
        if image.format == "JPEG":  # slow to decode, and saving it again would change its pixels
            return hashlib.sha256(path.read_bytes()).digest()
        is_deep = image.mode.startswith(("I", "F"))
        return hashlib.sha256((image if is_deep else image.convert("RGBA")).tobytes()).digest()


def resize_pixels(pixels: np.ndarray, shape: ImageShape) -> np.ndarray:
    """Return decoded pixels as `read_pixels` would give them from a lossless file."""
    return _resize(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels), shape)


def _resize(image: Image.Image, shape: ImageShape) -> np.ndarray:
    height, width, channels = shape
    image = _to_mode(_to_8_bits(image), MODES[channels])
    image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(image).reshape(shape)


def try_each(read: Callable[[int], Result], count: int) -> list[Result | UnreadableError]:
    """Call `read` for each index on several threads. A failure gives its error as the result."""

    def attempt(index: int) -> Result | UnreadableError:
        try:
            return read(index)
        except UnreadableError as error:
            return UnreadableError(str(error))  # without the traceback, which holds the pixels

    def run(indices: Sequence[int]) -> list[Result | UnreadableError]:
        return [attempt(index) for index in indices]

    tasks = [range(count)[at : at + FILES_PER_TASK] for at in range(0, count, FILES_PER_TASK)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about odd metadata, and large images
        return [result for results in thread_map(run, tasks) for result in results]


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    too_large = f"has more than {MAX_PIXELS:,} pixels"
    try:
        with Image.open(path, formats=list(FORMATS)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableError(too_large)
            yield image
    except UnreadableError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableError(too_large) from None
    except MemoryError:
        raise UnreadableError("needs more memory than there is") from None
    except FileNotFoundError:
        raise UnreadableError("does not exist") from None
    except PIL.UnidentifiedImageError:
        raise UnreadableError(f"is damaged, or is not {listed(FORMATS, 'or')}") from None
    except Exception as error:  # Pillow's decoders raise many kinds, even SyntaxError
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableError(f"cannot be read: {error.strerror}") from None
        raise UnreadableError("is cut short or damaged") from None


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        return bool((colours == colours[:, :1]).all())
    return Image.getmodebase(image.mode) == "L"


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deeper pixels down. Pillow's own conversion would clip them all to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableError(f"has values outside 0 to {white:,}")
    return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))


def _to_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)
