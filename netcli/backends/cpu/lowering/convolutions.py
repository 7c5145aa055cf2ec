"""Lowers convolution and its two gradients to contractions over windows, or to plain loops."""

from dataclasses import replace

from netcli import ops
from netcli.backends.cpu.lowering.products import contract
from netcli.compiler.fusion import copied
from netcli.compiler.grouped_convolution import example_convolution, merge_groups, split_groups
from netcli.graph import Node, Op, Rules
from netcli.ops.convolution import Geometry, conv_image, conv_kernel, conv_output
from netcli.ops.shapes import move_axis
from netcli.ops.slicing import pad_or_crop
from netcli.ops.windows import fold_windows, pad_image, windows

FEW_CHANNELS = 8  # as columns, they would leave a tile's vectors part empty
NARROW_GROUPS = (1, 2, 4)  # channels, of which a vector holds whole groups

convolutions = Rules()


def _is_depthwise(node: Node, role: Op[Node]) -> bool:
    """Return whether `node` is the op `role`, with several groups of one channel in and out."""
    if node.op is not role:
        return False
    groups = node.attributes["groups"]
    return groups > 1 and all(x.shape[-1] == groups for x in (node, *node.inputs))


def _has_narrow_groups(node: Node, role: Op[Node]) -> bool:
    """Return whether `node` is the op `role`, with groups that would leave a tile mostly empty."""
    if node.op is not role or (groups := node.attributes["groups"]) == 1:
        return False
    inputs, outputs = node.inputs[0].shape[-1] // groups, node.shape[-1] // groups
    return inputs in NARROW_GROUPS and outputs in NARROW_GROUPS and inputs <= 2 * outputs


