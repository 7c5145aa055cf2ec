"""Writing predicted masks as PNG files, in the training masks' own values or colours."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from netcli.encoders import MaskTarget
from netcli.errors import Place, input_error
from netcli.inference.outputs import PredictionChunk
from netcli.readers.folders import image_paths, is_image_name, list_folder
from netcli.readers.masks import COLOUR, WHITE, channels_of
from netcli.system.atomic import atomic_write

if TYPE_CHECKING:
    from PIL.Image import Image

SIGNATURE = "netcli prediction"  # the PNG text key that holds a checksum of the pixels
STRIP_VALUES = 2**22  # of the enlarged probabilities, at a time


def require_mask_output(out: Path, source: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise unless `out` is new, or holds nothing but earlier predictions that are unchanged.

    It is a folder, or a `.png` file if `source` is one image. `inputs` are other data to protect.
    """
    hint = "name a new folder"
    if is_image_name(out.name) and not (out.suffix == ".png" and is_image_name(source.name)):
        raise input_error(f"cannot write masks to {out}", help=f"{hint}, or for one image a .png")
    for folder in (x for x in (source, *inputs) if x.is_dir()):
        if out.resolve().is_relative_to(folder.resolve()):
            message = f"{out} is within {folder}, where the masks would be read as data"
            raise input_error(message, help=f"{hint} outside it")
    existing = [out] if os.path.lexists(out) else []
    if out.is_dir() and out.suffix != ".png":
        contents = list_folder(out)
        existing = [out / name for name in contents.images]
    elif existing and out.suffix != ".png":
        raise input_error(f"cannot write masks into {out}, which is a file", help=hint)
    if other := next((path for path in existing if not _is_prediction(path)), None):
        message = f"the masks could overwrite {other}, which is not an earlier prediction"
        raise input_error(message, help=hint)


def write_masks(
    chunks: Iterable[PredictionChunk],
    target: MaskTarget,
    source: Path,
    out: Path,
    threshold: float | None = None,
) -> int:
    """Write a mask for each image of `source`, at its size and under its name. Return how many."""
    from netcli.readers.images import read_header

    taken: set[str] = set()
    for chunk in chunks:
        if "path" not in chunk.ids:
            message = "these rows name no image files to write masks for"
            raise input_error(message, Place(str(source)), help="write the arrays to an .npz")
        names = chunk.ids["path"].tolist()
        for row, path in enumerate(image_paths(str(source), names)):
            planes = [chunk.values[f"probability_{label}"][row] for label in target.classes]
            indices = _decide_at_size(planes, read_header(path).size, target, threshold)
            name = _free_name(names[row], taken)
            _save(_mask_image(indices, target), out if out.suffix == ".png" else out / name)
    return len(taken)


def _decide_at_size(
    planes: list[np.ndarray], size: tuple[int, int], target: MaskTarget, threshold: float | None
) -> np.ndarray:
    """Enlarge each class's probabilities before deciding, so that edges are not steps."""
    from PIL import Image

    images, (height, width) = [Image.fromarray(np.ascontiguousarray(x)) for x in planes], size
    decided, scale = np.empty(size, np.int32), images[0].height / height
    step = max(1, STRIP_VALUES // (width * len(planes)))
    for top in range(0, height, step):
        rows = min(step, height - top)
        box = (0, top * scale, images[0].width, min((top + rows) * scale, images[0].height))
        strips = [
            np.asarray(x.resize((width, rows), Image.Resampling.BILINEAR, box)) for x in images
        ]
        logits = np.log(np.maximum(np.stack(strips, -1), 1e-30))
        decided[top : top + rows] = target.decide(logits, threshold)
    return decided


def _mask_image(indices: np.ndarray, target: MaskTarget) -> "Image":
    from PIL import Image

    values = np.array([own[0] for own in target.values])
    if palette := dict(target.palette):
        colours = np.zeros((WHITE + 1, 3), np.uint8)
        colours[list(palette.values())] = channels_of(np.array(list(palette)))
        image = Image.fromarray(np.array([palette[x] for x in values.tolist()], np.uint8)[indices])
        image.putpalette(colours.tobytes())
        return image
    if values.max() >= COLOUR:
        return Image.fromarray(channels_of(values).astype(np.uint8)[indices])
    return Image.fromarray(values.astype(np.uint8 if values.max() <= WHITE else np.uint16)[indices])


def _free_name(image: str, taken: set[str]) -> str:
    """Return a relative path for an image's mask that no other has, even where case is ignored."""
    parts = PurePosixPath(image.replace("\\", "/").replace(":", "")).parts
    path = PurePosixPath(*(part for part in parts if part.strip("/") not in ("", "..")))
    name = str(path.with_suffix(".png"))
    while name.casefold() in taken:
        name = f"{name.removesuffix('.png')}_{path.suffix[1:]}.png"
    taken.add(name.casefold())
    return name


def _save(image: "Image", path: Path) -> None:
    from PIL.PngImagePlugin import PngInfo

    (text := PngInfo()).add_text(SIGNATURE, _checksum(image))
    try:
        if os.path.lexists(path) and not _is_prediction(path):  # such as in a hidden folder
            raise input_error(f"a mask would overwrite {path}", help="name a new folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            image.save(file, "PNG", pnginfo=text)
    except OSError as error:
        raise input_error(f"cannot write {path}: {error.strerror}") from None


def _checksum(image: "Image") -> str:
    return str(zlib.crc32(image.tobytes()))


def _is_prediction(path: Path) -> bool:
    """A mask that has been corrected since it was predicted is the user's own."""
    from netcli.readers.images import UnreadableError, open_image

    try:
        with open_image(path) as image:
            return SIGNATURE in image.info and image.info[SIGNATURE] == _checksum(image)
    except UnreadableError:
        return False
