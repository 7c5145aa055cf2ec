"""Losses, one value for each row or element. None broadcasts its target."""

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.samples import Sample, integers, normal, positive
from netcli.ops.declare import Exact, composite
from netcli.ops.indexing import is_class


def same_shape(name: str, prediction: Node, target: Node) -> None:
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
def _class_cross_entropy(logits: Node, chosen: Exact, /) -> Node:
    return -ops.sum(ops.where(chosen, ops.log_softmax(logits), 0), -1)


@composite(
    samples=[
        Sample(normal(5, 19), integers(0, 19, 5)),
        Sample(normal(2, 3, 2) + 1000, integers(0, 2, 2, 3), label_smoothing=0.1),
        Sample(normal(5, 3), positive(5, 3)),
    ]
)
def cross_entropy(logits: Node, target: Exact, /, label_smoothing: float = 0.0) -> Node:
    """`-sum(target * log_softmax(logits))` over the last axis: one value for each row.

    The target holds class indices, or dense weights, which get a gradient too.
    """
    if logits.ndim and target.shape == logits.shape:
        loss = -ops.sum(
            ops.astype(target, ops.log_softmax(logits).dtype) * ops.log_softmax(logits), -1
        )
    elif logits.ndim and target.shape == logits.shape[:-1]:
        loss = _class_cross_entropy(logits, is_class("cross_entropy", target, logits.shape[-1]))
    else:
        raise ShapeError(
            "cross_entropy needs a class index or a row of weights for each row of logits, "
            f"but got logits of shape {logits.shape} and a target of shape {target.shape}"
        )
    if label_smoothing:
        uniform_loss = -ops.mean(ops.log_softmax(logits), -1)
        return (1 - label_smoothing) * loss + label_smoothing * uniform_loss
    return loss


@composite(samples=[Sample(normal(3, 19), normal(3, 19))])
def mse_loss(prediction: Node, target: Node, /) -> Node:
    """The squared error of each element."""
    same_shape("mse_loss", prediction, target)
    error = prediction - target
    return error * error
