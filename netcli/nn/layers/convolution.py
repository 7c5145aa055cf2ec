"""Convolutions over sequences and images, and their transposes."""

from typing import Annotated, Literal

from netcli import ops
from netcli.graph import Node, Shape, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import blockwise, get_initialiser, transposed
from netcli.nn.layers.arguments import (
    Activation,
    Bias,
    Cells,
    Init,
    Length,
    Padding,
    Pair,
    Window1d,
    Window2d,
)
from netcli.nn.layers.inputs import require_features, require_images, require_sequences
from netcli.nn.layers.weights import add_bias, apply_activation
from netcli.nn.scope import Scope
from netcli.ops.arguments import per_axis

STRIDE = Doc("Step between windows.")
GROWTH = Doc("Step between windows in the output, which is the upsampling factor.")
DILATION = Doc("Spacing between the elements of the kernel.")

Filters = Annotated[Length, Doc("Channels of the output.")]
Groups = Annotated[Length, Doc("Splits the channels into this many groups, which do not mix.")]
Padding1d = Annotated[
    Literal["valid", "same", "causal"] | Cells,
    Doc(
        "`valid` adds none, `same` keeps the length at stride 1, `causal` does so without seeing "
        "later steps, and a number adds steps at both ends."
    ),
]
Cropping = Annotated[
    Literal["valid", "same"] | Cells,
    Doc(
        "`valid` crops nothing, `same` gives `stride` times the size, and a number crops each side."
    ),
]


def _window(x: Node, filters: int, kernel: Pair, groups: int) -> Shape:
    if x.shape[-1] % groups or filters % groups:
        raise ShapeError(
            f"{groups} groups must divide both the {x.shape[-1]} channels and the {filters} filters"
        )
    return per_axis("a convolution", "the kernel", kernel, x.ndim - 2)


def _weight(scope: Scope, x: Node, filters: int, kernel: Pair, groups: int, init: Init) -> Node:
    """Return the kernel, with each group initialised as a separate convolution."""
    shape = (*_window(x, filters, kernel, groups), x.shape[-1] // groups, filters)
    return scope.parameter("weight", shape, blockwise(*[get_initialiser(init)] * groups))


def _transposed_weight(
    scope: Scope, x: Node, filters: int, kernel: Pair, groups: int, init: Init
) -> Node:
    shape = (*_window(x, filters, kernel, groups), filters // groups, x.shape[-1])
    return scope.parameter(
        "weight", shape, blockwise(*[transposed(get_initialiser(init))] * groups)
    )


@layer
def conv1d(
    scope: Scope,
    x: Node,
    /,
    filters: Filters,
    kernel: Window1d = 3,
    stride: Annotated[Length, STRIDE] = 1,
    padding: Padding1d = "valid",
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
    dilation: Annotated[Length, DILATION] = 1,
    groups: Groups = 1,
) -> Node:
    """A convolution over sequences of shape (steps, channels)."""
    require_features(x)
    require_sequences(x)
    weight = _weight(scope, x, filters, kernel, groups, init)
    output = ops.conv1d(x, weight, None, stride, padding, dilation, groups)
    return apply_activation(add_bias(scope, output, bias), activation)


@layer
def conv2d(
    scope: Scope,
    x: Node,
    /,
    filters: Filters,
    kernel: Window2d = 3,
    stride: Annotated[Pair, STRIDE] = 1,
    padding: Padding = "valid",
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
    dilation: Annotated[Pair, DILATION] = 1,
    groups: Groups = 1,
) -> Node:
    """A convolution over images of shape (height, width, channels)."""
    require_features(x)
    require_images(x)
    weight = _weight(scope, x, filters, kernel, groups, init)
    output = ops.conv2d(x, weight, None, stride, padding, dilation, groups)
    return apply_activation(add_bias(scope, output, bias), activation)


@layer
def conv_transpose1d(
    scope: Scope,
    x: Node,
    /,
    filters: Filters,
    kernel: Window1d = 3,
    stride: Annotated[Length, GROWTH] = 1,
    padding: Cropping = "valid",
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
    dilation: Annotated[Length, DILATION] = 1,
    groups: Groups = 1,
) -> Node:
    """The transpose of `conv1d`: a stride makes sequences longer."""
    require_features(x)
    require_sequences(x)
    weight = _transposed_weight(scope, x, filters, kernel, groups, init)
    output = ops.conv_transpose1d(x, weight, None, stride, padding, dilation, groups)
    return apply_activation(add_bias(scope, output, bias), activation)


@layer
def conv_transpose2d(
    scope: Scope,
    x: Node,
    /,
    filters: Filters,
    kernel: Window2d = 3,
    stride: Annotated[Pair, GROWTH] = 1,
    padding: Cropping = "valid",
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
    dilation: Annotated[Pair, DILATION] = 1,
    groups: Groups = 1,
) -> Node:
    """The transpose of `conv2d`: a stride makes images larger."""
    require_features(x)
    require_images(x)
    weight = _transposed_weight(scope, x, filters, kernel, groups, init)
    output = ops.conv_transpose2d(x, weight, None, stride, padding, dilation, groups)
    return apply_activation(add_bias(scope, output, bias), activation)
