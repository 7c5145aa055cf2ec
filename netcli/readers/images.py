"""Decoding image files with Pillow."""

import hashlib
import io
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import PIL
from PIL import ExifTags, Image, ImageFile, ImageOps

from netcli.errors import listed
from netcli.readers.files import read_bytes
from netcli.readers.folders import FORMATS, MAX_PIXELS
from netcli.system.threads import thread_map

FILES_PER_TASK = 16
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by channels
LUMA = (0.299, 0.587, 0.114)  # how Pillow turns colour to grey
WHITE = 255
MAX_VALUE = 1e30  # beyond this, a floating-point pixel marks missing data
TIFF_MAGIC = (b"II*\0", b"MM\0*")
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")  # as Pillow names the layout of a file's pixels

Size = tuple[int, int]  # height, width
ImageShape = tuple[int, int, int]  # height, width, channels
ImageData = Path | bytes  # a file, or its content
Result = TypeVar("Result")


class UnreadableError(Exception):
    """An image cannot be read. The message says why, in words that follow the file's name."""


@dataclass(frozen=True)
class ImageHeader:
    size: Size  # when upright
    is_grey: bool
    is_deep: bool  # whether it has more than 8 bits a channel
    has_alpha: bool


def read_header(path: ImageData) -> ImageHeader:
    with open_image(path) as image:
        # A PNG may keep its EXIF after the pixels, and the plain `getexif` would decode them all.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        is_turned = orientation in SIDEWAYS and image.format != "TIFF"  # Pillow turns those itself
        width, height = image.size
        size = (width, height) if is_turned else (height, width)
        return ImageHeader(size, _is_grey(image), _is_deep(image), image.has_transparency_data)


def read_pixels(path: ImageData, shape: ImageShape, background: int = WHITE) -> np.ndarray:
    """Return the image as uint8 of `shape`: upright, stretched, and with `background` behind it."""
    with open_image(path) as image:
        side = 2 * max(shape[:2])
        image.draft(None, (side, side))  # a JPEG decodes much faster at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        return _resize(image, shape, background)


def content_digest(path: Path) -> bytes:
    """Return a digest that is the same for copies of an image, also in another lossless format."""
    with open_image(path) as image:
        if image.format == "JPEG":  # slow to decode, and saving it again would change its pixels
            return hashlib.sha256(path.read_bytes()).digest()
    return hashlib.sha256(read_values(path).tobytes()).digest()


def resize_pixels(pixels: np.ndarray, shape: ImageShape, background: int = WHITE) -> np.ndarray:
    """Return decoded pixels as `read_pixels` would give them from a lossless file."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    return _resize(image, shape, background)


def read_values(path: ImageData) -> np.ndarray:
    """Return the upright image with all its bits, by height, width and 1, 3 or 4 channels."""
    with open_image(path) as image:
        has_low_bytes, is_pgm = _has_low_bytes(image), image.format == "PPM" and image.mode == "I"
        if getattr(image, "use_load_libtiff", False) and image.mode in ("I", "F"):
            # libtiff has already swapped a big-endian file's bytes, and Pillow would do so again.
            _change_layout(image, lambda layout: layout.replace("B", "N"))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            values = np.asarray(image)
        else:
            channels = 4 if image.has_transparency_data else 1 if _is_grey(image) else 3
            values = np.asarray(_to_mode(image, MODES[channels], WHITE))
    if has_low_bytes:
        values = values.astype(np.uint16) << 8 | _read_low_bytes(path)[..., : values.shape[2]]
    dtype = np.uint16 if is_pgm else values.dtype.newbyteorder("=")
    return np.atleast_3d(values.astype(dtype, copy=False))


def read_indices(path: Path) -> tuple[bool, tuple[np.ndarray, np.ndarray] | None]:
    """Return whether a file is lossy and, if it has a palette, its indices and 256 colours."""
    with open_image(path) as image:
        if image.mode != "P":
            is_lossy_webp = image.format == "WEBP" and b"VP8L" not in path.read_bytes()
            return is_lossy_webp or image.format in ("JPEG", "MPO"), None
        ImageOps.exif_transpose(image, in_place=True)
        given, colours = np.reshape(image.getpalette() or [], (-1, 3)), np.zeros((256, 3), np.uint8)
        colours[: len(given)] = given
        return False, (np.asarray(image), colours)


def resize_values(
    values: np.ndarray, shape: ImageShape, background: float, missing: float
) -> np.ndarray:
    """Return `read_values`' image as float32 of `shape`. An alpha channel runs from 0 to 255."""
    height, width, channels = shape
    colours = values[..., :3].astype(np.float32)
    colours[~(np.abs(colours) < MAX_VALUE)] = missing
    alpha = values[..., 3:] / np.float32(white_of(values))
    if alpha.size and channels < 4:
        colours = colours * alpha + background * (1 - alpha)
    planes = list(np.moveaxis(colours, 2, 0))
    if channels == 1 < len(planes):
        planes = [colours @ np.array(LUMA, np.float32)]
    if channels == 4:
        planes *= 3 // len(planes)
        planes.append(WHITE * (alpha[..., 0] if alpha.size else np.ones_like(planes[0])))
    resized = [
        Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR)
        for plane in planes
    ]
    return np.broadcast_to(np.dstack(list(map(np.asarray, resized))), shape)


