"""Random image augmentation, built as a graph so that it runs inside the training step.

The geometric transforms only change coordinates. A single gather then reads the pixels.
"""

from dataclasses import dataclass

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.ops.gather_scatter import gather_rows, positions
from netcli.spec.images import AugmentSpec

# The amount that `true` means, as a fraction of the shorter side.
DEFAULT_SHARES = {"crop": 1 / 8, "shift": 1 / 16, "cutout": 1 / 4}


def augmented(x: Node, spec: AugmentSpec) -> Node:
    """Augment each image of `x`, of shape (batch, height, width, channels), independently.

    The order is rotate, flip, shift, crop, cutout.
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
    down, across = _Axis.of(batch, height), _Axis.of(batch, width)
    blanks = []
    if spec.cutout:
        size = _pixels("cutout", spec.cutout, side)
        blanks.append(down.within_stretch(size)[:, :, None] & across.within_stretch(size)[:, None])
    if isinstance(spec.crop, float):
        down, across = down.zoomed(spec.crop), across.zoomed(spec.crop)
    elif spec.crop:
        most = _pixels("crop", spec.crop, side)
        down, across = down.moved(most), across.moved(most)
        blanks.append(down.is_outside[:, :, None] | across.is_outside[:, None])
    if spec.shift:
        most = _pixels("shift", spec.shift, side)
        down, across = down.moved(most), across.moved(most)
    if spec.flip in ("vertical", "both"):
        down = down.mirrored(_coin(batch))
    if spec.flip in ("horizontal", "both"):
        across = across.mirrored(_coin(batch))

    if spec.flip or spec.rotate or spec.crop or spec.shift:
        x = _gathered(x, _turned(down, across) if spec.rotate else _offsets(down, across))
    for is_blank in blanks:
        x = ops.where(is_blank[..., None], ops.zeros_like(x), x)
    return x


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
    def nearest(self) -> Node:
        """The source indices, clamped to the image."""
        return ops.clip(self.sources, 0, self.length - 1)

    def moved(self, most: int) -> "_Axis":
        return _Axis(self.sources + self._draw(-most, most))

    def mirrored(self, is_mirrored: Node) -> "_Axis":
        return _Axis(ops.where(is_mirrored, self.length - 1 - self.sources, self.sources))

    def zoomed(self, share: float) -> "_Axis":
        """Stretch a random window of `fraction` of the axis over all of it, by nearest pixel."""
        kept = max(1, round(share * self.length))
        within = (2 * self.sources + 1) * kept // (2 * self.length)
        return _Axis(within + self._draw(0, self.length - kept))

    def within_stretch(self, size: int) -> Node:
        """Return a mask of the positions inside a random window of `size` pixels."""
        start = self._draw(0, self.length - size)
        return (self.sources >= start) & (self.sources < start + size)

    def _draw(self, lowest: int, highest: int) -> Node:
        draws = ops.random_integers((self.sources.shape[0], 1), lowest, highest + 1)
        return ops.astype(draws, np.int32)


def _pixels(name: str, amount: bool | int, side: int) -> int:
    if amount is True:
        amount = max(1, round(DEFAULT_SHARES[name] * side))
    if amount >= side:
        raise ShapeError(f"{name} must be below {side}, the images' shorter side, but is {amount}")
    return amount


def _coin(batch: int) -> Node:
    return ops.random_bernoulli((batch, 1))


def _offsets(down: _Axis, across: _Axis) -> Node:
    """Return each pixel's source index in the flattened image, as (batch, height, width)."""
    return down.nearest[:, :, None] * across.length + across.nearest[:, None]


def _turned(down: _Axis, across: _Axis) -> Node:
    """Return `_offsets` after 0 to 3 random quarter turns.

    An odd number of turns transposes the image and mirrors one axis.
    """
    batch = down.sources.shape[0]
    is_odd, is_half = _coin(batch), _coin(batch)
    down, across = down.mirrored(is_half), across.mirrored(is_half != is_odd)
    down_stride = ops.astype(ops.where(is_odd, 1, down.length), np.int32)
    across_stride = down.length + 1 - down_stride
    return (down.nearest * down_stride)[:, :, None] + (across.nearest * across_stride)[:, None]


def _gathered(x: Node, offsets: Node) -> Node:
    batch, height, width, channels = x.shape
    pixels = ops.reshape(x, (batch, height * width, channels))
    return ops.reshape(gather_rows(pixels, ops.reshape(offsets, (batch, -1))), x.shape)
