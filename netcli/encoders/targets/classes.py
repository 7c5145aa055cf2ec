"""Classification: each row, or each position in it, has one of several classes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from netcli import ops
from netcli.encoders.columns.boolean import in_trained_case
from netcli.encoders.inputs.base import Values
from netcli.encoders.numeric import is_all_numbers
from netcli.encoders.ports import Port
from netcli.encoders.spelling import (
    Matching,
    choose_matching,
    describe_merges,
    group_spellings,
    normalise,
)
from netcli.encoders.stored import MAX_INDICES, Shape, are_distinct
from netcli.encoders.targets.base import ClassWeights, target
from netcli.encoders.targets.categorical import MIN_COUNT, CategoricalTarget, reaches
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Place, counted, did_you_mean, input_error, listed, quoted
from netcli.graph import Node
from netcli.interchange.onnx_export.strings import gather_texts
from netcli.nn import losses
from netcli.nn.losses import Loss
from netcli.readers.column import NA_MARKERS, Column, parse_number, sort_labels

SUM_TOLERANCE = 1e-3  # of a distribution that was rounded


@target("classes", task="classification", samples=[[["cat", "dog", "eel", ""]], [["0", "1", "1"]]])
class ClassTarget(CategoricalTarget):
    """int32 indices into `classes`; or, if `dense`, float32 distributions over them."""

    worst_rows = "the wrong predictions that gave the actual class the least probability"

    positive: int = 0  # the class for precision and recall
    dense: bool = False
    shape: Shape = ()
    matching: Matching = "exact"

    @classmethod
    def from_columns(cls, name: str, columns: Sequence[Column], horizons: int) -> Self:
        return cls.from_column(name, columns[0])

    @classmethod
    def from_column(cls, name: str, column: Column, merges: bool | None = None) -> Self:
        """`merges` is the config's `merge_spellings`."""
        column = column.with_na_missing() if is_all_numbers(column) else column
        matching = choose_matching(column.factorize()[0], merges)
        classes = sort_labels(first for first, *_ in group_spellings(column, matching) if first)
        if len(classes) < 2:
            found = f"only the value {quoted(classes[0])}" if classes else "no values"
            raise input_error(
                f"the target {quoted(column.name)} has {found}, so there is nothing to learn",
                Place(column.file),
                help="check that `target` names the right column",
            )
        return cls(name=name, classes=classes, frequencies=(), matching=matching)

    @classmethod
    def from_array(cls, name: str, array: np.ndarray, file: str) -> Self:
        dense = array.ndim == 2 and (array.dtype.kind == "f" or bool(is_distribution(array).all()))
        if not dense and array.dtype.kind not in "biu":
            raise cls.shape_error(name, array, file)
        if not dense and array.max() >= MAX_INDICES:
            message = f"{quoted(name)} holds the class {array.max():,}"
            hint = f"number the classes from 0, below {MAX_INDICES:,}"
            raise input_error(message, Place(file), help=hint)
        classes = tuple(map(str, range(array.shape[1] if dense else max(int(array.max()), 1) + 1)))
        return cls(name=name, classes=classes, frequencies=(), dense=dense, shape=array.shape[1:])

    def fit(self, values: Values, file: str) -> Self:
        return self.with_counts(self._counts(self.transform(values, file)))

    def continuing(self, earlier: Self, values: Values, file: str) -> Self:
        """Keep every old class, unless these are the classes of another task."""
        new = [name for name in self.classes if earlier.index_of(name) < 0]
        if len(new) == len(self.classes) or self.dense:
            return self
        classes = sort_labels([*earlier.classes, *new])
        joined = self.replace(classes=classes, matching=earlier.matching)
        if not are_distinct(list(map(joined.class_key, classes))):
            return self
        joined = joined.fit(values, file)
        return joined if new else joined.replace(positive=earlier.positive)

    def with_counts(self, counts: np.ndarray) -> Self:
        """Return the target with these frequencies. The last rarest class is positive."""
        counts = np.where(counts > 0, counts, MIN_COUNT)
        rarest = len(counts) - 1 - int(counts[::-1].argmin())
        return self.replace(frequencies=tuple((counts / counts.sum()).tolist()), positive=rarest)

    def _counts(self, encoded: np.ndarray) -> np.ndarray:
        if self.dense:
            return np.asarray(encoded.sum(axis=0, dtype=np.float64))
        return np.bincount(encoded.ravel(), minlength=len(self.classes))

    @property
    def row_shape(self) -> Shape:
        return self.shape

    @property
    def holds_indices(self) -> bool:
        return not self.dense

    @property
    def keeps_spelling(self) -> bool:
        return any(math.isnan(parse_number(label)) for label in self.classes)

    def class_key(self, label: str) -> str:
        return normalise(label, self.matching)

    def is_present(self, values: Values, file: str) -> np.ndarray:
        """`NA` and the like are missing, unless they are classes. `None` may be a new class."""
        if isinstance(values, list):
            words = (x for x in values[0].cells.na_words if x.lower() != "none")
            values = [values[0].with_missing(x for x in words if self.index_of(x) < 0)]
        return super().is_present(values, file)

    def transform(self, values: Values, file: str) -> np.ndarray:
        count = len(self.classes)
        if isinstance(values, list):
            indices = self._parse(values[0])
            if self.dense:
                return np.asarray(indices[:, np.newaxis] == np.arange(count), np.float32)
            return indices
        self.require_shape(values.shape[1:], file)
        if self.dense:
            self.require_valid_rows(is_distribution(values), "probabilities that sum to 1", file)
            return np.ascontiguousarray(values, np.float32)
        is_class = np.isin(values, np.arange(count)).reshape(len(values), -1).all(axis=1)
        self.require_valid_rows(np.asarray(is_class), f"classes from 0 to {count - 1}", file)
        return np.ascontiguousarray(values, np.int32)

    def _parse(self, column: Column) -> np.ndarray:
        """Return each row's index among the classes. Raise for a label that training never saw."""
        labels, codes = column.factorize()
        labels = in_trained_case(labels, self.classes)
        indices = np.array([self.index_of(label) for label in labels], np.int32)
        if (indices < 0).any():
            unseen, counts = (
                list(dict.fromkeys(codes[(indices < 0)[codes]].tolist())),
                np.bincount(codes),
            )
            found = (f"{quoted(labels[at])} ({counted(int(counts[at]), 'row')})" for at in unseen)
            nearest = did_you_mean(labels[unseen[0]], self.classes)
            raise input_error(
                f"training never saw the {'label' if len(unseen) == 1 else 'labels'} "
                f"{listed(found, most=5)}; it saw {listed(map(quoted, self.classes), most=10)}",
                column.place(int((codes == unseen[0]).argmax())),
                help=f"{nearest} Rename labels with the source's `labels` option, as in "
                "`{path: FILE, labels: {OLD: NEW}}`".lstrip(),
            )
        return np.asarray(indices[codes])

    def strata(self, values: Values, file: str) -> np.ndarray | None:
        return None if self.leading_shape else self.actual(self.transform(values, file))

    def actual(self, expected: np.ndarray) -> np.ndarray:
        return np.asarray(expected.argmax(-1) if self.dense else expected)

    def output_width(self, loss: Loss) -> int:
        return 1 if loss.is_binary else len(self.classes)

    def default_loss(self) -> Loss:
        return losses.cross_entropy()

    def supports(self, loss: Loss) -> bool:
        return super().supports(loss) and (not loss.is_binary or len(self.classes) == 2)

    def loss_targets(self, expected: Node, output: Node, loss: Loss, smoothing: float) -> Node:
        if loss.is_binary:
            second = expected[..., 1:] if expected.is_float else expected[..., None]
            expected = ops.astype(second, output.dtype)
        if not smoothing:
            return expected
        count = 2 if loss.is_binary else output.shape[-1]
        probabilities = expected if expected.is_float else ops.one_hot(expected, count)
        return (1 - smoothing) * probabilities + smoothing / count

    def class_weights(self, given: Mapping[str, float] | None) -> ClassWeights:
        if given is None:
            return [1 / (len(self.classes) * frequency) for frequency in self.frequencies]
        return self.given_weights(given)

    def loss_weights(self, expected: Node, weights: Node) -> Node:
        return ops.sum(expected * weights, -1) if expected.is_float else ops.take(weights, expected)

    def distributions(self, expected: np.ndarray) -> np.ndarray:
        rows = expected if self.dense else expected[:, None] == np.arange(len(self.classes))
        return np.asarray(rows[:, None] / rows.sum(-1, np.float64)[:, None, None])

    @property
    def default_metrics(self) -> tuple[str, ...]:
        if self.is_per_pixel:
            return "iou", "accuracy"
        if len(self.classes) == 2 and not self.leading_shape:
            return "accuracy", "roc_auc", "average_precision"
        return ("accuracy", "perplexity") if len(self.leading_shape) == 1 else ("accuracy",)

    def baseline_outputs(self, width: int) -> np.ndarray:
        frequencies = np.array(self.frequencies)
        return np.asarray(
            np.log(frequencies if width > 1 else frequencies[1:] / (1 - frequencies[1:]))
        )

    def naive_outputs(self, usual: np.ndarray, latest: np.ndarray, loss: Loss) -> np.ndarray:
        """The latest class is made just more likely than all the others together."""
        if loss.is_binary:
            return super().naive_outputs(usual, latest, loss)
        return np.asarray(np.log(np.exp(usual) + (latest[..., None] == np.arange(usual.shape[-1]))))

    def row_errors(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        actual = self.actual(expected)
        given = np.take_along_axis(self.probabilities(outputs), actual[..., None], -1)
        return -np.log(given), self.decide(outputs, None) != actual

    def describe_outcome(self, output: np.ndarray, expected: np.ndarray) -> dict[str, str]:
        actual, predicted = self.actual(expected), self.decide(output, None)
        if predicted.size > 1:
            return {"wrong": f"{np.count_nonzero(predicted != actual):,} of {predicted.size:,}"}
        return {
            "actual": self.classes[actual.item()],
            "predicted": self.classes[predicted.item()],
            "confidence": f"{self.probabilities(output).flat[predicted.item()]:.1%}",
        }

    @property
    def has_threshold(self) -> bool:
        return len(self.classes) == 2

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        logits = all_logits(outputs).astype(np.float64)
        logits -= logits.max(-1, keepdims=True)
        powers = np.exp(logits, out=logits)
        return np.asarray(np.divide(powers, powers.sum(-1, keepdims=True), out=powers))

    def log_odds(self, outputs: np.ndarray) -> np.ndarray:
        logits = all_logits(outputs).astype(np.float64)
        is_top = logits.argmax(-1, keepdims=True) == np.arange(logits.shape[-1])
        rest = np.logaddexp.reduce(np.where(is_top, -np.inf, logits), -1, keepdims=True)
        total = np.logaddexp(rest, logits.max(-1, keepdims=True))
        others = total + np.log1p(-np.exp(np.where(is_top, -np.inf, logits - total)))
        return np.asarray(logits - np.where(is_top, rest, others))

    def is_actual(self, expected: np.ndarray) -> np.ndarray:
        return np.asarray(self.actual(expected)[..., None] == np.arange(len(self.classes)))

    def explained_index(self, outputs: np.ndarray) -> np.ndarray:
        if self.has_threshold:
            return np.full(len(outputs), self.positive)
        return self.decide(outputs, None)

    def decide(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        logits = all_logits(outputs)
        if threshold is None or not self.has_threshold:
            return np.asarray(self.decision_logits(logits).argmax(axis=-1))
        is_positive = reaches(log_odds(logits, self.positive), threshold)
        return np.where(is_positive, self.positive, 1 - self.positive)

    def decode(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        return {
            "prediction": np.array(self.classes, np.str_)[self.decide(outputs, threshold)],
            "probabilities": self.probabilities(outputs).astype(np.float32),
        }

    def logits_and_class_graph(self, outputs: Node) -> tuple[Node, Node]:
        """Return `all_logits`, and what `decide` gives without a threshold, as nodes."""
        is_lone = outputs.shape[-1] == 1
        logits = ops.concat([ops.zeros_like(outputs), outputs], -1) if is_lone else outputs
        return logits, ops.argmax(self.decision_graph(logits), -1)

    def to_graph(self, outputs: Node) -> dict[str, Port]:
        logits, chosen = self.logits_and_class_graph(outputs)
        labels = gather_texts(chosen, self.classes)
        holds = "the likeliest class" + ", after the class weights" * bool(self.decision_bias)
        return {
            "prediction": Port(labels, holds),
            "probabilities": self.probabilities_port(ops.softmax(logits)),
        }

    def describe(self) -> str:
        kind = f"{len(self.classes):,} classes" + " (as probabilities)" * self.dense
        return f"{kind}: {self.describe_frequencies()}"

    def decisions(self, values: Values, is_inferred: bool) -> Iterator[Decision]:
        if isinstance(values, list):
            yield from describe_merges(values[0], self.matching)
        if words := [quoted(x) for x in self.classes if x.lower() in NA_MARKERS]:
            template = "{example} is a class of {column}; list it under `missing` if it is none"
            yield Decision(template, self.name, example=words[0], joins_columns=False)

    def check_training(
        self, values: Values, is_training: np.ndarray, is_inferred: bool, file: str
    ) -> Iterator[DataWarning]:
        def warning(template: str, is_named: np.ndarray, conjunction: str) -> DataWarning:
            names = (quoted(self.classes[at]) for at in np.flatnonzero(is_named))
            return DataWarning(template, self.name, example=listed(names, conjunction, most=5))

        encoded = self.transform(values, file)
        sizes, trained = self._counts(encoded), self._counts(encoded[is_training])
        if (trained == 0).any():
            template = (
                "no training row has {example} as its {column}, so the model cannot learn to "
                "predict that"
            )
            yield warning(template, trained == 0, "or")
        if count := (is_single := (sizes == 1) & (trained == 1)).sum():
            subject = "class {example} has" if count == 1 else "classes {example} each have"
            yield warning(
                f"the {subject} only one row, which is kept for training", is_single, "and"
            )

    def is_consistent(self) -> bool:
        has_shape = not self.dense or self.shape == (len(self.classes),)
        return super().is_consistent() and has_shape and 0 <= self.positive < len(self.classes)


def all_logits(outputs: np.ndarray) -> np.ndarray:
    """Return a logit for every class. A lone one is class 1's, against a zero for class 0."""
    is_lone = outputs.shape[-1] == 1
    return np.concatenate([np.zeros_like(outputs), outputs], axis=-1) if is_lone else outputs


def log_odds(pairs: np.ndarray, index: int) -> np.ndarray:
    """Return the log odds of one of two classes, from both their logits."""
    return np.asarray(pairs[..., index].astype(np.float64) - pairs[..., 1 - index])


def is_distribution(matrix: np.ndarray) -> np.ndarray:
    totals = matrix.sum(axis=1, dtype=np.float64)
    return np.asarray((matrix >= 0).all(axis=1) & (np.abs(totals - 1) <= SUM_TOLERANCE))
