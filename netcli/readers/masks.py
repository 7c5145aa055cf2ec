"""Segmentation masks: pairing them with their images, and the values of their pixels.

A pixel's *value* is an integer: a grey level or a class index as it is, or `COLOUR` plus 24 bits
of red, green and blue.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from netcli.errors import InputError, Place, Problem, counted, input_error, quoted
from netcli.readers.column import Column, TextCells
from netcli.readers.files import read_bytes
from netcli.readers.folder_layouts import pair_names
from netcli.readers.folders import FolderTable, listed_names, read_folder

MASK_HEADER = ("path", "mask")
COLOUR = 2**24
GREY = 0x010101  # times a level, this gives its colour
WHITE = 255
MAX_NAMED = 5  # files with a problem
MAX_RIPPLE = 3  # between neighbouring pixels of one class, in a JPEG file
MAX_STRETCH = 0.02  # of a mask's aspect ratio against its image's

Result = TypeVar("Result")


class Mask(NamedTuple):
    values: np.ndarray  # int32, by height and width
    is_lossy: bool
    indices: dict[int, int]  # the palette index of each value that it holds, if it has a palette


class MaskSummary(NamedTuple):
    """The values in a mask, with the fraction of its pixels that has each."""

    values: np.ndarray
    fractions: np.ndarray
    interior: np.ndarray  # the fraction that also has all four neighbours of that value
    is_lossy: bool
    indices: dict[int, int]

    @staticmethod
    def of(mask: Mask) -> "MaskSummary":
        pixels = mask.values
        values, counts = np.unique(pixels, return_counts=True)
        centre = pixels[1:-1, 1:-1]
        shades = channels_of(pixels).astype(np.int16) if mask.is_lossy else pixels[..., None]
        sides = shades[:-2, 1:-1], shades[2:, 1:-1], shades[1:-1, :-2], shades[1:-1, 2:]
        ripple = MAX_RIPPLE * mask.is_lossy
        is_inside = np.all([np.abs(x - shades[1:-1, 1:-1]) <= ripple for x in sides], axis=(0, 3))
        inside, interior = np.unique(centre[is_inside], return_counts=True)
        flat = np.zeros(len(values))
        flat[values.searchsorted(inside)] = interior
        size = pixels.size
        return MaskSummary(values, counts / size, flat / size, mask.is_lossy, mask.indices)


@dataclass(frozen=True, eq=False)
class MaskCells(TextCells):
    """Cells that name mask files within `folder`."""

    folder: Path = Path()
    labels: Mapping[int, str] = field(default_factory=dict)  # the source's names for values

    @cached_property
    def summaries(self) -> dict[str, MaskSummary]:
        found = self.read_each(self.texts, lambda _, mask: MaskSummary.of(mask))
        return dict(zip(self.texts, found, strict=True))

    def read_each(self, names: Sequence[str], use: Callable[[int, Mask], Result]) -> list[Result]:
        """Call `use` with each position and its mask. Raise for those that cannot be read."""
        from netcli.readers.images import UnreadableError, try_each  # Pillow is slow to import

        results = try_each(lambda at: use(at, read_mask(self.folder / names[at])), len(names))
        _raise_for(
            [
                Problem(f"this mask {x}", Place(str(self.folder / name)), help="replace it")
                for name, x in zip(names, results, strict=True)
                if isinstance(x, UnreadableError)
            ],
            self.folder,
        )
        return [x for x in results if not isinstance(x, UnreadableError)]


def format_value(value: int, as_colour: bool = False) -> str:
    """Write a value as `7` or as `#800000`."""
    return f"#{colour_of(value):06x}" if as_colour or value >= COLOUR else str(value)


def parse_value(text: str) -> int | None:
    """Return the value that `format_value` writes as `text`, if there is one."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text := text.strip()):
        return int(values_of(np.array(int(text[1:], 16))))
    return int(text) if re.fullmatch(r"-?[0-9]{1,7}", text) else None


def colour_of(value: int) -> int:
    return value - COLOUR if value >= COLOUR else min(max(value, 0), WHITE) * GREY


def values_of(colours: np.ndarray) -> np.ndarray:
    """Return the values of 24-bit colours. A grey has the same value in any kind of file."""
    blue = colours & 0xFF
    return np.asarray(np.where(colours == blue * GREY, blue, colours + COLOUR))


def channels_of(values: np.ndarray) -> np.ndarray:
    """Return red, green and blue along a new last axis."""
    colours = (values[..., None] >> np.array([16, 8, 0])) & 0xFF
    return np.asarray(np.where(values[..., None] >= COLOUR, colours, values[..., None]))


