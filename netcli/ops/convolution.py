"""Convolution, as three primitives: the forward pass, the input gradient and the kernel gradient.

They are `_conv_output`, `_conv_image` and `_conv_kernel`. The VJP of each is made of the other two,
so they can be differentiated to any order.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from netcli.graph import Array, Node, Shape, ShapeError
from netcli.graph.forms import Tuned
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import Pair, as_integer, per_axis
from netcli.ops.declare import composite, primitive
from netcli.ops.promotion import promote
from netcli.ops.windows import Padding, Slide, transposed_size, window_geometry

Geometry = tuple[Slide, ...]


def _taps(geometry: Geometry) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
    """Yield each kernel position, and the slice of the padded images that it multiplies."""
    for tap in itertools.product(*(range(slide.size) for slide in geometry)):
        starts = [(cell * s.dilation, s) for cell, s in zip(tap, geometry, strict=True)]
        yield tap, (np.s_[:], *(slice(i, i + s.count * s.stride, s.stride) for i, s in starts))


def _pad(x: Array, geometry: Geometry) -> Array:
    return np.pad(x, [(0, 0), *((slide.before, slide.after) for slide in geometry), (0, 0)])


def _split_groups(x: Array, groups: int) -> Array:
    """Reshape (..., channels) to (groups, all other axes, channels per group)."""
    return x.reshape(int(np.prod(x.shape[:-1])), groups, x.shape[-1] // groups).swapaxes(0, 1)


def _merge_groups(x: Array, leading: Shape) -> Array:
    """Undo `_split_groups`."""
    return x.swapaxes(0, 1).reshape(*leading, x.shape[0] * x.shape[2])


def _output_reference(x: Array, kernel: Array, geometry: Geometry, groups: int) -> Array:
    x = _pad(x, geometry)
    total: Any = sum(
        _split_groups(x[patch], groups) @ _split_groups(kernel[tap], groups)
        for tap, patch in _taps(geometry)
    )
    return _merge_groups(total, (len(x), *(slide.count for slide in geometry)))


def _image_reference(output: Array, kernel: Array, geometry: Geometry, groups: int) -> Array:
    shape = (len(output), *(slide.length for slide in geometry), kernel.shape[-2] * groups)
    x = _pad(np.zeros(shape, output.dtype), geometry)
    for tap, patch in _taps(geometry):
        contribution = _split_groups(output, groups) @ _split_groups(kernel[tap], groups).mT
        x[patch] += _merge_groups(contribution, output.shape[:-1])
    return x[(np.s_[:], *(slice(slide.before, slide.before + slide.length) for slide in geometry))]


def _kernel_reference(x: Array, output: Array, geometry: Geometry, groups: int) -> Array:
    x = _pad(x, geometry)
    taps = [
        _split_groups(x[patch], groups).mT @ _split_groups(output, groups)
        for _, patch in _taps(geometry)
    ]
    stacked = np.stack([_merge_groups(tap, tap.shape[1:2]) for tap in taps])
    return stacked.reshape(*(slide.size for slide in geometry), *stacked.shape[1:])


@primitive(
    reference=_output_reference,
    form=Tuned(),
    pullback=lambda cotangent, result, x, kernel, **options: [
        _conv_image(cotangent, kernel, **options),
        _conv_kernel(x, cotangent, **options),
    ],
)
def _conv_output(x: Node, kernel: Node, /, geometry: Geometry, groups: int) -> Node:
    shape = (x.shape[0], *(slide.count for slide in geometry), kernel.shape[-1])
    return Node.of(_conv_output, [x, kernel], shape, x.dtype, geometry=geometry, groups=groups)


@primitive(
    reference=_image_reference,
    form=Tuned(),
    pullback=lambda cotangent, result, output, kernel, **options: [
        _conv_output(cotangent, kernel, **options),
        _conv_kernel(cotangent, output, **options),
    ],
)
def _conv_image(output: Node, kernel: Node, /, geometry: Geometry, groups: int) -> Node:
    shape = (output.shape[0], *(slide.length for slide in geometry), kernel.shape[-2] * groups)
    inputs = [output, kernel]
    return Node.of(_conv_image, inputs, shape, output.dtype, geometry=geometry, groups=groups)


@primitive(
    reference=_kernel_reference,
    form=Tuned(),
    pullback=lambda cotangent, result, x, output, **options: [
        _conv_image(output, cotangent, **options),
        _conv_output(x, cotangent, **options),
    ],
)
def _conv_kernel(x: Node, output: Node, /, geometry: Geometry, groups: int) -> Node:
    shape = (*(slide.size for slide in geometry), x.shape[-1] // groups, output.shape[-1])
    return Node.of(_conv_kernel, [x, output], shape, x.dtype, geometry=geometry, groups=groups)


conv_output, conv_image, conv_kernel = _conv_output, _conv_image, _conv_kernel


def with_bias(name: str, output: Node, bias: Node | None) -> Node:
    if bias is not None and bias.shape != output.shape[-1:]:
        raise ShapeError(f"{name} needs a bias of shape {output.shape[-1:]}, but got {bias.shape}")
    return output if bias is None else output + bias


def _check_operands(
    name: str, x: Node, kernel: Node, ndim: int, groups: int, transposed: bool
) -> list[Node]:
    shapes = f"images of shape {x.shape} and a kernel of shape {kernel.shape}"
    if x.ndim != ndim or kernel.ndim != ndim:
        raise ShapeError(f"{name} needs {ndim} axes in each, but got {shapes}")
    channels = kernel.shape[-1] if transposed else kernel.shape[-2] * groups
    if groups < 1 or x.shape[-1] != channels or kernel.shape[-1] % groups:
        raise ShapeError(f"{name} cannot match the channels of {shapes}, in {groups} group(s)")
    return promote([x, kernel], "float")


def _convolve(
    name: str, ndim: int, x: Node, kernel: Node, bias: Node | None, groups: int, *window: Any
) -> Node:
    groups = as_integer(name, "the groups", groups)
    x, kernel = _check_operands(name, x, kernel, ndim, groups, transposed=False)
    geometry = window_geometry(name, x.shape[1:-1], kernel.shape[:-2], *window)
    return with_bias(name, _conv_output(x, kernel, geometry, groups), bias)


def _convolve_transposed(
    name: str,
    ndim: int,
    x: Node,
    kernel: Node,
    bias: Node | None,
    groups: int,
    output_size: Pair | None,
    *window: Any,
) -> Node:
    groups = as_integer(name, "the groups", groups)
    x, kernel = _check_operands(name, x, kernel, ndim, groups, transposed=True)
    counts, size = x.shape[1:-1], kernel.shape[:-2]
    if output_size is None:
        image = transposed_size(name, counts, size, *window)
    else:
        image = per_axis(name, "the output size", output_size, len(counts))
    geometry = window_geometry(name, image, size, *window)
    if (found := tuple(slide.count for slide in geometry)) != counts:
        raise ShapeError(f"{name} cannot reach {image} from {counts}: it convolves to {found}")
    return with_bias(name, _conv_image(x, kernel, geometry, groups), bias)


@composite(
    samples=[
        Sample(normal(2, 5, 6, 3), normal(3, 3, 3, 19), normal(19), padding="same"),
        Sample(normal(1, 7, 6, 1), normal(2, 3, 1, 2), stride=2, padding="same"),
        Sample(normal(2, 7, 8, 4), normal(2, 2, 2, 6), stride=(1, 3), dilation=2, groups=2),
    ]
)
def conv2d(
    x: Node,
    kernel: Node,
    /,
    bias: Node | None = None,
    stride: Pair = 1,
    padding: Padding = "valid",
    dilation: Pair = 1,
    groups: int = 1,
) -> Node:
    """Cross-correlate NHWC images with an HWIO kernel, where I is `channels / groups`.

    `padding` is `valid`; `same`, for `ceil(n / stride)` outputs with any odd padding at the end; or
    widths: one number, one for each axis, or a (before, after) pair for each.
    """
    return _convolve("conv2d", 4, x, kernel, bias, groups, stride, padding, dilation)


@composite(
    samples=[
        Sample(normal(2, 9, 3), normal(3, 3, 5), normal(5), padding="causal", dilation=2),
        Sample(normal(1, 8, 4), normal(2, 1, 4), stride=2, padding=1, groups=4),
    ]
)
def conv1d(
    x: Node,
    kernel: Node,
    /,
    bias: Node | None = None,
    stride: int = 1,
    padding: Padding = "valid",
    dilation: int = 1,
    groups: int = 1,
) -> Node:
    """`conv2d` over one axis, NWC with WIO. `padding` may also be `causal`: all at the start."""
    return _convolve("conv1d", 3, x, kernel, bias, groups, stride, padding, dilation)


@composite(
    samples=[
        Sample(normal(2, 3, 4, 3), normal(3, 3, 5, 3), normal(5), stride=2, padding="same"),
        Sample(normal(1, 2, 3, 4), normal(2, 2, 1, 4), stride=2, groups=2, output_size=(5, 6)),
    ]
)
def conv_transpose2d(
    x: Node,
    kernel: Node,
    /,
    bias: Node | None = None,
    stride: Pair = 1,
    padding: Padding = "valid",
    dilation: Pair = 1,
    groups: int = 1,
    output_size: Pair | None = None,
) -> Node:
    """The adjoint of `conv2d` with the same kernel, which is therefore HWOI.

    By default `same` gives `n * stride` outputs, and other padding the smallest size that fits.
    """
    window = stride, padding, dilation
    return _convolve_transposed(
        "conv_transpose2d", 4, x, kernel, bias, groups, output_size, *window
    )


@composite(
    samples=[
        Sample(normal(2, 4, 3), normal(3, 5, 3), normal(5), stride=2, padding="same"),
        Sample(normal(1, 4, 2), normal(2, 3, 2), stride=3, padding=1, dilation=2),
    ]
)
def conv_transpose1d(
    x: Node,
    kernel: Node,
    /,
    bias: Node | None = None,
    stride: int = 1,
    padding: Padding = "valid",
    dilation: int = 1,
    groups: int = 1,
    output_size: int | None = None,
) -> Node:
    """`conv_transpose2d` over one axis, NWC with WOI."""
    window = stride, padding, dilation
    return _convolve_transposed(
        "conv_transpose1d", 3, x, kernel, bias, groups, output_size, *window
    )
