"""Calibration in the graph: a target's logits become `scale * logits + bias`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from netcli.encoders import Target
from netcli.encoders.targets.base import ClassWeights
from netcli.graph import Origin, made_by, variable
from netcli.model.predictions import Prediction

CALIBRATION = "calibration/"  # starts the names of the variables, and of a checkpoint's arrays


def calibration_names(target: Target) -> tuple[str, str]:
    """Return the names of a target's scale and bias."""
    prefix = CALIBRATION + quote(target.name, safe="")  # a zip member's name is not any text
    return f"{prefix}/scale", f"{prefix}/bias"


def apply_calibration(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Return the predictions, with calibrated logits for each target that `can_calibrate`."""
    return [_calibrated(each) if each.target.can_calibrate else each for each in predictions]


def _calibrated(prediction: Prediction) -> Prediction:
    logits, (scale, bias) = prediction.output, calibration_names(prediction.target)
    with made_by(Origin("calibration")):
        scaled = logits * variable(scale, (), logits.dtype)
        return replace(prediction, output=scaled + variable(bias, logits.shape[-1:], logits.dtype))


def with_weighted_decisions(
    targets: Sequence[Target], class_weights: Mapping[str, ClassWeights]
) -> tuple[Target, ...]:
    """Return the targets, with the class weights that calibration removes in their decisions."""
    return tuple(
        each.with_decision_weights(class_weights.get(each.name)) if each.can_calibrate else each
        for each in targets
    )
