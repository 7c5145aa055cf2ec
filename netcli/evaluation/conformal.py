"""Split conformal prediction: intervals and sets that hold the truth as often as is asked.

A run stores how far off it was on rows that it had not learned. Any level is then a quantile of
those scores (Vovk, Gammerman and Shafer, 2005), so it needs no training of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple
from urllib.parse import quote

import numpy as np

from netcli.checkpoints.checkpoint import CONFORMAL, Checkpoint
from netcli.encoders import CategoricalTarget, ForecastTarget, NumberTarget, Target
from netcli.errors import InputError, Place, counted, input_error, quoted
from netcli.evaluation.error_scale import error_scales, fit_error_scale
from netcli.evaluation.horizon_scores import scores_by_horizon
from netcli.graph import Array

MAX_WIDTH = 1024  # numbers in a row of the target
BAND_ROWS, MAX_BANDS = 40, 8  # of scores that are moved together
FLOOR_QUANTILE = 0.05  # of the changes in the windows that have any
NO_LABEL = -1e30  # the score of a row with no label, which every set covers


class Sample(NamedTuple):
    """Some rows' outputs for one target, in no special order."""

    outputs: Array
    expected: Array
    features: Array  # from `Preprocessor.summarise`


@dataclass(frozen=True)
class Intervals:
    """A score is an error's size over the row's error scale. Each horizon has its own scores."""

    size: ClassVar[str] = "width"

    target: NumberTarget
    scores: Array  # sorted, by row and horizon
    stumps: Array

    @staticmethod
    def fit(target: NumberTarget, held_out: Sample, trained: Sample | None) -> "Intervals":
        """The errors on `trained` rows are too small, but they too show where errors are large."""
        samples = [held_out, trained] if trained else [held_out]
        errors = [np.abs(each.outputs - each.expected).astype(np.float64) for each in samples]
        relative = [(x / np.where(x.any(axis=0), x.mean(axis=0), 1)).mean(axis=1) for x in errors]
        features = np.concatenate([_with_outputs(x.features, x.outputs) for x in samples])
        stumps, scales = fit_error_scale(features, np.concatenate(relative), len(errors[0]))
        return Intervals(target, np.sort(errors[0] / scales[:, None], axis=0), stumps)

    def scores_of(self, sample: Sample) -> Array:
        scales = error_scales(self.stumps, _with_outputs(sample.features, sample.outputs))
        return np.asarray(np.abs(sample.outputs - sample.expected) / scales[:, None])

    def moved(self, before: Array, after: Array) -> Array:
        """Return the scores, changed as those of some other rows changed."""
        return np.asarray(self.scores * (after.mean() / (before.mean() or 1)))

    def columns(self, outputs: Array, features: Array, level: float) -> dict[str, Array]:
        ends = (self.target.decode(x, None) for x in self._bounds(outputs, features, level))
        lower, upper = (each["prediction"] for each in ends)
        if self._is_never_negative:
            lower = np.maximum(
                lower, np.minimum(self.target.decode(outputs, None)["prediction"], 0)
            )
        return {"lower": lower, "upper": upper}

    def measure(self, sample: Sample, level: float) -> tuple[Array, Array]:
        """Return whether each value is covered, and each interval's width."""
        lower, upper = self._bounds(sample.outputs, sample.features, level)
        is_covered = (lower <= sample.expected) & (sample.expected <= upper)
        own = self.columns(sample.outputs, sample.features, level)
        return is_covered, own["upper"] - own["lower"]

    @property
    def _is_never_negative(self) -> bool:
        return bool(self.target.extremes and self.target.extremes[0] >= 0)

    def _bounds(self, outputs: Array, features: Array, level: float) -> tuple[Array, Array]:
        scales = error_scales(self.stumps, _with_outputs(features, outputs))
        margins = scales[:, None] * _quantile(self.scores, level)
        return outputs - margins, outputs + margins

    @property
    def arrays(self) -> dict[str, Array]:
        return {"scores": self.scores, "stumps": self.stumps}


