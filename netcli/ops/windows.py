"""Sliding windows over images: their geometry, `unfold` (im2col) and `fold` (col2im)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, Shape, ShapeError, uniform
from netcli.graph.forms import Read, Source, View, guard_bounds
from netcli.graph.index import Index
from netcli.ops.arguments import Pair, as_integers, per_axis, replace_at
from netcli.ops.declare import composite, primitive
from netcli.ops.slicing import pad_or_crop

Padding = str | int | Sequence[int | Sequence[int]]


@dataclass(frozen=True)
class Slide:
    """The geometry of a sliding window along one axis of `length`, padded `before` and `after`."""

    length: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """The window's effective size, including dilation."""
        return (self.size - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        """The number of window positions, which is the output length."""
        return (self.before + self.length + self.after - self.reach) // self.stride + 1

    @property
    def unpadded(self) -> "Slide":
        """The same windows, over an axis that has been padded already."""
        return Slide(self.before + self.length + self.after, self.size, self.stride, self.dilation)


def _unchecked_geometry(
    name: str, image: Shape, size: Pair, stride: Pair, padding: Padding, dilation: Pair
) -> tuple[Slide, ...]:
    sizes = per_axis(name, "the window", size, len(image))
    strides = per_axis(name, "the stride", stride, len(image))
    dilations = per_axis(name, "the dilation", dilation, len(image))
    bare = map(Slide, image, sizes, strides, dilations)
    paddings: Any = padding.tolist() if isinstance(padding, np.ndarray) else padding
    if isinstance(paddings, str) or not isinstance(paddings, Sequence):
        paddings = [paddings] * len(image)
    if len(image) == 1 and len(paddings) == 2:  # before and after
        paddings = [paddings]
    if len(paddings) != len(image):
        raise ShapeError(f"{name} needs padding for {len(image)} axes, but got {padding}")
    return tuple(_with_padding(name, *pair) for pair in zip(bare, paddings, strict=True))


def window_geometry(
    name: str, image: Shape, size: Pair, stride: Pair, padding: Padding, dilation: Pair = 1
) -> tuple[Slide, ...]:
    """Return a `Slide` for each axis of `image`, after checking that the window fits."""
    result = _unchecked_geometry(name, image, size, stride, padding, dilation)
    if any(slide.count < 1 or slide.length < 1 for slide in result):
        reach = tuple(slide.reach for slide in result)
        raise ShapeError(f"{name}'s window of {reach} does not fit in an image of {image}")
    return result


def transposed_size(
    name: str, counts: Shape, size: Pair, stride: Pair, padding: Padding, dilation: Pair
) -> Shape:
    """Return the image size that gives `counts` windows: the largest if `same`, else the least."""
    return tuple(
        slide.length * slide.stride
        if isinstance(padding, str) and padding == "same"
        else (slide.length - 1) * slide.stride + slide.reach - slide.before - slide.after
        for slide in _unchecked_geometry(name, counts, size, stride, padding, dilation)
    )


def _with_padding(name: str, slide: Slide, padding: str | int | Sequence[int]) -> Slide:
    if padding == "valid":
        widths: Sequence[int] = (0, 0)
    elif padding == "same":
        last_start = (slide.length - 1) // slide.stride * slide.stride
        total = max(last_start + slide.reach - slide.length, 0)
        widths = (total // 2, total - total // 2)
    elif padding == "causal":
        widths = (slide.reach - 1, 0)
    else:
        widths = () if isinstance(padding, str) else as_integers(name, "the padding", padding)
        if len(widths) not in (1, 2) or min(widths) < 0:
            raise ShapeError(f"{name}'s padding is valid, same or numbers, but got {padding}")
    return Slide(slide.length, slide.size, slide.stride, slide.dilation, widths[0], widths[-1])


def _cells(slide: Slide) -> Array:
    starts = np.arange(slide.count)[:, None] * slide.stride
    return starts + np.arange(slide.size) * slide.dilation


def _unfold_source(at: Sequence[Index], x: Node, axis: int, slide: Slide) -> Read:
    cell = at[axis] * slide.stride + at[axis + 1] * slide.dilation
    return Read(x, [*at[:axis], cell, *at[axis + 2 :]])


@primitive(
    reference=lambda x, axis, slide: np.take(x, _cells(slide), axis),
    form=View(_unfold_source),
    pullback=lambda cotangent, result, x, axis, slide: [_fold(cotangent, axis, slide)],
)
def _unfold(x: Node, /, axis: int, slide: Slide) -> Node:
    """Replace `axis` with two axes: the window, and the position within it."""
    shape = replace_at(x.shape, axis, slide.count, slide.size)
    return Node.of(_unfold, [x], shape, x.dtype, axis=axis, slide=slide)


def _max_overlap(slide: Slide) -> int:
    return -(-slide.reach // slide.stride)


def _covers_reference(x: Array, axis: int, slide: Slide) -> Array:
    shape = (*x.shape[:axis], slide.length, _max_overlap(slide), *x.shape[axis + 2 :])
    result = np.zeros(shape, x.dtype)
    ranks = np.arange(slide.size) * slide.dilation // slide.stride
    np.moveaxis(result, (axis, axis + 1), (0, 1))[_cells(slide), ranks] = np.moveaxis(
        x, (axis, axis + 1), (0, 1)
    )
    return result


def _covers_source(at: Sequence[Index], x: Node, axis: int, slide: Slide) -> Source:
    latest, offset = divmod(at[axis], slide.stride)
    window = latest - at[axis + 1]
    cell, gap = divmod(offset + at[axis + 1] * slide.stride, slide.dilation)
    found = [window.clamped(slide.count), cell.clamped(slide.size)]
    covering = Read(x, [*at[:axis], *found, *at[axis + 2 :]])
    conditions = [(window, slide.count), (cell, slide.size), (gap, 1)]
    return guard_bounds(covering, conditions, Read(uniform(0, (), x.dtype), ()))


@primitive(reference=_covers_reference, form=View(_covers_source))
def _covers(x: Node, /, axis: int, slide: Slide) -> Node:
    """Regroup unfolded windows: for each input position, its value in every window over it."""
    shape = (*x.shape[:axis], slide.length, _max_overlap(slide), *x.shape[axis + 2 :])
    return Node.of(_covers, [x], shape, x.dtype, axis=axis, slide=slide)


@composite(pullback=lambda cotangent, result, x, axis, slide: [_unfold(cotangent, axis, slide)])
def _fold(x: Node, /, axis: int, slide: Slide) -> Node:
    """The adjoint of `_unfold`: put the windows back in place, adding where they overlap."""
    return ops.sum(_covers(x, axis, slide), axis + 1)


def pad_image(x: Node, geometry: Sequence[Slide], fill: float = 0) -> Node:
    return pad_or_crop(
        x, [(0, 0), *((slide.before, slide.after) for slide in geometry), (0, 0)], fill
    )


def windows(x: Node, geometry: Sequence[Slide], fill: float = 0) -> Node:
    """Unfold (batch, *positions, channels) to (batch, *windows, *window size, channels)."""
    x = pad_image(x, geometry, fill)
    for axis, slide in reversed(list(enumerate(geometry, 1))):
        x = _unfold(x, axis, slide.unpadded)
    return ops.permute_dims(x, (0, *range(1, x.ndim - 1, 2), *range(2, x.ndim - 1, 2), -1))


def fold_windows(cells: Node, geometry: Sequence[Slide]) -> Node:
    """The adjoint of `windows`: put each window back on the image, adding where they overlap."""
    axes = range(1, len(geometry) + 1)
    x = ops.permute_dims(cells, (0, *(a + n for a in axes for n in (0, len(geometry))), -1))
    for axis, slide in zip(axes, geometry, strict=True):
        x = _fold(x, axis, slide.unpadded)
    return pad_or_crop(x, [(0, 0), *((-slide.before, -slide.after) for slide in geometry), (0, 0)])
