"""`netcli generate`."""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from netcli.cli import options
from netcli.cli.console import print_json
from netcli.errors import counted, input_error

if TYPE_CHECKING:
    from netcli.checkpoints.trained import TrainedModel
    from netcli.graph import Array

TEXT_OPTIONS = ("prompt", "system", "length", "temperature", "top_k", "top_p", "stop")
IMAGE_OPTIONS = ("count", "shape")
DEFAULT_IMAGE = Path("samples.png")
PADDING = 4  # pixels around each image
GREY, MAX_GREY_ERROR = 128, 24  # the padding's colour, and a tolerance for JPEG artefacts
FORMAT_HINT = "end its name in .png, .jpg or .npy"
MIN_TILE_SIZE = 32  # pixels; smaller images are enlarged by a whole factor


@click.command(epilog='Example: netcli generate runs/gpt --prompt "ROMEO:" --temperature 0.8')
@click.argument("checkpoint", type=click.Path(path_type=Path))
@click.option(
    "--prompt", default="", metavar="TEXT", help="The text to continue, or the message to reply to."
)
@click.option(
    "--system",
    metavar="TEXT",
    help="A chat model's system message. By default that of its training.",
)
@click.option(
    "--length",
    type=click.IntRange(1, 10**7),
    default=500,
    show_default=True,
    help="The number of tokens, unless the model ends its text sooner.",
)
@options.number(
    "--temperature",
    click.FloatRange(min=0),
    default=1.0,
    help="Lower is less random; 0 always takes the most likely token.",
)
@click.option(
    "--top-k", type=click.IntRange(min=1), metavar="K", help="Sample from the K most likely tokens."
)
@options.number(
    "--top-p",
    click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Sample from the fewest likeliest tokens that together have this probability.",
)
@click.option("--stop", multiple=True, metavar="TEXT", help="End before this text. Repeatable.")
@click.option(
    "--count",
    type=click.IntRange(1, 10_000),
    default=64,
    show_default=True,
    help="The number of images.",
)
@click.option(
    "--shape",
    type=options.SHAPE,
    help="Height, width and any channels. By default the output's own shape, or a square.",
)
@click.option(
    "--seed", type=click.IntRange(0, 10**18), default=0, show_default=True, help="The random seed."
)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to save: by default text is printed, and images go to samples.png. "
    "FILE.npy keeps the numbers.",
)
@options.device_options
@options.plugins
@options.as_json
def generate(
    checkpoint: Path,
    prompt: str,
    system: str | None,
    length: int,
    temperature: float,
    top_k: int | None,
    top_p: float,
    stop: tuple[str, ...],
    count: int,
    shape: tuple[int, ...] | None,
    seed: int,
    out: Path | None,
    threads: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Sample text from a language model, or a grid of images from a generative one."""
    from netcli.backends import load_backend
    from netcli.checkpoints.trained import TrainedModel
    from netcli.cli.outputs import open_output
    from netcli.inference import generation
    from netcli.inference.sampling import Sampling, stream_text

    trained = TrainedModel.read(checkpoint)
    text = trained.model.preprocessor.text
    for name in IMAGE_OPTIONS if text else TEXT_OPTIONS:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            kind = "is a language model" if text else "is not a language model"
            raise input_error(f"--{name.replace('_', '-')} does not apply: {checkpoint} {kind}")
    if out or not text:
        _check_out(out or DEFAULT_IMAGE, trained)
    backend = load_backend(device, threads)
    if text:
        sampling = Sampling(length, temperature, top_k, top_p, [*filter(None, stop)], seed)
        pieces = stream_text(trained, backend, prompt, system, sampling)
        if not (out or as_json):
            for piece in pieces:
                click.echo(piece, nl=False)
        generated = "".join(pieces)
        if out:
            with open_output(out, "w", encoding="utf-8") as file:
                file.write(generated)
        result, message = {"text": generated}, f"Saved to {out}." if out else generated
    else:
        out = out or DEFAULT_IMAGE
        _save(generation.samples(trained, backend, count, seed), shape, out)
        result, message = {"file": str(out)}, f"Saved {counted(count, 'sample')} to {out}."
    if as_json:
        print_json(result)
    else:
        click.echo(message)


def _check_out(out: Path, trained: TrainedModel) -> None:
    from netcli.cli import outputs

    outputs.require_folder(out)
    is_text = bool(trained.model.preprocessor.text)
    if outputs.check_output(out, outputs.run_inputs(trained)):
        suffix = out.resolve().suffix.lower()
        if is_text and (suffix != ".txt" or outputs.is_config(out)):
            outputs.refuse_overwrite(out, "not plain text in a .txt file", outputs.DELETE_HINT)
        if not is_text and suffix != ".npy" and not _is_grid(out):
            outputs.refuse_overwrite(out, "not recognised as earlier samples", outputs.DELETE_HINT)
    if not is_text and out.suffix.lower() != ".npy" and not _image_format(out):
        raise input_error(f"cannot save {out}", help=FORMAT_HINT)


def _image_format(path: Path) -> str | None:
    from PIL import Image

    name = Image.registered_extensions().get(path.suffix.lower())
    return name if name in Image.SAVE else None


def _is_grid(path: Path) -> bool:
    """Return whether `path` is an image with the grey border that `_grid` draws."""
    import numpy as np
    from PIL import Image

    from netcli.readers.folders import FORMATS

    try:
        with Image.open(path, formats=list(FORMATS)) as image:
            grey = np.asarray(image.convert("L"), np.int16)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    return bool(np.abs(border - GREY).max() <= MAX_GREY_ERROR)


def _save(samples: Array, shape: tuple[int, ...] | None, out: Path) -> None:
    import numpy as np
    from PIL import Image

    from netcli.cli.outputs import open_output
    from netcli.inference.generation import image_shape

    if out.suffix.lower() == ".npy":
        with open_output(out, "wb") as file:
            np.save(file, samples)
        return
    grid = _grid(samples.reshape(-1, *image_shape(samples.shape[1:], shape)))
    image = Image.fromarray(grid.squeeze(-1) if grid.shape[-1] == 1 else grid)
    try:
        image.save(content := io.BytesIO(), _image_format(out))
    except (OSError, ValueError):  # for example, JPEG has no alpha channel
        raise input_error(f"cannot save these images as {out}", help=FORMAT_HINT) from None
    with open_output(out, "wb") as file:
        file.write(content.getvalue())


def _grid(images: Array) -> Array:
    """Tile `images` into one uint8 image with grey padding.

    0 is black and 1 is white. If any values are outside that range, all are rescaled to fit.
    """
    import numpy as np

    images = np.nan_to_num(images.astype(np.float64))
    low, high = min(images.min(), 0), max(images.max(), 1)
    zoom = max(1, MIN_TILE_SIZE // max(images.shape[1:3]))
    tiles = ((images - low) / (high - low)).repeat(zoom, 1).repeat(zoom, 2)
    columns = math.ceil(math.sqrt(len(tiles)))
    tiles = np.pad(
        tiles,
        [(0, -len(tiles) % columns), (PADDING, PADDING), (PADDING, PADDING), (0, 0)],
        constant_values=0.5,
    )
    rows = tiles.reshape(-1, columns, *tiles.shape[1:]).swapaxes(1, 2)
    grid = rows.reshape(-1, columns * tiles.shape[2], tiles.shape[3])
    return np.asarray(np.rint(255 * grid), np.uint8)