def visible_values(values: np.ndarray) -> np.ndarray:
    """Return the colour values of `read_values`' image that are neither transparent nor missing."""
    colours = values[values[..., 3] > 0, :3] if values.shape[2] == 4 else values
    return colours[np.abs(colours) < MAX_VALUE] if colours.dtype.kind == "f" else colours.ravel()


def white_of(values: np.ndarray) -> int:
    """Return the value that is white by convention, for this type of pixel."""
    return 1 if values.dtype.kind == "f" else WHITE if values.dtype == np.uint8 else 2**16 - 1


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
def open_image(path: ImageData) -> Iterator[Image.Image]:
    """Open an image. Any failure while it is open is an `UnreadableError`."""
    too_large = f"has more than {MAX_PIXELS:,} pixels"
    try:
        # Given a path, Pillow maps the file, and scrambles a TIFF that is stored sideways.
        opened = io.BytesIO(path) if isinstance(path, bytes) else path.open("rb")
        with opened as file, Image.open(file, formats=list(FORMATS)) as image:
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
        if (path[:4] if isinstance(path, bytes) else read_bytes(path, None, 4)) in TIFF_MAGIC:
            raise UnreadableError(
                "is damaged, or is a kind of TIFF that Pillow cannot read, such as one of float64"
            ) from None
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


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F")) or _has_low_bytes(image)


def _has_low_bytes(image: Image.Image) -> bool:
    """Whether this is colour of 16 bits, of which Pillow keeps only the high bytes."""
    tiles = getattr(image, "tile", ())
    return image.mode in ("RGB", "RGBA") and any(_DEEP_COLOUR.search(str(x[3])) for x in tiles)


def _read_low_bytes(path: ImageData) -> np.ndarray:
    """Decode 16-bit colour with the opposite byte order, so that Pillow keeps the other bytes."""
    opposite = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

    with open_image(path) as image:
        _change_layout(image, lambda layout: layout[:-1] + opposite[layout[-1]])
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGBA"))


def _change_layout(image: Image.Image, change: Callable[[str], str]) -> None:
    """Change the raw mode, such as `RGB;16B`, by which Pillow will decode an open file."""

    def changed(args: Any) -> Any:
        return change(args) if isinstance(args, str) else (change(args[0]), *args[1:])

    assert isinstance(image, ImageFile.ImageFile)
    image.tile = [tile._replace(args=changed(tile.args)) for tile in image.tile]


def _resize(image: Image.Image, shape: ImageShape, background: int) -> np.ndarray:
    height, width, channels = shape
    image = _to_mode(_to_8_bits(image), MODES[channels], background)
    image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(image).reshape(shape)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deeper pixels down. Pillow's own conversion would clip them all to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    white = white_of(values := np.asarray(image))
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableError(f"has values outside 0 to {white:,}, unlike the training images")
    return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))


def _to_mode(image: Image.Image, mode: str, background: int) -> Image.Image:
    if image.has_transparency_data and mode != "RGBA":
        behind = Image.new("RGBA", image.size, (background,) * 3)
        image = Image.alpha_composite(behind, image.convert("RGBA"))
    if image.mode == "LAB":  # which Pillow converts to nothing else
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)
