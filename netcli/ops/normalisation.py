"""Normalisation ops. Channels are the last axis."""

import math

from netcli import ops
from netcli.graph import Node, Shape, ShapeError, as_node
from netcli.graph.samples import Sample, nonzero, normal, positive
from netcli.ops.arguments import Axes, as_integer, as_real, check_matrices, normalise_axes
from netcli.ops.declare import composite
from netcli.ops.promotion import as_float, promote
from netcli.ops.statistics import subtract_mean


def _inverse_root(name: str, square: Node, epsilon: float) -> Node:
    return ops.rsqrt(square + as_real(name, "epsilon", epsilon, 0))


def _over_root_mean_square(name: str, x: Node, axis: Axes, epsilon: float) -> Node:
    return x * _inverse_root(name, ops.mean(x * x, axis, keepdims=True), epsilon)


def _standard_vjp(
    cotangent: Node, result: Node, x: Node, axes: tuple[int, ...], epsilon: float
) -> list[Node]:
    """The VJP of `_standard` in two reductions, where autodiff would use three."""
    along = ops.mean(cotangent * result, axes, keepdims=True)
    return [_inverse_std(x, axes, epsilon) * (subtract_mean(cotangent, axes) - result * along)]


def _inverse_std(x: Node, axes: tuple[int, ...], epsilon: float) -> Node:
    return ops.rsqrt(ops.mean(ops.square(subtract_mean(x, axes)), axes, keepdims=True) + epsilon)


@composite(pullback=_standard_vjp)
def _standard(x: Node, /, axes: tuple[int, ...], epsilon: float) -> Node:
    return subtract_mean(x, axes) * _inverse_std(x, axes, epsilon)


def _standardise(name: str, x: Node, axis: Axes, epsilon: float) -> Node:
    axes = normalise_axes(name, axis, x.shape)
    return _standard(as_float(x), axes, as_real(name, "epsilon", epsilon, 0))


def channel_moments(x: Node) -> tuple[Node, Node]:
    """Return the mean and variance of each channel.

    Each image is centred on its own mean, so it need not be read again once the batch's is known.
    """
    positions = range(1, x.ndim - 1)
    own = ops.mean(x, positions, keepdims=True)
    mean = ops.mean(own, 0, keepdims=True)
    squares = ops.square(own - mean)
    if positions:
        squares += ops.mean(ops.square(x - own), positions, keepdims=True)
    return ops.reshape(mean, x.shape[-1:]), ops.reshape(ops.mean(squares, 0), x.shape[-1:])


def _scaled_by_batch_vjp(
    cotangent: Node, result: Node, x: Node, scale: Node, epsilon: float
) -> list[Node]:
    """The VJP of `_scaled_by_batch`. Its two reductions are the scale and bias gradients."""
    (mean, variance), axes = channel_moments(x), range(x.ndim - 1)
    inverse, inverse_count = ops.rsqrt(variance + epsilon), 1 / math.prod(x.shape[:-1])
    by_bias, by_scale = ops.sum(cotangent, axes), ops.sum(cotangent * (x - mean), axes) * inverse
    direct = cotangent - by_bias * inverse_count - (x - mean) * (by_scale * inverse * inverse_count)
    return [direct * (scale * inverse), by_scale]


@composite(pullback=_scaled_by_batch_vjp)
def _scaled_by_batch(x: Node, scale: Node, /, epsilon: float) -> Node:
    mean, variance = channel_moments(x)
    return (x - mean) * (scale * ops.rsqrt(variance + epsilon))


def _align_to_axes(name: str, values: Node, shape: Shape, axes: tuple[int, ...]) -> Node:
    """Reshape `values`, a scalar or one per position along `axes`, to broadcast with `shape`."""
    lengths = tuple(shape[axis] for axis in sorted(axes))
    if values.shape not in (lengths, ()):
        raise ShapeError(
            f"{name} needs values of shape {lengths} for {shape}, but got {values.shape}"
        )
    aligned = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    return ops.reshape(values, aligned) if values.ndim else values


def scaled_by_batch(x: Node, scale: Node, epsilon: float) -> Node:
    """Apply `batch_norm` with the batch's own statistics and no bias."""
    x, scale = promote([x, _align_to_axes("batch_norm", scale, x.shape, (x.ndim - 1,))], "float")
    scale = ops.broadcast_to(ops.reshape(scale, scale.shape[-1:]), x.shape[-1:])
    epsilon = as_real("batch_norm", "epsilon", epsilon, 0)
    return _scaled_by_batch(x, scale, epsilon) if x.size else x * scale


