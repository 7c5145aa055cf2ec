"""Random image augmentation, built as a graph so that it runs inside the training step.

The geometric transforms only change coordinates. A single gather then reads the pixels.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from netcli import ops
from netcli.encoders.targets.base import IGNORED
from netcli.graph import Node, ShapeError
from netcli.ops.gather_scatter import gather_rows, positions
from netcli.spec.images import AugmentSpec

# The amount that `true` means, as a fraction of the shorter side.
DEFAULT_FRACTIONS = {"crop": 1 / 8, "shift": 1 / 16, "cutout": 1 / 4}


def augment(x: Node, masks: Mapping[str, Node], spec: AugmentSpec) -> tuple[Node, dict[str, Node]]:
    """Augment each image of `x`, of shape (batch, height, width, channels), independently.

    The order is rotate, flip, shift, crop, cutout. `masks` move with the images, and a pixel that
    is blanked is ignored.
    """
    if x.ndim != 4:
        raise ShapeError(
            "augment needs images of shape (height, width, channels), but the input's shape is "
            f"{x.shape[1:]}"
        )
    batch, height, width, _ = x.shape
    if spec.rotate and height != width:
        raise ShapeError(f"rotate needs square images, but these are {height} by {width}")
    side = min(height, width)

    # Coordinates map from the output back to the input, so the last transform comes first.
    rows, columns = _Axis.of(batch, height), _Axis.of(batch, width)
    blanks = []
    if spec.cutout:
        size = _pixels("cutout", spec.cutout, side)
        blanks.append(rows.random_window(size)[:, :, None] & columns.random_window(size)[:, None])
    if isinstance(spec.crop, float):
        rows, columns = rows.zoomed(spec.crop), columns.zoomed(spec.crop)
    elif spec.crop:
        max_shift = _pixels("crop", spec.crop, side)
        rows, columns = rows.shifted(max_shift), columns.shifted(max_shift)
        blanks.append(rows.is_outside[:, :, None] | columns.is_outside[:, None])
    if spec.shift:
        max_shift = _pixels("shift", spec.shift, side)
        rows, columns = rows.shifted(max_shift), columns.shifted(max_shift)
    if spec.flip in ("vertical", "both"):
        rows = rows.flipped(_coin_flips(batch))
    if spec.flip in ("horizontal", "both"):
        columns = columns.flipped(_coin_flips(batch))

    moved = dict(masks)
    if spec.flip or spec.rotate or spec.crop or spec.shift:
        offsets = _rotated_offsets(rows, columns) if spec.rotate else _offsets(rows, columns)
        x = _gather_pixels(x, offsets)
        moved = {name: _gather_pixels(y[..., None], offsets)[..., 0] for name, y in moved.items()}
    for blank in blanks:
        x = ops.where(blank[..., None], ops.zeros_like(x), x)
        moved = {name: ops.where(blank, IGNORED, y) for name, y in moved.items()}
    return x, moved


@dataclass(frozen=True, eq=False)
class _Axis:
    """The source index of each output row, or of each output column, with shape (batch, length)."""

    sources: Node

    @staticmethod
    def of(batch: int, length: int) -> "_Axis":
        return _Axis(ops.broadcast_to(positions(length, dtype=np.int32), (batch, length)))

    @property
    def length(self) -> int:
        return self.sources.shape[1]

    @property
    def is_outside(self) -> Node:
        return (self.sources < 0) | (self.sources >= self.length)

    @property
    def clamped(self) -> Node:
        """The source indices, clamped to the image."""
        return ops.clip(self.sources, 0, self.length - 1)

    def shifted(self, max_shift: int) -> "_Axis":
        return _Axis(self.sources + self._draw(-max_shift, max_shift))

    def flipped(self, is_flipped: Node) -> "_Axis":
        return _Axis(ops.where(is_flipped, self.length - 1 - self.sources, self.sources))

    def zoomed(self, fraction: float) -> "_Axis":
        """Stretch a random window of `fraction` of the axis over all of it, by nearest pixel."""
        kept = max(1, round(fraction * self.length))
        within = (2 * self.sources + 1) * kept // (2 * self.length)
        return _Axis(within + self._draw(0, self.length - kept))

    def random_window(self, size: int) -> Node:
        """Return a mask of the positions inside a random window of `size` pixels."""
        start = self._draw(0, self.length - size)
        return (self.sources >= start) & (self.sources < start + size)

    def _draw(self, lowest: int, highest: int) -> Node:
        draws = ops.random_integers((self.sources.shape[0], 1), lowest, highest + 1)
        return ops.astype(draws, np.int32)


def _pixels(name: str, amount: bool | int, side: int) -> int:
    if amount is True:
        amount = max(1, round(DEFAULT_FRACTIONS[name] * side))
    if amount >= side:
        raise ShapeError(f"{name} must be below {side}, the images' shorter side, but is {amount}")
    return amount


def _coin_flips(batch: int) -> Node:
    return ops.random_bernoulli((batch, 1))


def _offsets(rows: _Axis, columns: _Axis) -> Node:
    """Return each pixel's source index in the flattened image, as (batch, height, width)."""
    return rows.clamped[:, :, None] * columns.length + columns.clamped[:, None]


def _rotated_offsets(rows: _Axis, columns: _Axis) -> Node:
    """Return `_offsets` after 0 to 3 random quarter turns.

    An odd number of turns transposes the image and mirrors one axis.
    """
    batch = rows.sources.shape[0]
    is_odd, is_half = _coin_flips(batch), _coin_flips(batch)
    rows, columns = rows.flipped(is_half), columns.flipped(is_half != is_odd)
    row_stride = ops.astype(ops.where(is_odd, 1, rows.length), np.int32)
    column_stride = rows.length + 1 - row_stride
    return (rows.clamped * row_stride)[:, :, None] + (columns.clamped * column_stride)[:, None]


def _gather_pixels(x: Node, offsets: Node) -> Node:
    batch, height, width, channels = x.shape
    pixels = ops.reshape(x, (batch, height * width, channels))
    return ops.reshape(gather_rows(pixels, ops.reshape(offsets, (batch, -1))), x.shape)
