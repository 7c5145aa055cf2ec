"""Scoring outputs that are already computed, and weighting an ensemble's members by them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from netcli.backends import Arrays
from netcli.backends.reference.backend import Interpreter
from netcli.data import Split
from netcli.encoders import Target
from netcli.evaluation.calibration import fit_calibration
from netcli.evaluation.monitor import Metrics
from netcli.evaluation.scoring import Score, Scorer
from netcli.graph import Array
from netcli.model import Model
from netcli.model.batch import batch_arrays
from netcli.model.class_weights import class_weights
from netcli.model.programs import stored_output_name
from netcli.system.ranks import SINGLE_PROCESS

SELECTIONS = 20  # so weights are multiples of 5%

Outputs = dict[str, Array]  # by target, uncalibrated, with a row for each row of a split


def weighted_mean(outputs: Mapping[str, Outputs], weights: Mapping[str, float]) -> Outputs:
    """Return the mean of the members' outputs. `weights` add up to 1."""
    return {
        target: np.sum([weight * outputs[name][target] for name, weight in weights.items()], 0)
        for target in outputs[next(iter(weights))]
    }


@dataclass(frozen=True)
class OutputScorer:
    """Scores outputs for the rows of `split`, under a calibration."""

    split: Split
    scorer: Scorer

    @staticmethod
    def of(model: Model, split: Split) -> "OutputScorer":
        scoring = model.stored_scoring_program(split)
        scorer = Scorer(replace(model, ranks=SINGLE_PROCESS), scoring, Interpreter(scoring.program))
        return OutputScorer(replace(split, inputs={}), scorer)

    def measure(self, outputs: Outputs, calibration: Arrays) -> Metrics:
        with np.errstate(all="ignore"):
            return self.scorer.measure(_arrays(outputs, calibration), self.split)

    def score(self, outputs: Outputs, calibration: Arrays) -> Score:
        return self.scorer.score(_arrays(outputs, calibration), self.split)

    def predictions(
        self, outputs: Outputs, calibration: Arrays
    ) -> list[tuple[Target, Array, Array]]:
        return self.scorer.predictions(_arrays(outputs, calibration), self.split)

    def select(self, outputs: Mapping[str, Outputs], calibration: Arrays) -> dict[str, float]:
        """Return the weights of the members that lower the loss.

        This is forward selection with replacement (Caruana et al., 2004).
        """
        if len(outputs) == 1:
            return dict.fromkeys(outputs, 1.0)
        targets, counts = batch_arrays(self.split, 0, len(self.split)), dict.fromkeys(outputs, 0)
        total = {target: np.zeros_like(x) for target, x in next(iter(outputs.values())).items()}
        for size in range(1, SELECTIONS + 1):
            losses = {}
            for name, own in outputs.items():
                mean = {target: (total[target] + own[target]) / size for target in total}
                losses[name] = self.scorer.executable.run(_arrays(mean, calibration) | targets)[0]
            counts[best := min(losses, key=lambda name: losses[name].mean(dtype=float))] += 1
            total = {target: total[target] + outputs[best][target] for target in total}
        return {name: count / SELECTIONS for name, count in counts.items() if count}

    def calibrate(self, outputs: Outputs) -> dict[str, Array]:
        """Return the calibration that fits these outputs to the rows."""
        model, arrays = self.scorer.model, dict[str, Array]()
        weights = class_weights(model.config, model.preprocessor.targets)
        for target in (each.target for each in self.scorer.scoring.objective.predictions):
            if target.can_calibrate:
                expected = self.split.targets[name := target.name].at(self.split.positions)
                arrays |= fit_calibration(target, outputs[name], expected, weights.get(name))
        return arrays


def _arrays(outputs: Outputs, calibration: Arrays) -> dict[str, Array]:
    return {stored_output_name(name): x for name, x in outputs.items()} | dict(calibration)