def read_mask(path: Path) -> Mask:
    """Read a palette's colours rather than its indices, which editors and optimisers renumber."""
    from netcli.readers.images import UnreadableError, read_indices, read_values

    is_lossy, palette_image = read_indices(path)
    if palette_image:
        indices, palette = palette_image
        table = values_of(_packed(palette))
        used = np.flatnonzero(np.bincount(indices.ravel())).tolist()
        is_blank = not table.any()
        if is_blank or len(set(table[used].tolist())) < len(used):
            return Mask(indices.astype(np.int32), False, {})
        return Mask(table[indices], False, {int(table[at]): at for at in used})
    pixels = read_values(path)
    if pixels.shape[2] == 1:
        if (pixels.dtype.kind == "f" and (pixels % 1).any()) or np.abs(pixels).max() >= COLOUR:
            raise UnreadableError("holds numbers that are not class indices")
        return Mask(pixels[..., 0].astype(np.int32), is_lossy, {})
    if pixels.dtype != np.uint8:
        raise UnreadableError("has colours of more than 8 bits a channel")
    values = values_of(_packed(pixels))
    if pixels.shape[2] == 4 and (is_clear := pixels[..., 3] < 128).any():
        values = np.where(is_clear, 0, values if values[~is_clear].any() else WHITE)
    return Mask(values.astype(np.int32, copy=False), is_lossy, {})


def resize_nearest(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Take the pixel under the centre of each new pixel."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(values.shape, shape, strict=True)
    )
    return np.asarray(values[rows[:, None], columns])


def read_mask_folders(images: Path, masks: Path, labels: Mapping[str, str]) -> FolderTable:
    """Return the path of each image that has a mask, and that of its mask."""
    if not masks.exists():
        read_bytes(masks)  # raises, with a suggestion
    if not masks.is_dir():
        message = f"the targets of a folder of images must be a folder of masks, but {masks} is not"
        raise input_error(message, help="for classes or numbers, list the images in a table")
    found, annotated = (read_folder(each, needs_classes=False) for each in (images, masks))
    names, mask_names = found.paths.texts(), annotated.paths.texts()
    owners = pair_names(names, mask_names)
    by_image = defaultdict(list)
    for mask, image in owners.items():
        by_image[image].append(mask)
    _require_one_each(by_image, names, mask_names, images, masks)
    pairs = {name: by_image[name][0] for name in names if name in by_image}
    warnings = [*found.warnings, *annotated.warnings, *_size_warnings(pairs, images, masks)]
    if alone := [name for name in names if name not in pairs]:
        warnings.append(
            f"skipped {counted(len(alone), 'image')} with no mask: {listed_names(alone)}"
        )
    if alone := [name for name in mask_names if name not in owners]:
        warnings.append(
            f"skipped {counted(len(alone), 'mask')} with no image: {listed_names(alone)}"
        )
    paths = Column.from_texts(list(pairs), MASK_HEADER[0], str(images))
    names_by_value = {at: x for key, x in labels.items() if (at := parse_value(key)) is not None}
    cells = MaskCells([*pairs.values()], np.arange(len(pairs)), False, masks, names_by_value)
    column = Column(MASK_HEADER[1], str(masks), cells, paths.lines)
    return FolderTable(paths, column, warnings, [*found.decisions, *annotated.decisions])


def _packed(channels: np.ndarray) -> np.ndarray:
    red, green, blue = (channels[..., at].astype(np.int32) for at in range(3))
    return np.asarray(red << 16 | green << 8 | blue)


def _require_one_each(
    by_image: Mapping[str, list[str]],
    names: Sequence[str],
    mask_names: Sequence[str],
    images: Path,
    masks: Path,
) -> None:
    if not by_image:
        raise input_error(
            f"no mask, such as {quoted(mask_names[0])}, is named after an image in {images}, such "
            f"as {quoted(names[0])}",
            Place(str(masks)),
            help="give each mask its image's name; the suffix may differ",
        )
    hint = "keep one mask for each image, with a value or a colour for each class"
    problems = [
        Problem(
            f"this image has several masks: {listed_names(own)}", Place(str(images / x)), help=hint
        )
        for x, own in by_image.items()
        if len(own) > 1
    ]
    _raise_for(problems, masks)


def _size_warnings(pairs: Mapping[str, str], images: Path, masks: Path) -> Iterator[str]:
    """A mask may be a scaled copy of its image. Raise for one of another shape."""
    from netcli.readers.images import read_header, try_each

    paths = [(images / image, masks / mask) for image, mask in pairs.items()]
    sizes = try_each(lambda at: [read_header(x).size for x in paths[at]], len(paths))
    problems, scaled = [], []
    for (image, mask), name, found in zip(paths, pairs.values(), sizes, strict=True):
        if not isinstance(found, list) or found[0] == found[1]:  # decoding names a damaged file
            continue
        (height, width), (own_height, own_width) = found
        if abs(own_width - own_height * width / height) <= max(MAX_STRETCH * own_width, 1):
            scaled.append(name)
            continue
        message = (
            f"this mask is {own_height} high and {own_width} wide, but its image "
            f"{quoted(str(image), most=300)} is {height} high and {width} wide"
        )
        hint = "save it at the size of its image"
        if found[0] == found[1][::-1]:
            hint = "turn it as its image is shown, which is after any EXIF orientation"
        problems.append(Problem(message, Place(str(mask)), help=hint))
    _raise_for(problems, masks)
    if scaled:
        yield (
            f"scaled {counted(len(scaled), 'mask')} to fit an image of another size: "
            f"{listed_names(scaled)}"
        )


def _raise_for(problems: Sequence[Problem], folder: Path) -> None:
    if others := max(len(problems) - MAX_NAMED, 0):
        rest = Problem(f"the same goes for {counted(others, 'more file')}", Place(str(folder)))
        problems = [*problems[:MAX_NAMED], rest]
    if problems:
        raise InputError(*problems)
