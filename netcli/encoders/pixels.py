"""Choosing from training images which values are black and white, and what lies behind them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.encoders.stored import Stored
from netcli.graph import Node
from netcli.readers.column import sample_indices

BACKGROUNDS = {"white": 255, "black": 0, "grey": 128}  # in order of preference
MIN_CONTRAST = 48  # of 255, for a pixel to show against a background
MAX_HIDDEN = 0.1  # the fraction of a drawing that may have its background's colour

SAMPLED_PIXELS = 4096  # of an image
DARK = 0.1  # images that never reach this fraction of white look black
MIN_SPAN = 1 / 2  # the fraction of their range that 16-bit images must use, to do with 8 bits
TAIL = 0.01  # the fraction of the pixels, at each end, that may be outliers
OUTLIER_SPANS = 4  # they are, if they widen the range by more than this factor


class Levels(NamedTuple):
    """A summary of one image's values."""

    dtype: np.dtype
    white: int  # by convention, for that dtype
    low: float
    high: float
    sample: np.ndarray

    @staticmethod
    def of(values: np.ndarray, white: int) -> "Levels":
        """Summarise a flat array of an image's visible values."""
        sample = values[sample_indices(len(values), SAMPLED_PIXELS)]
        return Levels(values.dtype, white, float(values.min()), float(values.max()), sample)


class PixelRange(Stored):
    """Maps `low` to 0 and `high` to 255. Values beyond them are compressed, but stay in order."""

    low: float
    high: float
    includes_bytes: bool  # whether 8-bit files are mapped too, or are taken as they are

    @staticmethod
    def fit(images: Sequence[Levels], has_bright_bytes: bool) -> "PixelRange | None":
        """Return one range for all the images, so that a brighter one stays brighter.

        Return None if the range of each file's own type will do. `has_bright_bytes` says that
        there are ordinary 8-bit images besides.
        """
        if not images or _suit_their_types(images, has_bright_bytes):
            return None
        low, high = _usual_range(images)
        if low == high:
            low, high = min(low, 0), max(high, images[0].white)
        is_like_bytes = high <= 255 and (high > 1 or images[0].white > 1)
        has_bytes = any(x.dtype == np.uint8 for x in images)
        includes_bytes = has_bytes or (is_like_bytes and not has_bright_bytes)
        return PixelRange(low=low, high=high, includes_bytes=includes_bytes)

    def value_at(self, shade: int) -> float:
        """Return the value that is mapped to `shade`."""
        return self.low + (self.high - self.low) * shade / 255

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map float32 pixels. A fourth channel is opacity, and stays as it is."""
        fractions = (values - self.low) / (self.high - self.low)
        inside = fractions.clip(0, 1)
        excess = fractions - inside
        shades = 255 * (inside + np.sign(excess) * np.log1p(np.abs(excess)))
        return np.where(np.arange(values.shape[-1]) < 3, shades, values)

    def to_graph(self, values: Node) -> Node:
        fractions = (values - self.low) / (self.high - self.low)
        inside = ops.clip(fractions, 0, 1)
        excess = fractions - inside
        shades = 255 * (inside + ops.sign(excess) * ops.log1p(ops.abs(excess)))
        return ops.concat([shades[..., :3], values[..., 3:]], -1)


def hidden_fractions(pixels: np.ndarray) -> list[float]:
    """Return how much of a drawing, in RGBA bytes, each of `BACKGROUNDS` would hide."""
    colours, opacity = pixels[..., :3].astype(int), pixels[..., 3] / 255
    if not opacity.any() or opacity.min() == 1:
        return [0.0] * len(BACKGROUNDS)
    contrasts = (np.abs(colours - shade).max(axis=-1) for shade in BACKGROUNDS.values())
    return [float(np.average(x < MIN_CONTRAST, weights=opacity)) for x in contrasts]


def clearest_background(drawings: Iterable[Sequence[float]]) -> int:
    """Return the first shade against which every drawing shows, given their `hidden_fractions`."""
    worst = np.max([[MAX_HIDDEN] * len(BACKGROUNDS), *drawings], axis=0)
    return list(BACKGROUNDS.values())[int(worst.argmin())]


def _usual_range(images: Sequence[Levels]) -> tuple[float, float]:
    """Return the least and the greatest value, without outliers such as a sensor's hot pixels."""
    low, high = min(x.low for x in images), max(x.high for x in images)
    pixels = np.concatenate([x.sample for x in images], dtype=np.float64)
    usual_low, usual_high = np.quantile(pixels, [TAIL, 1 - TAIL]).tolist()
    has_outliers = 0 < OUTLIER_SPANS * (usual_high - usual_low) < high - low
    return (usual_low, usual_high) if has_outliers else (low, high)


def _suit_their_types(images: Sequence[Levels], has_bright_bytes: bool) -> bool:
    """Whether the images look right in 8 bits, each scaled from the whole range of its type."""
    if any(x.low < 0 or x.high > x.white for x in images):
        return False
    whites = {x.white for x in images}
    ranges = {white: _usual_range([x for x in images if x.white == white]) for white in whites}
    if has_bright_bytes or len(ranges) > 1:
        return all(high >= DARK * white for white, (_, high) in ranges.items())
    ((white, (low, high)),) = ranges.items()
    return not high or (
        all(x.dtype == np.uint16 for x in images) and high - low >= MIN_SPAN * white
    )