def _group_windows(x: Node, geometry: Geometry, groups: int, outputs: int) -> Node:
    """Return windows as (..., a group's input, output), with each output's own group's inputs."""
    patches = _padded_windows(x, geometry)
    by_group = ops.matrix_transpose(ops.reshape(patches, (*patches.shape[:-1], groups, -1)))
    repeated = ops.broadcast_to(by_group[..., None], (*by_group.shape, outputs // groups))
    return ops.reshape(repeated, (*by_group.shape[:-1], outputs))


def _padded_windows(x: Node, geometry: Geometry) -> Node:
    """Return windows over a padded copy of `x`, so that reading them needs no bounds tests."""
    padded_image = pad_image(x, geometry)
    return windows(
        x if padded_image is x else copied(padded_image), [slide.unpadded for slide in geometry]
    )


def _add_window_axes(output: Node) -> Node:
    """Insert a unit axis for each window axis, so that `output` broadcasts against `windows`."""
    return ops.reshape(output, (*output.shape[:-1], *[1] * (output.ndim - 2), output.shape[-1]))


@convolutions.rule(example=example_convolution("output", channels=2))
def narrow_groups_output(node: Node) -> Node | None:
    """Lower a convolution with narrow groups to a plain loop, vectorised over all its outputs."""
    if not _has_narrow_groups(node, conv_output):
        return None
    x, kernel = node.inputs
    terms = _group_windows(x, **node.attributes, outputs=node.shape[-1]) * kernel
    return ops.sum(terms, range(x.ndim - 1, terms.ndim - 1))


@convolutions.rule(example=example_convolution("kernel", channels=2))
def narrow_groups_kernel(node: Node) -> Node | None:
    """Lower the kernel gradient of narrow groups to a sum over the windows."""
    if not _has_narrow_groups(node, conv_kernel):
        return None
    x, output = node.inputs
    patches = _group_windows(x, **node.attributes, outputs=node.shape[-1])
    terms = patches * _add_window_axes(output)[..., None, :]
    return ops.reshape(ops.sum(ops.sum(terms, range(1, x.ndim - 1)), 0), node.shape)


@convolutions.rule(example=example_convolution("image", channels=2))
def strided_depthwise_image(node: Node) -> Node | None:
    """Lower a strided depthwise input gradient by folding each window's contribution back."""
    if not _is_depthwise(node, conv_image):
        return None
    (output, kernel), geometry = node.inputs, node.attributes["geometry"]
    if not _is_strided(geometry):
        return None
    return fold_windows(_add_window_axes(output) * kernel[..., 0, :], geometry)


@convolutions.rule(example=example_convolution("output"))
def windows_as_rows(node: Node) -> Node | None:
    """Lower a convolution to a contraction with one row for each window."""
    if node.op is not conv_output:
        return None
    (x, kernel), groups = node.inputs, node.attributes["groups"]
    patches = windows(x, node.attributes["geometry"])
    by_group = ops.reshape(patches, (*patches.shape[:-1], groups, -1))
    left = move_axis(by_group, -2, x.ndim - 1)
    return ops.reshape(contract(left, split_groups(kernel, groups), inner=1), node.shape)


@convolutions.rule(example=example_convolution("kernel"))
def windows_as_depth(node: Node) -> Node | None:
    """Lower the kernel gradient to a contraction with one row for each kernel element."""
    if node.op is not conv_kernel:
        return None
    (x, output), groups = node.inputs, node.attributes["groups"]
    patches = split_groups(windows(x, node.attributes["geometry"]), groups)
    cells = ops.permute_dims(patches, (0, *range(x.ndim, patches.ndim), *range(1, x.ndim)))
    return merge_groups(contract(cells, split_groups(output, groups), stacked=1))


@convolutions.rule(example=example_convolution("image"))
def windows_as_columns(node: Node) -> Node | None:
    """Lower the input gradient to a product and col2im, so no zeros from strides are multiplied."""
    if node.op is not conv_image:
        return None
    (output, kernel), groups = node.inputs, node.attributes["groups"]
    geometry = node.attributes["geometry"]
    if not _is_strided(geometry) and (groups > 1 or node.shape[-1] >= FEW_CHANNELS):
        return None
    columns = ops.matrix_transpose(
        split_groups(ops.reshape(kernel, (-1, kernel.shape[-1])), groups)
    )
    patches = contract(split_groups(output, groups), columns, stacked=1)
    return fold_windows(
        merge_groups(ops.reshape(patches, patches.shape[:-1] + kernel.shape[:-1])), geometry
    )


@convolutions.rule(example=example_convolution("image", channels=2, stride=1))
def input_gradient_as_convolution(node: Node) -> Node | None:
    """Lower an unstrided input gradient to a convolution with the flipped kernel."""
    if node.op is not conv_image:
        return None
    (output, kernel), groups = node.inputs, node.attributes["groups"]
    padded_image, back = transposed_geometry(output, node.attributes["geometry"])
    flipped = _flip_kernel(kernel, groups)
    # Stored, or a loop over narrow groups would gather it again for every pixel.
    return conv_output(padded_image, copied(flipped) if groups > 1 else flipped, back, groups)


def _is_strided(geometry: Geometry) -> bool:
    return any(slide.stride > 1 for slide in geometry)


def transposed_geometry(output: Node, geometry: Geometry) -> tuple[Node, Geometry]:
    """Return `output` without what saw only padding, and the transposed convolution's geometry."""
    widths = [(slide.reach - 1 - slide.before, slide.reach - 1 - slide.after) for slide in geometry]
    cropped = pad_or_crop(output, [(0, 0), *((min(a, 0), min(b, 0)) for a, b in widths), (0, 0)])
    axes = zip(geometry, cropped.shape[1:-1], widths, strict=True)
    return cropped, tuple(
        replace(slide, length=length, before=max(before, 0), after=max(after, 0))
        for slide, length, (before, after) in axes
    )


def _flip_kernel(kernel: Node, groups: int = 1) -> Node:
    """Flip the kernel's spatial axes, and swap its input and output channels."""
    flipped = split_groups(ops.flip(kernel, range(kernel.ndim - 2)), groups)
    return merge_groups(ops.matrix_transpose(flipped))