@dataclass(frozen=True)
class ForecastIntervals:
    """A score is an error's size over its window's usual change. Each horizon has its own."""

    size: ClassVar[str] = "width"

    target: ForecastTarget
    scores: Array  # sorted, by row and horizon
    floor: Array  # one number, for the windows that never change

    @staticmethod
    def fit(target: ForecastTarget, held_out: Sample) -> "ForecastIntervals":
        actual, is_known = target.observed(held_out.expected)
        errors, changes = np.abs(held_out.outputs - actual), held_out.features[:, 2 * target.index]
        least = np.quantile(changes[changes > 0], FLOOR_QUANTILE) if changes.any() else 1.0
        fitted = ForecastIntervals(target, errors, np.full((1, 1), least))
        scores = np.where(is_known, errors / fitted._scales(held_out.features), np.nan)
        return replace(fitted, scores=scores_by_horizon(scores, np.array(target.horizons)))

    def columns(self, outputs: Array, features: Array, level: float) -> dict[str, Array]:
        ends = (self.target.decode(x, None) for x in self._bounds(outputs, features, level))
        return {name: x["prediction"] for name, x in zip(("lower", "upper"), ends, strict=True)}

    def measure(self, sample: Sample, level: float) -> tuple[Array, Array]:
        """Return whether each value is covered, and each interval's width."""
        actual, is_known = self.target.observed(sample.expected)
        lower, upper = self._bounds(sample.outputs, sample.features, level)
        is_covered = (lower <= actual) & (actual <= upper)
        return is_covered[is_known], (upper - lower)[is_known] * self.target.std

    def _scales(self, features: Array) -> Array:
        changes = features[:, [2 * self.target.index]]
        return np.where(changes > 0, changes, self.floor)

    def _bounds(self, outputs: Array, features: Array, level: float) -> tuple[Array, Array]:
        margins, zero = self._scales(features) * _quantile(self.scores, level), self.target.zero
        is_floored = self.target.is_floored & (features[:, [2 * self.target.index + 1]] >= zero)
        return np.maximum(outputs - margins, np.where(is_floored, zero, -np.inf)), outputs + margins

    @property
    def arrays(self) -> dict[str, Array]:
        return {"scores": self.scores, "floor": self.floor}


