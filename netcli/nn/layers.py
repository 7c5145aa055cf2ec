"""The layers. Each reads a batch, whose first axis it never touches."""

import inspect
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from netcli import ops
from netcli.graph import Node, Op, ShapeError, registry
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import InitialiserName
from netcli.nn.scope import Scope
from netcli.ops.arguments import one_axis

ActivationName = Literal[
    "identity",
    "relu",
    "leaky_relu",
    "elu",
    "gelu",
    "silu",
    "sigmoid",
    "tanh",
    "softplus",
    "softmax",
    "log_softmax",
]
Length = Annotated[int, Field(gt=0, le=10_000_000)]
Pair = Length | tuple[Length, Length]

Activation = Annotated[ActivationName, Doc("Applied after the bias.")]
Bias = Annotated[bool, Doc("Whether to learn an offset.")]
Init = Annotated[InitialiserName, Doc("How the weights start.")]
Padding = Annotated[
    Literal["valid", "same"] | Annotated[int, Field(ge=0, le=10_000)],
    Doc("`valid` adds none, `same` keeps the size at stride 1, and a number adds cells all round."),
]


class InputShapeError(ShapeError):
    """A layer needs another kind of input, which `cure` tells how to give it."""

    def __init__(self, needed: str, cure: str) -> None:
        super().__init__(needed)
        self.needed, self.cure = needed, cure


def _need_images(x: Node) -> None:
    if x.ndim != 4:
        shape = [*x.shape[1:], 1] if x.ndim == 3 else [28, 28, 1]
        cure = f"give the data that shape, as in `shape: {shape}`, and put any `flatten` later"
        raise InputShapeError("(height, width, channels)", cure)


def _finish(scope: Scope, output: Node, bias: bool, activation: ActivationName) -> Node:
    if bias:
        output = output + scope.parameter("bias", output.shape[-1:], "zeros")
    activated: Node = registry[activation](output)
    return activated


@layer
def dense(
    scope: Scope,
    x: Node,
    /,
    units: Annotated[Length, Doc("Width of the output.")],
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
) -> Node:
    """A fully connected layer over the last axis."""
    weight = scope.parameter("weight", (x.shape[-1], units), init)
    return _finish(scope, x @ weight, bias, activation)


@layer
def head(scope: Scope, x: Node, /, *, bias: Bias = True, init: Init = "glorot_uniform") -> Node:
    """The output layer that the target needs: a logit for each class, or one number."""
    if x.ndim != 2:
        raise InputShapeError("(features)", "put `flatten` before it")
    return dense(scope, x, scope.outputs, bias=bias, init=init)


@layer
def conv2d(
    scope: Scope,
    x: Node,
    /,
    filters: Annotated[Length, Doc("Channels of the output.")],
    kernel: Annotated[Pair, Doc("Size of the window: one number, or [height, width].")] = 3,
    stride: Annotated[Pair, Doc("Step between windows.")] = 1,
    padding: Padding = "valid",
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
) -> Node:
    """A convolution over images of shape (height, width, channels)."""
    _need_images(x)
    window = (kernel, kernel) if isinstance(kernel, int) else kernel
    weight = scope.parameter("weight", (*window, x.shape[-1], filters), init)
    return _finish(scope, ops.conv2d(x, weight, stride=stride, padding=padding), bias, activation)


@layer
def max_pool2d(
    scope: Scope,
    x: Node,
    /,
    size: Annotated[Pair, Doc("Size of the window: one number, or [height, width].")] = 2,
    stride: Annotated[Pair | None, Doc("Step between windows; by default their size.")] = None,
    padding: Padding = "valid",
) -> Node:
    """The largest value in each window of an image, channel by channel."""
    _need_images(x)
    return ops.max_pool2d(x, size, stride, padding)


@layer
def flatten(scope: Scope, x: Node, /) -> Node:
    """Each row's axes as one."""
    return ops.reshape(x, (x.shape[0], -1))


@layer
def dropout(
    scope: Scope,
    x: Node,
    /,
    rate: Annotated[float, Field(ge=0, lt=1), Doc("The share to drop.")] = 0.5,
) -> Node:
    """In training, sets values to zero at random and scales up the rest."""
    return ops.dropout(x, rate)


def _activation_layer(op: Op[Node]) -> None:
    """Declare a layer that applies `op`, and takes its arguments."""

    def apply(scope: Scope, x: Node, /, **arguments: Any) -> Node:
        if "axis" in arguments:  # counted without the batch
            arguments["axis"] = 1 + one_axis(op.name, arguments["axis"], x.shape[1:])
        return op(x, **arguments)

    apply.__name__, apply.__doc__ = op.name, op.summary
    scope, *_ = inspect.signature(apply).parameters.values()
    signature = inspect.Signature([scope, *inspect.signature(op.build).parameters.values()])
    apply.__signature__ = signature  # type: ignore[attr-defined]
    layer(apply)


for _name in get_args(ActivationName):
    _activation_layer(registry[_name])
