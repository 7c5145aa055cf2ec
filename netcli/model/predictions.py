"""Pairs each target with the output that predicts it and with its loss."""

from dataclasses import dataclass
from typing import TypeVar

from netcli import ops
from netcli.datasets import Encoding, Target
from netcli.errors import InputError, Place, input_error
from netcli.graph import Array, Node, Origin, Shape, ShapeError, constant
from netcli.model.class_weights import ClassWeights
from netcli.model.layer import Layer
from netcli.nn import losses
from netcli.nn.layers.inputs import written
from netcli.nn.losses import Loss
from netcli.spec.calls import Call

Rows = TypeVar("Rows", Node, Array)

_DEFAULT_LOSSES = {
    "classes": losses.cross_entropy,
    "labels": losses.binary_cross_entropy,
    "number": losses.mse,
}


@dataclass(frozen=True, eq=False)
class Prediction:
    target: Target
    output: Node  # logits, or standardised numbers
    loss: Loss
    origin: Origin
    weight: float = 1.0

    def expected(self, targets: Rows) -> Rows:
        """Return the part of `targets` that the output predicts.

        A text model with a single output per sample predicts only the token after the sample.
        """
        is_last_only = len(_leading_shape(self.target)) > self.output.ndim - 2
        return targets[:, -1] if is_last_only else targets

    def row_losses(
        self,
        output: Node,
        expected: Node,
        smoothing: float = 0.0,
        class_weights: ClassWeights | None = None,
    ) -> Node:
        """Return the loss of each row for the given `output`."""
        labels = expected
        if self.loss.is_binary and self.target.kind == "classes":
            labels = ops.astype(
                labels[..., 1:] if labels.is_float else labels[..., None], output.dtype
            )
        if smoothing and self.target.kind != "number":
            class_count = 2 if self.loss.is_binary else output.shape[-1]
            probabilities = labels if labels.is_float else ops.one_hot(labels, class_count)
            labels = (1 - smoothing) * probabilities + smoothing / class_count
        losses = ops.reshape(self.loss.measure(output, labels), (output.shape[0], -1))
        if class_weights:
            weights = self._target_weights(expected, constant(class_weights, output.dtype))
            losses = losses * ops.reshape(weights, losses.shape)
        return ops.mean(losses, 1)

    def _target_weights(self, expected: Node, weights: Node) -> Node:
        if self.target.kind == "labels":
            return ops.where(expected > 0, weights[1], weights[0])
        return ops.sum(expected * weights, -1) if expected.is_float else ops.take(weights, expected)


def require_batch_axis(x: Node, batch: int) -> None:
    """Raise `ShapeError` unless the first axis of `x` has the batch's length."""
    if x.shape[:1] != (batch,):
        raise ShapeError(
            f"a prediction needs the batch's {batch} rows, but got the shape {x.shape}; "
            "in a formula, axis 0 is the batch"
        )


def _leading_shape(target: Target) -> Shape:
    """Return the axes of a target row, such as time steps, with a prediction at each position."""
    return target.shape if target.kind == "classes" and not target.dense else target.shape[:-1]


def _width(target: Target, loss: Loss) -> int:
    if target.kind == "classes":
        return 1 if loss.is_binary else len(target.classes)
    return target.shape[-1]


def supports_target(loss: Loss, target: Target) -> bool:
    """Return whether `loss` can be used with `target`."""
    has_too_many = loss.is_binary and target.kind == "classes" and len(target.classes) != 2
    return target.kind in loss.kinds and not has_too_many


def unsupported_loss_error(named: Call, target: Target, place: Place | None) -> InputError:
    """Return the error for a loss that cannot be used with `target`."""
    held = "numbers" if target.kind == "number" else f"{len(target.classes)} {target.kind}"
    kinds = named().kinds
    task = {"classes": "classification", "number": "regression"}[kinds[0]]
    other = "" if target.kind in kinds else f", or set `data.task: {task}`"
    message = f"the loss {named.name} does not suit the target {target.name}, which holds {held}"
    return input_error(message, place, help=f"remove `loss`{other}")


def loss_for(target: Target, named: Call | None, place: Place | None) -> Loss:
    """Return the named loss, or by default the usual loss for the target's kind."""
    loss: Loss = named() if named else _DEFAULT_LOSSES[target.kind]()
    if named and not supports_target(loss, target):
        raise unsupported_loss_error(named, target, place)
    return loss


def valid_output_shapes(target: Target, loss: Loss, encoding: Encoding) -> list[Shape]:
    """Return the output shapes, without the batch axis, that can predict `target`.

    A text model may also give a single output, for the token after the sample.
    """
    whole = (*_leading_shape(target), _width(target, loss))
    return [whole, whole[1:]] if encoding.text else [whole]


def prediction_from_last_output(
    encoding: Encoding, loss: Loss, last: Layer, output: Node, batch: int
) -> Prediction:
    """Return the last output as the prediction, for a model with one target and no head."""
    (target,) = encoding.targets
    try:
        require_batch_axis(output, batch)
    except ShapeError as error:
        raise input_error(f"{last.name}: {error}", last.origin.place) from None
    if output.op is ops.sigmoid and loss.is_binary:
        output = output.inputs[0]
    shapes = valid_output_shapes(target, loss, encoding)
    if output.ndim == 1 and shapes[-1] == (1,):
        output = output[:, None]
    if output.shape[1:] not in shapes:
        hint = "end the model with `head`" if output.ndim < 3 else "add `flatten`, then `head`"
        if output.shape[1:] == (1,) and shapes == [(2,)] and target.kind == "classes":
            hint += ", or keep one logit with `loss: binary_cross_entropy`"
        raise input_error(
            f"{last.name} gives rows of shape {written(output.shape[1:])}, "
            f"but the target {target.name} needs {written(shapes[0])}",
            last.origin.place,
            help=hint,
        )
    return Prediction(target, output, loss, last.origin)
