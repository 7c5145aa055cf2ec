"""Pairs each target with the output that predicts it and with its loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from netcli import ops
from netcli.data import Preprocessor
from netcli.encoders import TARGETS, Target
from netcli.encoders.targets.base import ClassWeights
from netcli.errors import InputError, Place, input_error
from netcli.graph import Array, Node, Origin, Shape, ShapeError, constant, made_by
from netcli.model.layer import Layer
from netcli.nn import losses
from netcli.nn.layers.inputs import written
from netcli.nn.losses import Loss
from netcli.spec.calls import Call

Rows = TypeVar("Rows", Node, Array)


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
        is_last_only = len(self.target.leading_shape) > self.output.ndim - 2
        return targets[:, -1] if is_last_only else targets

    def row_losses(
        self,
        output: Node,
        expected: Node,
        smoothing: float = 0.0,
        class_weights: ClassWeights | None = None,
    ) -> Node:
        """Return the loss of each row for the given `output`."""
        terms = self.target.loss_terms(output, expected, self.loss, smoothing)
        losses = ops.reshape(terms, (output.shape[0], -1))
        if class_weights:
            weights = self.target.loss_weights(expected, constant(class_weights, output.dtype))
            losses = losses * ops.reshape(weights, losses.shape)
        return ops.mean(losses, 1)


def require_batch_axis(x: Node, batch: int) -> None:
    """Raise `ShapeError` unless the first axis of `x` has the batch's length."""
    if x.shape[:1] != (batch,):
        raise ShapeError(
            f"a prediction needs the batch's {batch} rows, but got the shape {x.shape}; "
            "in a formula, axis 0 is the batch"
        )


def unsupported_loss_error(named: Call, target: Target, place: Place | None) -> InputError:
    """Return the error for a loss that cannot be used with `target`."""
    held = f"{len(target.class_names)} {target.kind}" if target.class_names else "numbers"
    kinds = named().kinds
    task = TARGETS[kinds[0]].task
    other = "" if target.kind in kinds else f", or set `data.task: {task}`"
    message = f"the loss {named.name} does not suit the target {target.name}, which holds {held}"
    return input_error(message, place, help=f"remove `loss`{other}")


def loss_for(target: Target, named: Call | None, place: Place | None) -> Loss:
    """Return the named loss, or by default the usual loss for the target's kind."""
    loss: Loss = named() if named else target.default_loss()
    if named and not target.supports(loss):
        raise unsupported_loss_error(named, target, place)
    target.require_valid_values(loss, place)
    return loss


def valid_output_shapes(target: Target, loss: Loss, preprocessor: Preprocessor) -> list[Shape]:
    """Return the output shapes, without the batch axis, that can predict `target`.

    A text model may also give a single output, for the token after the sample.
    """
    whole = (*target.leading_shape, target.output_width(loss))
    return [whole, whole[1:]] if preprocessor.text else [whole]


def forecasts_from_last_output(
    targets: Sequence[Target], named: Call | None, place: Place | None, last: Layer, output: Node
) -> list[Prediction]:
    """Return the predictions of a layer that forecasts each of `targets`, along its second axis."""
    with made_by(last.origin):
        return [
            Prediction(target, output[:, at], loss_for(target, named, place), last.origin)
            for at, target in enumerate(targets)
        ]


def prediction_from_last_output(
    preprocessor: Preprocessor, loss: Loss, last: Layer, output: Node, batch: int
) -> Prediction:
    """Return the last output as the prediction, for a model with one target and no head."""
    (target,) = preprocessor.targets
    try:
        require_batch_axis(output, batch)
    except ShapeError as error:
        raise input_error(f"{last.name}: {error}", last.origin.place) from None
    if output.op is ops.sigmoid and loss.is_binary:
        output = output.inputs[0]
    shapes = valid_output_shapes(target, loss, preprocessor)
    if output.ndim == 1 and shapes[-1] == (1,):
        output = output[:, None]
    if output.shape[1:] not in shapes:
        hint = "end the model with `head`" if output.ndim < 3 else "add `flatten`, then `head`"
        if (
            output.shape[1:] == (1,)
            and shapes == [(2,)]
            and target.supports(losses.binary_cross_entropy())
        ):
            hint += ", or keep one logit with `loss: binary_cross_entropy`"
        raise input_error(
            f"{last.name} gives rows of shape {written(output.shape[1:])}, "
            f"but the target {target.name} needs {written(shapes[0])}",
            last.origin.place,
            help=hint,
        )
    with made_by(last.origin):
        return Prediction(target, target.inverse_link(output, loss), loss, last.origin)
