"""Fitting a calibration: temperature scaling, with a bias for each class.

The fit is the mode of a posterior, so that a few held-out rows move it only a little. All tasks
take one form, with the axes (outcome, group, row): classes are one group of outcomes, and each
label is a group of two. Sums avoid BLAS, whose results depend on the number of threads.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netcli.backends import Arrays
from netcli.data import Split
from netcli.encoders import Target
from netcli.encoders.targets.base import ClassWeights
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.model import Prediction
from netcli.model.calibration import calibration_names
from netcli.model.class_weights import class_weights
from netcli.readers.column import sample_indices

LOG_SCALE_STD = 0.3  # of the normal prior
BIAS_STD = 0.12  # the biases' prior is normal too, but its width starts here and follows the data
MAX_MISSING_ROWS = 3.0  # a class that should have more held-out rows, yet has none, was left out
EXCLUDED = -1e4  # added to a logit, to give it no probability
MAX_OUTPUTS = 2**22  # beyond this, the fit takes a sample of the rows
MAX_STEPS, MAX_HALVINGS, MAX_SOLVER_STEPS = 25, 20, 8
TOLERANCE = 1e-3  # the decrease in the summed loss below which the fit ends


def fit_calibration(
    target: Target, outputs: Array, expected: Array, weights: ClassWeights | None = None
) -> dict[str, Array]:
    """Return the scale and bias that calibrate the logits `outputs`, by their variables' names.

    `weights` are the class weights of training. With no rows, the result only undoes those.
    """
    is_finite = np.isfinite(outputs).all(axis=1)
    logits, actual = _outcomes(outputs[is_finite], expected[is_finite], target)
    scale, bias = 1.0, np.zeros(logits.shape[:2])
    if weights is not None:
        bias -= np.log(weights).reshape(bias.shape)
    if is_finite.any():
        scale, shift = _Posterior(logits, actual, bias).without_missing_classes().mode()
        bias += shift
    flat = bias.ravel() if bias.size == outputs.shape[1] else bias[1] - bias[0]
    values = np.array(scale, outputs.dtype), flat.astype(outputs.dtype)
    return dict(zip(calibration_names(target), values, strict=True))


def prior_calibration(
    predictions: Sequence[Prediction], weights: Mapping[str, ClassWeights]
) -> dict[str, Array]:
    """Return the calibration that only undoes the class `weights`. With none, it does nothing."""
    arrays: dict[str, Array] = {}
    for each in (each for each in predictions if each.target.can_calibrate):
        no_rows = np.zeros((0, *each.output.shape[1:]), each.output.dtype)
        expected = np.zeros((0, *each.target.row_shape))
        arrays |= fit_calibration(each.target, no_rows, expected, weights.get(each.target.name))
    return arrays


def calibrate_on(scorer: Scorer, weights: Arrays, split: Split) -> dict[str, Array]:
    """Return the calibration of a model with these `weights`, fitted to the rows of `split`."""
    model, predictions = scorer.model, scorer.scoring.objective.predictions
    predictions = [each for each in predictions if each.target.can_calibrate]
    by_class = class_weights(model.config, model.preprocessor.targets)
    max_rows = max(1, MAX_OUTPUTS // sum(each.output.shape[1] for each in predictions))
    if len(split) > max_rows:
        split = split.only(split.positions[sample_indices(len(split), max_rows)])
    uncalibrated, arrays = {**weights, **prior_calibration(predictions, {})}, dict[str, Array]()
    for target, outputs, expected in scorer.predictions(uncalibrated, split):
        if target.can_calibrate:
            arrays |= fit_calibration(target, outputs, expected, by_class.get(target.name))
    return arrays


def _outcomes(outputs: Array, expected: Array, target: Target) -> tuple[Array, Array]:
    """Return the logits and the actual probabilities, with the axes (outcome, group, row)."""
    logits, actual = outputs.T.astype(np.float64), target.distributions(expected).T
    if len(logits) < actual.shape[0] * actual.shape[1]:  # each logit is against a zero
        logits = np.stack([np.zeros_like(logits), logits])
    return np.ascontiguousarray(logits.reshape(actual.shape)), np.ascontiguousarray(actual)


@dataclass(frozen=True)
class _Posterior:
    """The loss of a point: the logarithm of the scale, then each bias's shift from `bias`."""

    logits: Array
    actual: Array
    bias: Array

    def without_missing_classes(self) -> "_Posterior":
        """Exclude each class that the split left out, which says nothing of how rare it is."""
        _, probabilities = self._evaluate(np.zeros(1 + self.bias.size))
        is_missing = (self.actual.sum(-1) == 0) & (probabilities.sum(-1) > MAX_MISSING_ROWS)
        return replace(self, bias=self.bias + EXCLUDED * is_missing)

    def mode(self) -> tuple[float, Array]:
        """Return the scale and the biases' shifts, by Newton's method with backtracking."""
        point = np.zeros(1 + self.bias.size)
        precision = np.r_[LOG_SCALE_STD**-2, np.full(self.bias.size, BIAS_STD**-2)]
        loss, probabilities = self._evaluate(point)
        for _ in range(MAX_STEPS):
            gradient, diagonal, times_hessian = self._derivatives(point, probabilities)
            precision[1:] = self._bias_precision(point[1:], diagonal[1:], precision[1])
            gradient += precision * point
            step = _solve(times_hessian, precision, diagonal, -gradient)
            if -(gradient * step).sum() < 2 * TOLERANCE:
                break
            step /= max(1.0, np.abs(step).max())
            before = loss + (precision * point**2).sum() / 2
            for _ in range(MAX_HALVINGS):
                loss, probabilities = self._evaluate(point + step)
                if loss + (precision * (point + step) ** 2).sum() / 2 < before:
                    break
                step /= 2
            else:
                break
            point += step
        return float(np.exp(point[0])), point[1:].reshape(self.bias.shape)

    def _evaluate(self, point: Array) -> tuple[float, Array]:
        """Return the summed cross-entropy, and the probabilities."""
        logits = np.exp(point[0]) * self.logits
        logits += (self.bias + point[1:].reshape(self.bias.shape))[..., None]
        logits -= logits.max(0)
        loss = -np.einsum("ogr,ogr->", self.actual, logits)
        totals = (powers := np.exp(logits, out=logits)).sum(0)
        return float(loss + np.log(totals).sum()), np.divide(powers, totals, out=powers)

    def _derivatives(
        self, point: Array, probabilities: Array
    ) -> tuple[Array, Array, Callable[[Array], Array]]:
        """Return the loss's gradient, its Gauss-Newton Hessian's diagonal, and a product by it."""
        centred = self.logits - np.einsum("ogr,ogr->gr", probabilities, self.logits)
        centred *= np.exp(point[0])
        counts = probabilities.sum(-1)
        gradient = np.r_[
            -np.einsum("ogr,ogr->", self.actual, centred), (counts - self.actual.sum(-1)).ravel()
        ]
        corner = np.einsum("ogr,ogr,ogr->", probabilities, centred, centred)
        edge = np.einsum("ogr,ogr->og", probabilities, centred)
        variances = counts - np.einsum("ogr,ogr->og", probabilities, probabilities)

        def times_hessian(vector: Array) -> Array:
            shifts = vector[1:].reshape(self.bias.shape)
            means = np.einsum("ogr,og->gr", probabilities, shifts)
            rest = (
                edge * vector[0] + counts * shifts - np.einsum("ogr,gr->og", probabilities, means)
            )
            return np.asarray(np.r_[corner * vector[0] + (edge * shifts).sum(), rest.ravel()])

        return gradient, np.r_[corner, variances.ravel()], times_hessian

    def _bias_precision(self, shifts: Array, curvatures: Array, precision: float) -> float:
        """Re-estimate the prior from the shifts so far, by MacKay's evidence update."""
        free = 1 - 1 / len(self.bias)  # shifting a whole group changes nothing
        determined = free * (curvatures / (curvatures + free * precision)).sum()
        return float((1 + determined) / (BIAS_STD**2 + (shifts**2).sum()))


def _solve(
    times_hessian: Callable[[Array], Array], ridge: Array, diagonal: Array, right: Array
) -> Array:
    """Solve `(hessian + diag(ridge)) x = right` roughly, by preconditioned conjugate gradients."""
    solution, residual = np.zeros_like(right), right
    direction = residual / (diagonal + ridge)
    size = first_size = (residual * direction).sum()
    for _ in range(MAX_SOLVER_STEPS):
        if size <= 1e-4 * first_size:
            break
        product = times_hessian(direction) + ridge * direction
        length = size / (direction * product).sum()
        solution, residual = solution + length * direction, residual - length * product
        scaled = residual / (diagonal + ridge)
        size, previous = (residual * scaled).sum(), size
        direction = scaled + size / previous * direction
    return solution
