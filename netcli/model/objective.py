"""The training objective: named losses on the predictions, or formulas."""

import functools
import operator
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from netcli import ops
from netcli.encoders import ClassTarget
from netcli.encoders.targets.base import ClassWeights
from netcli.errors import InputError, Place, input_error, listed
from netcli.graph import Node, Origin, made_by
from netcli.model.calibration import apply_calibration
from netcli.model.class_weights import class_weights
from netcli.model.network import Forward
from netcli.model.predictions import (
    Prediction,
    forecasts_from_last_output,
    loss_for,
    prediction_from_last_output,
    unsupported_loss_error,
)
from netcli.model.row_losses import loss_per_row
from netcli.nn import losses
from netcli.spec import Config
from netcli.spec.calls import Call
from netcli.spec.formula import Formula


@dataclass(frozen=True)
class Objective:
    predictions: list[Prediction]
    losses: list[Node]  # the per-row loss of each phase; one entry without phases
    is_named: bool  # whether the loss is the weighted sum of the predictions' named losses


def has_named_loss(config: Config) -> bool:
    """Return whether the loss is the weighted sum of the predictions' named losses."""
    architecture = config.architecture
    return not architecture.phase_losses and not isinstance(architecture.loss, Formula)


def build_objective(forward: Forward, is_calibrated: bool = False) -> Objective:
    """Return the predictions and the losses of a forward pass."""
    architecture, document = forward.config.architecture, forward.config.document
    has_phases = bool(architecture.phase_losses)
    place = document.place(*(("train", "phases") if has_phases else ("loss",)))
    # Copy the heads first: a loss formula may call a network that has a head, adding another.
    if all(isinstance(each, Formula) for each in architecture.losses):
        predictions = [*forward.heads] or _inferred_predictions(forward)
    else:
        predictions = [*_required_predictions(forward, architecture.named_loss, place)]
    _check_one_head_per_target(predictions)
    predictions = [_unscaled(each, forward) for each in predictions]
    if is_calibrated:
        predictions = apply_calibration(predictions)
    rows = []
    for number, loss in enumerate(architecture.losses):
        if isinstance(loss, Formula):
            rows.append(_formula_rows(forward, loss, number))
        elif loss and has_phases:
            place = document.place("train", "phases", number, "loss")
            rows.append(_weighted_rows(forward, _predictions_for_loss(loss, predictions, place)))
        else:
            rows.append(_weighted_rows(forward, predictions))
    if (weights := forward.batch.weights) is not None:
        rows = [each * weights for each in rows]
    return Objective(predictions, rows, has_named_loss(forward.config))


def named_objective(
    predictions: list[Prediction], targets: Mapping[str, Node], is_calibrated: bool
) -> Objective:
    """Return the objective that scores `predictions`, which need not come from one network."""
    predictions = apply_calibration(predictions) if is_calibrated else predictions
    return Objective(predictions, [_summed_losses(predictions, targets, 0.0, {})], is_named=True)


def _unscaled(prediction: Prediction, forward: Forward) -> Prediction:
    with made_by(prediction.origin):
        output = prediction.target.unscaled(prediction.output, prediction.loss, forward.scope)
    return replace(prediction, output=output)


def _required_predictions(
    forward: Forward, named: Call | None, place: Place | None
) -> list[Prediction]:
    """Return a prediction for every target, as a named loss requires, or raise."""
    targets, last = forward.preprocessor.targets, forward.layers[-1]
    if not targets:
        hint = "add `data.target`, or write a formula, such as `loss: mean((_ - x)**2)`"
        raise input_error("this loss needs a target, but there is none", place, help=hint)
    if not forward.heads and len(targets) == 1 and isinstance(forward.output, Node):
        if forward.output.op is ops.softmax:
            raise input_error(
                f"{last.name} ends the model in softmax, but the loss takes raw outputs",
                last.origin.place,
                help="remove the softmax: cross-entropy applies it",
            )
        loss = loss_for(targets[0], named, place)
        return [
            prediction_from_last_output(
                forward.preprocessor, loss, last, forward.output, forward.batch.size
            )
        ]
    by_name, output = {each.name: each for each in targets}, forward.output
    forecast = [by_name[name] for name in forward.scope.variables.histories]
    shape = (forward.batch.size, len(targets), *targets[0].row_shape)
    if forecast and not forward.heads and isinstance(output, Node) and output.shape == shape:
        return forecasts_from_last_output(forecast, named, place, last, output)
    predicted = {prediction.target.name for prediction in forward.heads}
    if unpredicted := [target.name for target in targets if target.name not in predicted]:
        hint = f"add `head: {{target: {unpredicted[0]}}}`, or `head` alone for every target"
        raise input_error(f"no head predicts {listed(unpredicted)}", last.origin.place, help=hint)
    if named and not any(target.supports(named()) for target in targets):
        raise unsupported_loss_error(named, targets[0], place)
    if last.kind != "head" and not last.item.is_named:
        head = forward.heads[-1].origin
        hint = "remove the layers after it: the loss and the predictions take its output as it is"
        raise input_error("`head` must be the last layer", head.place, help=hint)
    return forward.heads


