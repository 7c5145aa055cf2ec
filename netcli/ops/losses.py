"""Loss functions, with one value for each row or element. Targets are never broadcast."""

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.samples import Sample, between, indices, nonzero, normal, positive
from netcli.ops.arguments import as_real
from netcli.ops.declare import composite
from netcli.ops.gather_scatter import one_hot_mask
from netcli.ops.promotion import as_float, promote
from netcli.ops.signatures import Unpromoted


def _check_same_shape(name: str, prediction: Node, target: Node) -> None:
    if prediction.shape != target.shape:
        raise ShapeError(
            f"{name} needs a prediction and a target of one shape, "
            f"but got {prediction.shape} and {target.shape}"
        )


@composite(
    pullback=lambda cotangent, result, logits, chosen: [
        (ops.softmax(logits) - chosen) * ops.expand_dims(cotangent, -1),
        None,
    ]
)
def _class_cross_entropy(logits: Node, chosen: Unpromoted, /) -> Node:
    return -ops.sum(ops.where(chosen, ops.log_softmax(logits), 0), -1)


@composite(
    samples=[
        Sample(normal(5, 19), indices(5, axis=-1)),
        Sample(normal(2, 3, 2) + 1000, indices(2, 3, axis=-1), label_smoothing=0.1),
        Sample(normal(5, 3), positive(5, 3)),
    ]
)
def cross_entropy(logits: Node, target: Unpromoted, /, label_smoothing: float = 0.0) -> Node:
    """`-sum(target * log_softmax(logits))` over the last axis: one value for each row.

    The target holds class indices, or dense weights, which get a gradient too.
    """
    logits = as_float(logits)
    label_smoothing = as_real("cross_entropy", "label_smoothing", label_smoothing, 0, 1)
    if logits.ndim and target.shape == logits.shape:
        loss = -ops.sum(ops.astype(target, logits.dtype) * ops.log_softmax(logits), -1)
    elif logits.ndim and target.shape == logits.shape[:-1]:
        loss = _class_cross_entropy(logits, one_hot_mask("cross_entropy", target, logits.shape[-1]))
    else:
        raise ShapeError(
            "cross_entropy needs a class index or a row of weights for each row of logits, "
            f"but got logits of shape {logits.shape} and a target of shape {target.shape}"
        )
    if label_smoothing:
        uniform_loss = -ops.mean(ops.log_softmax(logits), -1)
        return (1 - label_smoothing) * loss + label_smoothing * uniform_loss
    return loss


def _error(name: str, prediction: Node, target: Node) -> Node:
    _check_same_shape(name, prediction, target)
    return prediction - target


SMOOTH = (Sample(normal(3, 19), normal(3, 19)),)
NO_TIES = (Sample(nonzero(3, 19), between(-0.1, 0.1, 3, 19)),)


@composite(samples=SMOOTH)
def mse_loss(prediction: Node, target: Node, /) -> Node:
    """The squared error of each element."""
    return ops.square(_error("mse_loss", prediction, target))


@composite(samples=NO_TIES)
def l1_loss(prediction: Node, target: Node, /) -> Node:
    """The absolute error of each element. Its gradient is 0 where there is no error."""
    return abs(_error("l1_loss", prediction, target))


@composite(
    samples=[
        Sample(nonzero(3, 19), between(-0.05, 0.05, 3, 19), delta=0.1),
        Sample(between(-0.4, 0.4, 5), between(-0.4, 0.4, 5)),
    ]
)
def huber_loss(prediction: Node, target: Node, /, delta: float = 1.0) -> Node:
    """`e**2 / 2` for an error `e` within `delta`, else `delta * (abs(e) - delta / 2)`."""
    error = as_float(_error("huber_loss", prediction, target))
    delta = as_real("huber_loss", "delta", delta, 0)
    clipped = ops.clip(error, -delta, delta)
    return clipped * (error - clipped / 2)


@composite(samples=[*NO_TIES, Sample(nonzero(5), between(-0.1, 0.1, 5), quantile=0.9)])
def quantile_loss(prediction: Node, target: Node, /, quantile: float = 0.5) -> Node:
    """`maximum(quantile * e, (quantile - 1) * e)`, where `e` is `target - prediction`."""
    quantile = as_real("quantile_loss", "the quantile", quantile, 0, 1)
    error = -_error("quantile_loss", prediction, target)
    return ops.maximum(quantile * error, (quantile - 1) * error)


@composite(samples=[Sample(normal(3, 19), between(0, 1, 3, 19))])
def binary_cross_entropy_with_logits(logits: Node, target: Node, /) -> Node:
    """`softplus(logits) - logits * target` for each element, without overflow."""
    _check_same_shape("binary_cross_entropy_with_logits", logits, target)
    logits, target = promote([logits, target], "float")
    # Two equal forms of the loss; each avoids cancellation on its own side of 0.
    flipped = logits > 0
    shrunk = ops.where(flipped, -logits, logits)
    return ops.softplus(shrunk) - shrunk * ops.where(flipped, 1 - target, target)


MIN_LOG = -100.0
MIN_VARIANCE = 1e-12  # keeps the gradient of `binary_cross_entropy` finite


def _clamped_logs(probability: Node) -> tuple[Node, Node]:
    """Return `log(p)` and `log(1 - p)`, clamped at `MIN_LOG`, with zero gradient where clamped."""
    is_zero, is_one = probability == 0, probability == 1
    yes = ops.where(is_zero, MIN_LOG, ops.log(ops.where(is_zero, 1, probability)))
    no = ops.where(is_one, MIN_LOG, ops.log1p(-ops.where(is_one, 0, probability)))
    return ops.clip(yes, MIN_LOG), no


def _binary_cross_entropy_vjp(
    cotangent: Node, result: Node, probability: Node, target: Node
) -> list[Node]:
    yes, no = _clamped_logs(probability)
    variance = ops.clip(probability * (1 - probability), MIN_VARIANCE)
    return [cotangent * (probability - target) / variance, cotangent * (no - yes)]


@composite(pullback=_binary_cross_entropy_vjp)
def _binary_cross_entropy(probability: Node, target: Node, /) -> Node:
    yes, no = _clamped_logs(probability)
    return -target * yes - (1 - target) * no


@composite(samples=[Sample(between(0.1, 0.9, 3, 19), between(0, 1, 3, 19))])
def binary_cross_entropy(probability: Node, target: Node, /) -> Node:
    """`-target * log(p) - (1 - target) * log1p(-p)` for each element.

    Each logarithm is clamped to -100 or above, and the gradient stays finite.
    """
    _check_same_shape("binary_cross_entropy", probability, target)
    return _binary_cross_entropy(*promote([probability, target], "float"))
