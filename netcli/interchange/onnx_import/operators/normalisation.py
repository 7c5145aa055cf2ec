"""Normalisation operators."""

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.interchange.onnx_import.layout import channels_first, channels_last
from netcli.interchange.onnx_import.registry import CallSite, converter
from netcli.nn.layers.normalisation import next_statistics
from netcli.ops.arguments import normalise_axis
from netcli.ops.normalisation import channel_moments
from netcli.ops.slicing import pad_or_crop


@converter("BatchNormalization")
def batch_norm(
    x: Node,
    scale: Node,
    bias: Node,
    mean: Node,
    variance: Node,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    *,
    site: CallSite,
) -> tuple[Node, Node, Node]:
    if not spatial:
        raise ShapeError("netcli keeps statistics by channel, so it needs `spatial` to be 1")
    x, mode = channels_last(x), site.mode
    if {scale, mean, variance} <= mode.live:
        mode.updates.update(next_statistics(x, mean, variance, 1 - momentum))
    elif training_mode and not mode.is_layer:
        pairs = zip((mean, variance), channel_moments(x), strict=True)
        mean, variance = (momentum * old + (1 - momentum) * new for old, new in pairs)
    else:
        factor = scale * ops.rsqrt(variance + epsilon)
        return channels_first((x - mean) * factor + bias), mean, variance
    return channels_first(ops.batch_norm(x, scale, bias, epsilon=epsilon)), mean, variance


@converter("InstanceNormalization")
def instance_norm(x: Node, scale: Node, bias: Node, epsilon: float = 1e-5) -> Node:
    return channels_first(ops.instance_norm(channels_last(x), scale, bias, epsilon))


@converter("GroupNormalization")
def group_norm(
    x: Node, scale: Node, bias: Node, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Node:
    """Before opset 21, `scale` and `bias` have one value per group rather than per channel."""
    scale, bias = (
        ops.reshape(ops.tile(each[:, None], (1, x.shape[1] // each.size)), -1)
        for each in (scale, bias)
    )
    return channels_first(ops.group_norm(channels_last(x), num_groups, scale, bias, epsilon))


def _axes_from(axis: int, x: Node) -> tuple[int, ...]:
    return tuple(range(normalise_axis("it", axis, x.shape), x.ndim))


@converter("LayerNormalization")
def layer_norm(
    x: Node,
    scale: Node,
    bias: Node | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    *,
    site: CallSite,
) -> tuple[Node, ...]:
    axes = _axes_from(axis, x)
    scaled = ops.layer_norm(x, axis=axes, epsilon=epsilon) * scale
    output = scaled if bias is None else scaled + bias
    if site.outputs == 1:
        return (output,)
    moments = ops.mean(x, axes, True), ops.rsqrt(ops.var(x, axes, keepdims=True) + epsilon)
    return output, *(ops.astype(each, site.dtype(stash_type)) for each in moments)


@converter("RMSNormalization")
def rms_norm(
    x: Node, scale: Node, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Node:
    return ops.rms_norm(x, axis=_axes_from(axis, x), epsilon=epsilon) * scale


@converter("LpNormalization")
def lp_normalise(x: Node, axis: int = -1, p: int = 2) -> Node:
    return ops.divide_no_nan(x, ops.norm(x, axis, p, keepdims=True))


@converter("LRN")
def local_response(
    x: Node, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Node:
    x = channels_last(x)
    squares = pad_or_crop(x * x, [*[(0, 0)] * (x.ndim - 1), ((size - 1) // 2, size // 2)])
    means = ops.avg_pool1d(ops.reshape(squares, (-1, squares.shape[-1], 1)), size, stride=1)
    return channels_first(x / (bias + alpha * ops.reshape(means, x.shape)) ** beta)
