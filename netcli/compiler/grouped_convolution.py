"""Helpers that the backends' lowering rules for convolution have in common."""

from collections.abc import Callable

from netcli import ops
from netcli.graph import Node
from netcli.ops.convolution import conv_image, conv_kernel, conv_output
from netcli.ops.shapes import move_axis
from netcli.ops.windows import Slide


def split_groups(x: Node, groups: int) -> Node:
    """Rearrange (..., channels) as (group, ..., channels per group)."""
    return move_axis(ops.reshape(x, (*x.shape[:-1], groups, -1)), -2, 0)


def merge_groups(x: Node) -> Node:
    """Undo `split_groups`."""
    if x.shape[0] > 1:
        return ops.reshape(move_axis(x, 0, -2), (*x.shape[1:-1], -1))
    return ops.reshape(x, x.shape[1:])


def example_convolution(role: str, channels: int = 1, stride: int = 2) -> Callable[[Node], Node]:
    """Return a rule's example: a convolution of a 4 by 6 array, with one group per channel.

    `role` is "output" for the forward op, and "image" or "kernel" for the gradient of that operand.
    """

    def build(x: Node) -> Node:
        geometry = Slide(4, 2), Slide(6 // channels, 2, stride=stride, after=1)
        image, kernel = ops.reshape(x, (1, 4, -1, channels)), x[:2, : 2 * channels]
        kernel = ops.reshape(kernel, (2, 2, 1, channels))
        output = conv_output(image, kernel, geometry, channels)
        roles = {
            "image": conv_image(output, kernel, geometry, channels),
            "kernel": conv_kernel(image, output, geometry, channels),
        }
        return roles.get(role, output)

    return build