def _affine(name: str, x: Node, scale: Node | None, bias: Node | None, axis: Axes = -1) -> Node:
    axes = normalise_axes(name, axis, x.shape)
    x = x if scale is None else x * _align_to_axes(name, scale, x.shape, axes)
    return x if bias is None else x + _align_to_axes(name, bias, x.shape, axes)


@composite(
    samples=[
        Sample(normal(4, 3, 19), normal(19), normal(19)),
        Sample(normal(4, 3), normal(3), normal(3), mean=normal(3), variance=positive(3)),
    ]
)
def batch_norm(
    x: Node,
    scale: Node | None,
    bias: Node | None,
    /,
    mean: Node | None = None,
    variance: Node | None = None,
    epsilon: float = 1e-5,
) -> Node:
    """Standardise each channel by the given statistics, or else by the batch's."""
    check_matrices("batch_norm", x.shape)
    if mean is None and variance is None:
        scaled = scaled_by_batch(x, as_node(1, [x]) if scale is None else scale, epsilon)
        return _affine("batch_norm", scaled, None, bias)
    if mean is None or variance is None:
        raise ShapeError("batch_norm needs both a mean and a variance, or neither")
    x, mean, variance = promote([x, mean, variance], "float")
    shifted = _affine("batch_norm", x, None, -mean)
    standard = _affine("batch_norm", shifted, _inverse_root("batch_norm", variance, epsilon), None)
    return _affine("batch_norm", standard, scale, bias)


@composite(
    samples=[Sample(normal(3, 19), normal(19), normal(19)), Sample(normal(2, 3, 4), axis=(1, 2))]
)
def layer_norm(
    x: Node,
    /,
    scale: Node | None = None,
    bias: Node | None = None,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> Node:
    """`(x - mean) / sqrt(var + epsilon) * scale + bias`, along one axis or several."""
    axes = normalise_axes("layer_norm", axis, x.shape)
    return _affine("layer_norm", _standardise("layer_norm", x, axes, epsilon), scale, bias, axes)


@composite(samples=[Sample(normal(2, 3, 4, 5), normal(5), normal(5)), Sample(normal(2, 6, 3))])
def instance_norm(
    x: Node, /, scale: Node | None = None, bias: Node | None = None, epsilon: float = 1e-5
) -> Node:
    """Standardise each channel of each sample over its positions."""
    if x.ndim < 3:
        raise ShapeError(f"instance_norm needs samples, positions and channels, but got {x.shape}")
    standard = _standardise("instance_norm", x, range(1, x.ndim - 1), epsilon)
    return _affine("instance_norm", standard, scale, bias)


@composite(samples=[Sample(normal(2, 3, 4, 6), 2, normal(6), normal(6)), Sample(normal(3, 8), 2)])
def group_norm(
    x: Node,
    /,
    groups: int,
    scale: Node | None = None,
    bias: Node | None = None,
    epsilon: float = 1e-5,
) -> Node:
    """Standardise each sample over its positions and each of `groups` groups of channels."""
    check_matrices("group_norm", x.shape)
    if as_integer("group_norm", "the groups", groups) < 1 or x.shape[-1] % groups:
        raise ShapeError(f"group_norm cannot cut the channels of {x.shape} into {groups} groups")
    grouped = ops.reshape(x, (x.shape[0], math.prod(x.shape[1:-1]), groups, x.shape[-1] // groups))
    standard = ops.reshape(_standardise("group_norm", grouped, (1, 3), epsilon), x.shape)
    return _affine("group_norm", standard, scale, bias)


@composite(samples=[Sample(normal(3, 19), normal(19)), Sample(normal(4, 2), axis=0)])
def rms_norm(x: Node, /, scale: Node | None = None, axis: Axes = -1, epsilon: float = 1e-6) -> Node:
    """`x / sqrt(mean(x**2) + epsilon) * scale`."""
    axes = normalise_axes("rms_norm", axis, x.shape)
    standard = _over_root_mean_square("rms_norm", as_float(x), axes, epsilon)
    return _affine("rms_norm", standard, scale, None, axes)


@composite(samples=[Sample(normal(3, 19)), Sample(nonzero(2, 3), axis=None, ord=1)])
def normalize(x: Node, /, axis: Axes = -1, ord: float = 2, epsilon: float = 1e-12) -> Node:
    """`x / maximum(norm(x), epsilon)`. With no axis, the whole array is one vector."""
    axes = normalise_axes("normalize", axis, x.shape)
    length = ops.norm(x, axes, as_real("normalize", "ord", ord, 1), keepdims=True)
    return x / ops.clip(length, as_real("normalize", "epsilon", epsilon, 0))
