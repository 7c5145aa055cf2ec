"""The three faces of convolution, as contractions over an image's windows or as plain loops."""

from dataclasses import replace

from netcli import ops
from netcli.backends.cpu.lowering.products import contract
from netcli.compiler.channels import by_group, example_face, joined
from netcli.compiler.fusion import copied
from netcli.graph import Node, Op, Rules
from netcli.ops.convolution import Geometry, conv_image, conv_kernel, conv_output
from netcli.ops.slicing import pad_or_crop
from netcli.ops.windows import fold_windows, pad_image, windows

FEW_CHANNELS = 8  # as columns, they would leave a tile's vectors part empty

convolutions = Rules()


def _is_depthwise(node: Node, face: Op[Node]) -> bool:
    """Whether it is that face, with one channel in and one out for each of several groups."""
    if node.op is not face:
        return False
    groups = node.attributes["groups"]
    return groups > 1 and all(x.shape[-1] == groups for x in (node, *node.inputs))


def _stored_windows(x: Node, geometry: Geometry) -> Node:
    """Padded once, so that each of a pixel's many reads need not test for the edge."""
    framed = pad_image(x, geometry)
    return windows(x if framed is x else copied(framed), [slide.unpadded for slide in geometry])


def _over_cells(output: Node) -> Node:
    """With an axis of length 1 for each of a window's, to broadcast beside `windows`."""
    return ops.reshape(output, (*output.shape[:-1], *[1] * (output.ndim - 2), output.shape[-1]))


@convolutions.rule(example=example_face("output", channels=2))
def depthwise_output(node: Node) -> Node | None:
    """Channels that never mix make no product: they fill the vectors of a plain loop."""
    if not _is_depthwise(node, conv_output):
        return None
    x, kernel = node.inputs
    terms = _stored_windows(x, node.attributes["geometry"]) * kernel[..., 0, :]
    return ops.sum(terms, range(x.ndim - 1, terms.ndim - 1))


@convolutions.rule(example=example_face("kernel", channels=2))
def depthwise_kernel(node: Node) -> Node | None:
    """Each cell's gradient is a sum over the windows."""
    if not _is_depthwise(node, conv_kernel):
        return None
    x, output = node.inputs
    terms = _stored_windows(x, node.attributes["geometry"]) * _over_cells(output)
    return ops.reshape(ops.sum(ops.sum(terms, range(1, x.ndim - 1)), 0), node.shape)


@convolutions.rule(example=example_face("image", channels=2))
def strided_depthwise_image(node: Node) -> Node | None:
    """Each window's share is laid back where it came from."""
    if not _is_depthwise(node, conv_image):
        return None
    (output, kernel), geometry = node.inputs, node.attributes["geometry"]
    if not _is_strided(geometry):
        return None
    return fold_windows(_over_cells(output) * kernel[..., 0, :], geometry)


@convolutions.rule(example=example_face("output"))
def windows_as_rows(node: Node) -> Node | None:
    if node.op is not conv_output:
        return None
    (x, kernel), groups = node.inputs, node.attributes["groups"]
    patches = windows(x, node.attributes["geometry"])
    return joined(contract(by_group(patches, groups), by_group(kernel, groups), stacked=1))


@convolutions.rule(example=example_face("kernel"))
def windows_as_depth(node: Node) -> Node | None:
    """Each cell of the kernel is a row."""
    if node.op is not conv_kernel:
        return None
    (x, output), groups = node.inputs, node.attributes["groups"]
    patches = by_group(windows(x, node.attributes["geometry"]), groups)
    cells = ops.permute_dims(patches, (0, *range(x.ndim, patches.ndim), *range(1, x.ndim)))
    return joined(contract(cells, by_group(output, groups), stacked=1))


@convolutions.rule(example=example_face("image"))
def windows_as_columns(node: Node) -> Node | None:
    """One product gives every window's share, and no zeros between the strides are multiplied."""
    if node.op is not conv_image:
        return None
    (output, kernel), groups = node.inputs, node.attributes["groups"]
    geometry = node.attributes["geometry"]
    if not _is_strided(geometry) and (groups > 1 or node.shape[-1] >= FEW_CHANNELS):
        return None
    columns = ops.matrix_transpose(by_group(ops.reshape(kernel, (-1, kernel.shape[-1])), groups))
    shares = contract(by_group(output, groups), columns, stacked=1)
    return fold_windows(
        joined(ops.reshape(shares, shares.shape[:-1] + kernel.shape[:-1])), geometry
    )


@convolutions.rule(example=example_face("image", channels=2, stride=1))
def convolve_backwards(node: Node) -> Node | None:
    """With no stride, the image is the output convolved with the kernel turned end over end."""
    if node.op is not conv_image:
        return None
    (output, kernel), groups = node.inputs, node.attributes["groups"]
    framed, back = backwards(output, node.attributes["geometry"])
    return conv_output(framed, _turned(kernel, groups), back, groups)


def _is_strided(geometry: Geometry) -> bool:
    return any(slide.stride > 1 for slide in geometry)


def backwards(output: Node, geometry: Geometry) -> tuple[Node, Geometry]:
    """The output, cropped of what only saw padding, and the windows that lead back to the image."""
    widths = [(slide.reach - 1 - slide.before, slide.reach - 1 - slide.after) for slide in geometry]
    cropped = pad_or_crop(output, [(0, 0), *((min(a, 0), min(b, 0)) for a, b in widths), (0, 0)])
    axes = zip(geometry, cropped.shape[1:-1], widths, strict=True)
    return cropped, tuple(
        replace(slide, length=length, before=max(before, 0), after=max(after, 0))
        for slide, length, (before, after) in axes
    )


def _turned(kernel: Node, groups: int = 1) -> Node:
    """End over end, with its inputs and outputs exchanged."""
    flipped = by_group(ops.flip(kernel, range(kernel.ndim - 2)), groups)
    return joined(ops.matrix_transpose(flipped))
