"""What classes and labels share: named outcomes, each with a probability."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from netcli import ops
from netcli.encoders.ports import Port
from netcli.encoders.stored import are_distinct
from netcli.encoders.targets.base import ClassWeights, Target
from netcli.errors import InputError, Place, input_error, listed, quoted
from netcli.graph import Node, constant
from netcli.readers.column import canonical

MIN_COUNT = 0.5  # what training never saw counts as half a row, so that its logarithm is finite
MAX_CLASSES_SHOWN = 10


class CategoricalTarget(Target):
    """The model gives logits for it."""

    baseline = "class frequencies"

    classes: tuple[str, ...]
    frequencies: tuple[Annotated[float, Field(gt=0, le=1)], ...]  # among the training rows
    # Added to each class's logit in a decision. It follows from the config, so it is not stored.
    decision_bias: tuple[float, ...] = Field(default=(), exclude=True)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes

    @property
    def is_per_pixel(self) -> bool:
        return self.holds_indices and len(self.leading_shape) > 1

    def class_key(self, label: str) -> str:
        """Return what the spellings of one class have in common."""
        return canonical(label)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {self.class_key(label): index for index, label in enumerate(self.classes)}

    def index_of(self, label: str) -> int:
        """Return the index of the class that `label` spells, or -1."""
        return self._indices.get(self.class_key(label), -1)

    def given_weights(self, given: Mapping[str, float]) -> list[float]:
        weights = {self.index_of(label): weight for label, weight in given.items()}
        return [weights.get(index, 1.0) for index in range(len(self.classes))]

    @property
    def can_calibrate(self) -> bool:
        return not self.leading_shape

    def with_decision_weights(self, weights: ClassWeights | None) -> Self:
        if weights is None:
            return self.replace(decision_bias=())
        logs = np.log(weights)
        bias = logs[1] - logs[0] if logs.ndim > 1 else logs
        return self.replace(decision_bias=tuple(bias.tolist()))

    def decision_logits(self, logits: np.ndarray) -> np.ndarray:
        """Return the logits by which a decision is made, unless a threshold is given."""
        return logits + np.array(self.decision_bias, logits.dtype) if self.decision_bias else logits

    def decision_graph(self, logits: Node) -> Node:
        """Return `decision_logits` as graph."""
        return logits + constant(self.decision_bias, logits.dtype) if self.decision_bias else logits

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Return float64, with the classes along the last axis."""
        raise NotImplementedError

    def log_odds(self, outputs: np.ndarray) -> np.ndarray:
        """Like `probabilities`, but they stay apart where probabilities would round to 1."""
        raise NotImplementedError

    def is_actual(self, expected: np.ndarray) -> np.ndarray:
        """Return whether each class holds, along the last axis."""
        raise NotImplementedError

    def decide(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        """Return class indices, or a boolean for each label. From `threshold` up is positive."""
        raise NotImplementedError

    def actual(self, expected: np.ndarray) -> np.ndarray:
        """Return encoded targets in the form that `decide` gives."""
        raise NotImplementedError

    def for_metrics(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.actual(expected), self.probabilities(outputs)

    def explained_values(self, outputs: np.ndarray) -> np.ndarray:
        return self.probabilities(outputs)

    def probabilities_port(self, probabilities: Node) -> Port:
        holds = f"of {listed((quoted(name, most=20) for name in self.classes), most=4)}"
        return Port(ops.astype(probabilities, np.float32), holds, {"classes": self.classes})

    def describe_briefly(self) -> str:
        names = listed((name.strip() or repr(name) for name in self.classes), most=12)
        return f"{len(self.classes):,} {self.kind}: {names}"

    def describe_frequencies(self) -> str:
        """List the commonest first. Frequencies that print alike keep the classes' own order."""

        def format_percent(percent: int) -> str:
            return f"{percent}%" if percent else "<1%"

        percents = [round(100 * each) if each >= 0.01 else 0 for each in self.frequencies]
        if len(set(percents)) == 1:
            names = listed(self.classes, most=MAX_CLASSES_SHOWN)
            return f"{names} ({format_percent(percents[0])} each)"
        ranked = sorted(zip(self.classes, percents, strict=True), key=lambda pair: -pair[1])
        shown = [f"{label} {format_percent(x)}" for label, x in ranked[:MAX_CLASSES_SHOWN]]
        if len(ranked) > len(shown):
            shown.append(f"and {len(ranked) - len(shown):,} more")
        return ", ".join(shown)

    def require_valid_rows(self, is_valid: np.ndarray, need: str, file: str) -> None:
        if not is_valid.all():
            raise input_error(
                f"each row of {quoted(self.name)} must hold {need}, but row {is_valid.argmin()} "
                "does not",
                Place(file),
                help="correct it, or choose another `task`",
            )

    @classmethod
    def shape_error(cls, name: str, array: np.ndarray, file: str) -> InputError:
        return input_error(
            f"{cls.task} needs a value or a vector a row, but {quoted(name)} has shape "
            f"{array.shape}",
            Place(file),
            help="set `task: regression`, or save class indices as integers",
        )

    def is_consistent(self) -> bool:
        count = len(self.classes)
        has_sizes = len(self.frequencies) == count and len(self.decision_bias) in (0, count)
        return has_sizes and are_distinct(self.classes)


def reaches(log_odds: np.ndarray, probability: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.asarray(log_odds >= np.log(probability) - np.log(1 - probability))
