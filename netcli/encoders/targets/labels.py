"""Multilabel classification: any number of several labels may hold for a row."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from netcli import ops
from netcli.encoders.columns.boolean import read_truths
from netcli.encoders.inputs.base import Values
from netcli.encoders.ports import Port
from netcli.encoders.stored import Shape
from netcli.encoders.targets.base import ClassWeights, target
from netcli.encoders.targets.categorical import MIN_COUNT, CategoricalTarget, reaches
from netcli.errors import counted
from netcli.graph import Node
from netcli.interchange.onnx_export.strings import concatenate, gather_texts
from netcli.nn import losses
from netcli.nn.losses import Loss
from netcli.ops.gather_scatter import positions
from netcli.ops.slicing import pad_or_crop
from netcli.readers.column import Column


@target("labels", task="multilabel", samples=[[["1", "0", "0"], ["yes", "no", "yes", "", "no"]]])
class LabelsTarget(CategoricalTarget):
    """A float32 0 or 1 for each of `classes`. No frequency is quite 0 or 1."""

    worst_rows = "the wrong predictions that were furthest from the actual labels"

    @classmethod
    def from_columns(cls, name: str, columns: Sequence[Column], horizons: int) -> Self:
        return cls(name=name, classes=tuple(column.name for column in columns), frequencies=())

    @classmethod
    def from_array(cls, name: str, array: np.ndarray, file: str) -> Self:
        if array.ndim != 2:
            raise cls.shape_error(name, array, file)
        return cls(name=name, classes=tuple(map(str, range(array.shape[1]))), frequencies=())

    def fit(self, values: Values, file: str) -> Self:
        count = len(encoded := self.transform(values, file))
        ones = encoded.sum(axis=0, dtype=np.float64).clip(MIN_COUNT, count - MIN_COUNT)
        return self.replace(frequencies=tuple((ones / count).tolist()))

    @property
    def row_shape(self) -> Shape:
        return (len(self.classes),)

    def transform(self, values: Values, file: str) -> np.ndarray:
        if isinstance(values, list):
            hint = "rename it with the source's `labels` option"
            return np.column_stack([read_truths(column, "label", hint) for column in values])
        self.require_shape(values.shape[1:], file)
        self.require_valid_rows(is_zero_or_one(values), "only 0 and 1", file)
        return np.ascontiguousarray(values, np.float32)

    def actual(self, expected: np.ndarray) -> np.ndarray:
        return expected > 0.5

    def default_loss(self) -> Loss:
        return losses.binary_cross_entropy()

    def loss_targets(self, expected: Node, output: Node, loss: Loss, smoothing: float) -> Node:
        return (1 - smoothing) * expected + smoothing / 2 if smoothing else expected

    def class_weights(self, given: Mapping[str, float] | None) -> ClassWeights:
        if given is None:
            return [
                [1 / (2 * (1 - x)) for x in self.frequencies],
                [1 / (2 * x) for x in self.frequencies],
            ]
        return [[1.0] * len(self.classes), self.given_weights(given)]

    def loss_weights(self, expected: Node, weights: Node) -> Node:
        return ops.where(expected > 0, weights[1], weights[0])

    def distributions(self, expected: np.ndarray) -> np.ndarray:
        return np.stack([1 - expected, expected], -1, dtype=np.float64)

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return "accuracy", "f1"

    def baseline_outputs(self, width: int) -> np.ndarray:
        frequencies = np.array(self.frequencies)
        return np.asarray(np.log(frequencies / (1 - frequencies)))

    def row_errors(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        errors = np.logaddexp(0, np.where(self.actual(expected), -outputs, outputs))
        return errors, self.decide(outputs, None) != self.actual(expected)

    def describe_outcome(self, output: np.ndarray, expected: np.ndarray) -> dict[str, str]:
        sides = {"actual": self.actual(expected), "predicted": self.decide(output, None)}
        return {
            heading: "; ".join(self.classes[at] for at in np.flatnonzero(holds)) or "(none)"
            for heading, holds in sides.items()
        }

    @property
    def has_threshold(self) -> bool:
        return True

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(-np.logaddexp(0, -outputs.astype(np.float64))))

    def log_odds(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.astype(np.float64)

    def is_actual(self, expected: np.ndarray) -> np.ndarray:
        return self.actual(expected)

    def explained_index(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(outputs.argmax(axis=-1))

    def decide(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        return (
            self.decision_logits(outputs) > 0 if threshold is None else reaches(outputs, threshold)
        )

    def decode(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        labels = np.array(self.classes, np.str_)
        joined = [";".join(labels[holds]) for holds in self.decide(outputs, threshold)]
        return {
            "prediction": np.array(joined, np.str_),
            "probabilities": self.probabilities(outputs).astype(np.float32),
        }

    def to_graph(self, outputs: Node) -> dict[str, Port]:
        # Each label gives nothing, itself, or a `;` and itself. Neighbours join until one is left.
        holds, count = self.decision_graph(outputs) > 0, len(self.classes)
        so_far = ops.cumsum(ops.astype(holds, np.int64))
        choices = ops.where(holds, 1 + positions(count) + ops.where(so_far > 1, count, 0), 0)
        spare = (1 << (count - 1).bit_length()) - count
        choices = pad_or_crop(choices, [(0, 0)] * (holds.ndim - 1) + [(0, spare)])
        pieces = gather_texts(choices, ["", *self.classes, *(f";{x}" for x in self.classes)])
        while pieces.shape[-1] > 1:
            pieces = concatenate(pieces[..., ::2], pieces[..., 1::2])
        return {
            "prediction": Port(pieces[..., 0], "the labels, joined by `;`"),
            "probabilities": self.probabilities_port(ops.sigmoid(outputs)),
        }

    def describe(self) -> str:
        return f"{counted(len(self.classes), 'label')} (multilabel): {self.describe_frequencies()}"

    def is_consistent(self) -> bool:
        return super().is_consistent() and 1 not in self.frequencies


def is_zero_or_one(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(((matrix == 0) | (matrix == 1)).all(axis=1))