@dataclass(frozen=True)
class Sets:
    """A score is minus the log odds of the actual class, or of the least likely actual label.

    That gives the smallest sets on average (Sadinle, Lei and Wasserman, 2019). Some are empty.
    """

    size: ClassVar[str] = "set_size"

    target: CategoricalTarget
    scores: Array  # sorted, as one column

    @staticmethod
    def fit(target: CategoricalTarget, held_out: Sample) -> "Sets":
        return Sets(target, np.sort(Sets(target, np.zeros(0)).scores_of(held_out), axis=0))

    def scores_of(self, sample: Sample) -> Array:
        odds, is_actual = (
            self.target.log_odds(sample.outputs),
            self.target.is_actual(sample.expected),
        )
        return np.asarray(np.max(-odds, axis=1, keepdims=True, where=is_actual, initial=NO_LABEL))

    def moved(self, before: Array, after: Array) -> Array:
        """Return the scores, changed as those of some other rows changed."""
        before, after = before[before > NO_LABEL], after[after > NO_LABEL]
        if not after.size:
            return self.scores
        bands = max(1, min(after.size // BAND_ROWS, MAX_BANDS))
        old, new = (
            np.array([each.mean() for each in np.array_split(np.sort(x), bands)])
            for x in (before, after)
        )
        moved = np.sort(self.scores + np.interp(self.scores, old, new - old), axis=0)
        return np.where(self.scores > NO_LABEL, moved, NO_LABEL)

    def columns(self, outputs: Array, features: Array, level: float) -> dict[str, Array]:
        odds, names = self.target.log_odds(outputs), np.array(self.target.classes, object)
        sizes = (-odds <= _quantile(self.scores, level)).sum(axis=1)
        pairs = zip(np.argsort(-odds, axis=1, kind="stable"), sizes, strict=True)
        joined = [";".join(names[likeliest[:size]]) for likeliest, size in pairs]
        return {"prediction_set": np.array(joined, object)}

    def measure(self, sample: Sample, level: float) -> tuple[Array, Array]:
        """Return whether each set holds all that is actual, and its size."""
        is_member = -self.target.log_odds(sample.outputs) <= _quantile(self.scores, level)
        is_missed = self.target.is_actual(sample.expected) & ~is_member
        return ~is_missed.any(axis=1), is_member.sum(axis=1)

    @property
    def arrays(self) -> dict[str, Array]:
        return {"scores": self.scores}


Conformal = Intervals | ForecastIntervals | Sets


def can_bound(target: Target) -> bool:
    """Whether the target has one prediction for each row: a class, labels or a few numbers."""
    if isinstance(target, NumberTarget):
        return not target.leading_shape and target.shape[0] <= MAX_WIDTH
    return target.can_calibrate


def fit_conformal(
    target: Target, held_out: Sample, trained: Sample | None = None, refit: Sequence[Sample] = ()
) -> dict[str, Array]:
    """Return the arrays for a checkpoint. A model that fails on some rows gets none.

    An ensemble is better than the lone fold that predicted each of its `held_out` rows. `refit`
    shows by how much: for some other rows, it has the ensemble's outputs and then each fold's.
    For a forecast it has the test rows, whose errors count too once they have been scored.
    """
    fitted: Intervals | Sets
    if not all(np.isfinite(x).all() for each in (held_out, trained or (), *refit) for x in each):
        return {}
    if isinstance(target, ForecastTarget):
        return _forecast_arrays(target, held_out, refit)
    if isinstance(target, NumberTarget):
        fitted = Intervals.fit(target, held_out, trained)
    else:
        assert isinstance(target, CategoricalTarget)
        fitted = Sets.fit(target, held_out)
    arrays = fitted.arrays
    if refit:
        together, *apart = map(fitted.scores_of, refit)
        arrays["refit_scores"] = fitted.moved(np.concatenate(apart), together)
    return {_prefix(target) + name: array for name, array in arrays.items()}


def _forecast_arrays(
    target: ForecastTarget, held_out: Sample, later: Sequence[Sample]
) -> dict[str, Array]:
    arrays = ForecastIntervals.fit(target, held_out).arrays
    if later:
        pooled = Sample(*map(np.concatenate, zip(held_out, *later, strict=True)))
        arrays |= {f"refit_{k}": x for k, x in ForecastIntervals.fit(target, pooled).arrays.items()}
    return {_prefix(target) + name: array for name, array in arrays.items()}


def require_boundable(targets: Sequence[Target], option: str) -> None:
    if not targets:
        raise input_error(f"{option} is for predictions of a target, and there are none here")
    for target in (each for each in targets if not can_bound(each)):
        raise input_error(
            f"{option} is for a class, labels or up to {MAX_WIDTH:,} numbers in a row, but "
            f"{quoted(target.name)} has the shape {list(target.row_shape)}"
        )


def read_conformal(checkpoint: Checkpoint, targets: Sequence[Target]) -> list[Conformal]:
    """Return what bounds each target's predictions, or raise an error that says what is lacking."""
    require_boundable(targets, "--interval")
    return [_read(checkpoint, each) for each in targets]


def _read(checkpoint: Checkpoint, target: Target) -> Conformal:
    def stored(name: str) -> Array | None:
        found = checkpoint.arrays.get(_prefix(target) + name)
        refitted = checkpoint.arrays.get(f"{_prefix(target)}refit_{name}", found)
        return refitted if checkpoint.refitted_rows else found

    scores, stumps, floor = map(stored, ("scores", "stumps", "floor"))
    if scores is None:
        raise _lacking_error(checkpoint)
    if isinstance(target, CategoricalTarget) and _is_matrix(scores, 1):
        return Sets(target, scores)
    has_floor = floor is not None and _is_matrix(floor, 1) and len(floor) == 1
    if isinstance(target, ForecastTarget) and has_floor and _is_matrix(scores, target.shape[0]):
        assert floor is not None
        return ForecastIntervals(target, scores, floor)
    is_sound = stumps is not None and _is_matrix(stumps, 3)
    if isinstance(target, NumberTarget) and is_sound and _is_matrix(scores, target.shape[0]):
        assert stumps is not None
        return Intervals(target, scores, stumps)
    message = f"this checkpoint is damaged at {_prefix(target)}"
    raise input_error(message, Place(str(checkpoint.path)))


def _lacking_error(checkpoint: Checkpoint) -> InputError:
    spec, needs = checkpoint.config.spec, "--interval needs the model's errors on held-out rows"
    if checkpoint.predates_summaries:
        cause, hint = "an earlier netcli did not store them", "train it again"
    elif not (spec.data.holdouts["validation"] or spec.ensemble):
        cause, hint = "this run had no validation rows", "train with `data.validation: 0.1`"
    else:
        cause = "only the best.npz of a finished run with validation rows has them"
        hint = "give that file, or finish the run with `netcli train --resume`"
    return input_error(f"{needs}, and {cause}", Place(str(checkpoint.path)), help=hint)


def _quantile(scores: Array, level: float) -> Array:
    """Return the score that a new row stays within with at least the probability `level`."""
    if (rank := math.ceil(round((len(scores) + 1) * level, 9))) > len(scores):
        highest = math.floor(10_000 * len(scores) / (len(scores) + 1)) / 10_000
        raise input_error(
            f"an interval of {level:g} needs {math.ceil(round(level / (1 - level), 6)):,} held-out "
            f"rows, but this model has the errors of {counted(len(scores), 'row')}",
            help=f"ask for at most {highest:g}, or train with a larger `data.validation`",
        )
    return np.asarray(scores[max(rank, 1) - 1])


def _with_outputs(features: Array, outputs: Array) -> Array:
    return np.column_stack([outputs.mean(axis=1), features])


def _is_matrix(array: Array, width: int) -> bool:
    has_form = array.shape[1:] == (width,) and array.dtype.kind == "f"
    return has_form and bool(np.isfinite(array).all())


def _prefix(target: Target) -> str:
    return f"{CONFORMAL}{quote(target.name, safe='')}/"
