"""A `Target`: all about one task, from its cells to its loss and back to the user's labels."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, Self, TypeVar

import numpy as np

from netcli.encoders.inputs.base import Values, take_rows
from netcli.encoders.ports import Port
from netcli.encoders.stored import Shape, Tagged, by_kind
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Place, input_error, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.nn.losses import Loss
from netcli.readers.column import Column

TARGETS: dict[str, type["Target"]] = {}
IGNORED = -1  # in place of a class index, at a position that is neither learned nor scored

# One weight for each class. Labels have two rows: for where each is absent, and where present.
ClassWeights = list[float] | list[list[float]]


class Target(Tagged):
    """A fitted target. `outputs` are the model's own, and `expected` is from `transform`."""

    task: ClassVar[str]  # as `data.task` calls it
    samples: ClassVar[Sequence[Sequence[Sequence[str]]]] = ()
    baseline: ClassVar[str]  # the statistic of the training rows that the baseline predicts
    worst_rows: ClassVar[str]  # what the rows with the largest `row_errors` are

    name: str

    # From cells to arrays

    @classmethod
    def from_columns(cls, name: str, columns: Sequence[Column], horizons: int) -> Self:
        """Return the target before `fit`. It sees all rows, to learn which classes there are."""
        raise NotImplementedError

    @classmethod
    def from_array(cls, name: str, array: np.ndarray, file: str) -> Self:
        """Like `from_columns`, for a target with axes of its own."""
        raise NotImplementedError

    def fit(self, values: Values, file: str) -> Self:
        """Return the target with the statistics of `values`, which are training rows."""
        raise NotImplementedError

    def has_scale_of(self, values: Values, file: str) -> bool:
        """Whether other rows' values are near enough to those in training to be encoded alike."""
        return True

    def continuing(self, earlier: Self, values: Values, file: str) -> Self:
        """Return a target that the head for `earlier` can go on to. This is fitted to `values`."""
        return self

    @property
    def row_shape(self) -> Shape:
        raise NotImplementedError

    @property
    def stored_shape(self) -> Shape:
        """The shape of a row of `expected`."""
        return self.row_shape

    @classmethod
    def has_task(cls, tasks: Collection[str]) -> bool:
        return cls.task in tasks

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes or labels, if it has any."""
        return ()

    @property
    def holds_indices(self) -> bool:
        """Whether `transform` gives int32 indices, rather than float32."""
        return False

    @property
    def keeps_spelling(self) -> bool:
        """Whether its cells are words, among which `NA` is a word and `1,5` is not a number."""
        return False

    def is_present(self, values: Values, file: str) -> np.ndarray:
        """Whether each row has a value. Raise if none has."""
        if isinstance(values, np.ndarray):
            return np.ones(len(values), bool)
        columns = values if self.keeps_spelling else [x.with_na_missing() for x in values]
        is_present = ~np.any([column.missing for column in columns], axis=0)
        if not is_present.any():
            raise input_error(f"no row has a value for {quoted(self.name)}", Place(file))
        return np.asarray(is_present)

    def transform(self, values: Values, file: str) -> np.ndarray:
        """Return one encoded row for each row of `values`, all of which are present."""
        raise NotImplementedError

    def transform_filled(self, values: Values, is_present: np.ndarray, file: str) -> np.ndarray:
        """Like `transform`, with the best blind guess for each row that is missing."""
        present = self.transform(take_rows(values, np.flatnonzero(is_present)), file)
        guess = self.baseline_outputs(len(self.class_names)).argmax() if self.holds_indices else 0
        filled = np.full((len(is_present), *present.shape[1:]), guess, present.dtype)
        filled[is_present] = present
        return filled

    def strata(self, values: Values, file: str) -> np.ndarray | None:
        """Return each row's class, if a split can keep their proportions."""
        return None

    def require_shape(self, shape: Shape, file: str) -> None:
        if shape != self.row_shape:
            raise input_error(
                f"a row of {quoted(self.name)} has shape {list(shape)} here, but had "
                f"{list(self.row_shape)} in training",
                Place(file),
            )

    # The head and the loss

    @property
    def leading_shape(self) -> Shape:
        """The axes of a row, such as time steps, with a prediction at each position."""
        return self.row_shape if self.holds_indices else self.row_shape[:-1]

    def output_width(self, loss: Loss) -> int:
        return self.row_shape[-1]

    def default_loss(self) -> Loss:
        raise NotImplementedError

    def supports(self, loss: Loss) -> bool:
        return self.kind in loss.kinds

    def require_valid_values(
        self, loss: Loss, place: Place | None, others: np.ndarray | None = None
    ) -> None:
        """Raise if `loss` is not defined for the training rows, or for `others`, as encoded."""

    def inverse_link(self, raw: Node, loss: Loss) -> Node:
        """Return the model's outputs, given those of its last layer."""
        return raw

    def unscaled(self, output: Node, loss: Loss, scope: Scope) -> Node:
        """Undo any scaling that the inputs got from row to row."""
        return output

    def loss_terms(self, output: Node, expected: Node, loss: Loss, smoothing: float) -> Node:
        """Return the terms whose mean is each row's loss."""
        labels = self.loss_targets(expected, output, loss, smoothing)
        return loss.measure(self.loss_outputs(output, loss), labels)

    def loss_outputs(self, output: Node, loss: Loss) -> Node:
        """Return `output` in the units that `loss` takes."""
        return output

    def loss_targets(self, expected: Node, output: Node, loss: Loss, smoothing: float) -> Node:
        """Return what `loss` compares `output` with."""
        return expected

    def class_weights(self, given: Mapping[str, float] | None) -> ClassWeights:
        """Return the weights that are `given` by label, or else balanced ones."""
        raise NotImplementedError

    def loss_weights(self, expected: Node, weights: Node) -> Node:
        """Return how much each term of the loss counts, under `class_weights`."""
        raise NotImplementedError

    @property
    def can_calibrate(self) -> bool:
        """Whether the outputs are logits, with one prediction for each row."""
        return False

    def distributions(self, expected: np.ndarray) -> np.ndarray:
        """Return the actual probabilities by row, group and outcome, if it `can_calibrate`.

        Classes are one group of outcomes. Each label is a group of two: absent, and present.
        """
        raise NotImplementedError

    def with_decision_weights(self, weights: ClassWeights | None) -> Self:
        """Return the target that predicts the outcome with the largest weight * probability."""
        return self

    # Scores

    @property
    def default_metrics(self) -> tuple[str, ...]:
        raise NotImplementedError

    def scored(self, outputs: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs and targets that metrics count, without any ignored positions."""
        return outputs, expected

    def for_metrics(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the actual and the predicted values, as a plugin's metric takes them."""
        raise NotImplementedError

    def baseline_outputs(self, width: int) -> np.ndarray:
        """Return the outputs that predict the `baseline`."""
        raise NotImplementedError

    def with_latest(self, values: Values) -> Self:
        """Return the target with any statistic of the latest training rows, for a baseline."""
        return self

    def other_baselines(self) -> dict[str, np.ndarray]:
        """Return the outputs that predict any other statistic, which some metric may prefer."""
        return {}

    def constant_baselines(self, width: int) -> dict[str, np.ndarray]:
        """Return the outputs of each baseline that is the same for every row, by its statistic."""
        return {self.baseline: self.baseline_outputs(width)} | self.other_baselines()

    def naive_outputs(self, usual: np.ndarray, latest: np.ndarray, loss: Loss) -> np.ndarray:
        """Return outputs like the `usual` ones that predict a series' `latest` values."""
        return np.full(usual.shape, 2.0 * latest.reshape(usual.shape) - 1)

    def row_errors(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return how far off each prediction is, and whether it counts as wrong."""
        raise NotImplementedError

    def describe_outcome(self, output: np.ndarray, expected: np.ndarray) -> dict[str, str]:
        """Format one row's actual and predicted values, by heading."""
        raise NotImplementedError

    # Back to the user's labels and units

    @property
    def has_threshold(self) -> bool:
        """Whether `--threshold` moves its decisions."""
        return False

    def decode(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        """Return `prediction`, and any `probabilities` with the classes along the last axis."""
        raise NotImplementedError

    def explained_values(self, outputs: np.ndarray) -> np.ndarray:
        """Return what contributions add up to: each class's probability, or the user's numbers."""
        raise NotImplementedError

    def explained_index(self, outputs: np.ndarray) -> np.ndarray | None:
        """Return which of those values `predict` explains for each row, unless it is all."""
        raise NotImplementedError

    def to_graph(self, outputs: Node) -> dict[str, Port]:
        """Return `decode` as graph."""
        raise NotImplementedError

    # Descriptions and checks

    def describe(self) -> str:
        """Return the line that heads a run, without the name."""
        raise NotImplementedError

    def describe_briefly(self) -> str:
        """Return the line in `netcli inspect`."""
        return self.describe()

    def decisions(self, values: Values, is_inferred: bool) -> Iterator[Decision]:
        """Yield what was decided about `values`, which are all the rows of the training source."""
        return iter(())

    def check_training(
        self, values: Values, is_training: np.ndarray, is_inferred: bool, file: str
    ) -> Iterator[DataWarning]:
        """Yield warnings about the training source's rows, all of which are present."""
        return iter(())

    def is_consistent(self) -> bool:
        """Whether the fields agree with each other. In a damaged checkpoint they may not."""
        raise NotImplementedError


TargetClass = TypeVar("TargetClass", bound=type[Target])
AnyTarget = Annotated[Target, by_kind(TARGETS)]


def target(
    kind: str, *, task: str, samples: Sequence[Sequence[Sequence[str]]]
) -> Callable[[TargetClass], TargetClass]:
    """Register a kind of target. Each of `samples` is a few columns of cells, for generic tests."""

    def register(cls: TargetClass) -> TargetClass:
        cls.kind, cls.task, cls.samples = kind, task, samples
        TARGETS[kind] = cls
        return cls

    return register