def _predictions_for_loss(
    named: Call, predictions: list[Prediction], place: Place | None
) -> list[Prediction]:
    """Return the predictions whose target and shape support a phase's loss, with that loss."""
    loss = named()
    if supported := [
        replace(each, loss=loss)
        for each in predictions
        if each.target.supports(loss)
        and loss.is_binary == each.loss.is_binary
        and (each.loss.has_log_link or not loss.has_log_link)
    ]:
        return supported
    raise unsupported_loss_error(named, predictions[0].target, place)


def _inferred_predictions(forward: Forward) -> list[Prediction]:
    """Return the last output as a prediction if it has the right shape.

    This lets a model with a formula loss and no head still be scored.
    """
    output, targets = forward.output, forward.preprocessor.targets
    if len(targets) != 1 or not isinstance(output, Node):
        return []
    if output.op is ops.softmax:
        output = output.inputs[0]
    choices = [loss_for(targets[0], None, None)]
    if isinstance(targets[0], ClassTarget) and len(targets[0].classes) == 2:
        choices.append(losses.binary_cross_entropy())
    last, batch = forward.layers[-1], forward.batch.size
    for loss in choices:
        with suppress(InputError):
            return [prediction_from_last_output(forward.preprocessor, loss, last, output, batch)]
    return []


def _check_one_head_per_target(predictions: list[Prediction]) -> None:
    first: dict[str, Prediction] = {}
    for each in predictions:
        if (other := first.setdefault(each.target.name, each)) is not each:
            message = f"{other.origin.layer} already predicts {each.target.name}"
            raise input_error(message, each.origin.place, help="give each head its own `target`")


def _weighted_rows(forward: Forward, predictions: list[Prediction]) -> Node:
    """Return the weighted sum of the predictions' per-row losses.

    Label smoothing and class weights apply only in training.
    """
    smoothing, by_class = 0.0, {}
    if forward.scope.is_training:
        smoothing = forward.config.spec.train.label_smoothing
        by_class = class_weights(forward.config, forward.preprocessor.targets)
    return _summed_losses(predictions, forward.targets, smoothing, by_class)


def _summed_losses(
    predictions: list[Prediction],
    targets: Mapping[str, Node],
    smoothing: float,
    by_class: Mapping[str, ClassWeights],
) -> Node:
    terms = []
    for each in predictions:
        with made_by(Origin("loss", each.origin.place)):
            expected = each.expected(targets[name := each.target.name])
            rows = each.row_losses(each.output, expected, smoothing, by_class.get(name))
            terms.append(each.weight * rows)
    with made_by(Origin("loss")):
        return functools.reduce(operator.add, terms)


def _formula_rows(forward: Forward, formula: Formula, number: int) -> Node:
    value = forward.formula(formula, f"loss {number + 1}" if number else "loss")
    if not isinstance(value, Node) or not value.is_float or not value.size:
        message = "a loss must be a floating-point value computed from the model"
        raise formula.error(formula.tree, message, help="such as `mean((_ - y)**2)`")
    with made_by(Origin("loss", formula.place)):
        batch = forward.batch.size
        rows = loss_per_row(value, forward.axis)
        if forward.batch.weights is not None and not rows.ndim:
            message = "`data.weight` weighs rows, but this loss is not a mean or a sum over them"
            raise formula.error(formula.tree, message)
        return ops.broadcast_to(rows, (batch,))
