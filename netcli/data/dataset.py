"""Encoded rows, ready to train on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from netcli.data.preprocessor import Preprocessor
from netcli.data.split_record import SplitRecord
from netcli.system.mapped import is_mapped, take_mapped
from netcli.system.sharded_rows import local_rows

MIN_STAGED_ROW_BYTES = 1024


def position_dtype(length: int) -> type[np.signedinteger]:
    """Return the narrowest type that can index a field of this length."""
    return np.int32 if length < 2**31 else np.int64


@dataclass(frozen=True)
class Field:
    """One input or target of every row. Windows overlap, so they are cut as they are read."""

    values: np.ndarray  # float32, uint8 or int32
    # The row at `position` is `values[position + span]`. A range has the step 1.
    span: range | tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if not (self.is_sharded or self.values.flags.c_contiguous):  # kernels read it by address
            object.__setattr__(self, "values", np.ascontiguousarray(self.values))

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (*([len(self.span)] if self.span else []), *self.values.shape[1:])

    @property
    def is_sharded(self) -> bool:
        """Whether `values` are `ShardedRows`, which all the ranks must read together."""
        return not isinstance(self.values, np.ndarray)

    @property
    def local_values(self) -> np.ndarray:
        """The values that this rank holds."""
        return local_rows(self.values)

    @property
    def needs_staging(self) -> bool:
        """Whether a step's rows are fetched for it. A disk reads tiny rows no faster for that."""
        is_long = self.span or self.values.nbytes >= MIN_STAGED_ROW_BYTES * len(self.values)
        return self.is_sharded or bool(is_long and is_mapped(self.values))

    def at(self, positions: np.ndarray) -> np.ndarray:
        rows = positions if self.span is None else positions[:, None] + np.array(self.span)
        if self.needs_staging and not self.is_sharded:
            return take_mapped(self.values, rows)
        return np.asarray(self.values.take(rows, 0))


@dataclass(frozen=True)
class Split:
    """Rows, each known by its position in every field."""

    inputs: dict[str, Field]
    targets: dict[str, Field]
    positions: np.ndarray  # of the `position_dtype`
    # For a series' baselines: earlier values, encoded like the target, by target and description.
    earlier: dict[tuple[str, str], Field] = field(default_factory=dict)
    slack: int = 0  # every position may move forward by up to this much, and stay in bounds
    weights: Field | None = None  # float32, of each row in the training loss
    groups: Field | None = None  # rows that share a number are not independent
    origins: Field | None = None  # of a forecast: the source's row that ends each window
    # The outputs of pretrained layers, where they are already known, by `Backbone.key`.
    features: dict[str, Field] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def source_rows(self) -> int:
        """How many rows the fields have, of this split and of any other."""
        return len(next(iter(self.inputs.values())).values)

    @property
    def input_values(self) -> dict[str, np.ndarray]:
        """The inputs of all the rows in the fields, and not only of these."""
        return {name: each.values for name, each in self.inputs.items()}

    def inputs_at(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {name: each.at(positions) for name, each in self.inputs.items()}

    def shuffle_into(self, order: np.ndarray, random: "np.random.Generator") -> None:
        """Fill `order` with the positions of one epoch's rows, and then with the first again.

        A text is cut at new places each time.
        """
        own = order[: len(self)]
        own[...] = self.positions
        random.shuffle(own)
        if self.slack:
            own += int(random.integers(self.slack + 1))
        order[len(own) :] = np.resize(own[: len(order) - len(own)], len(order) - len(own))

    def only(self, positions: np.ndarray) -> "Split":
        """Return the rows at `positions`. The fields are shared, not copied."""
        return replace(self, positions=positions.astype(self.positions.dtype))

    def joined(self, other: "Split") -> "Split":
        """Return these rows, then those of another part of the same source."""
        if not any(isinstance(x.span, range) and x.span.start for x in self.targets.values()):
            return self.only(np.concatenate([self.positions, other.positions]))
        # Each part of a text has its own tokens, which its inputs and its target share.
        own, others = (next(iter(each.inputs.values())).values for each in (self, other))
        tokens, reach = np.concatenate([own, others]), self.slack - other.slack
        moved = other.positions[other.positions + reach <= other.positions.max()].astype(np.int64)
        return replace(
            self,
            inputs={name: replace(x, values=tokens) for name, x in self.inputs.items()},
            targets={name: replace(x, values=tokens) for name, x in self.targets.items()},
            positions=np.append(self.positions, moved + len(own)).astype(
                position_dtype(len(tokens))
            ),
        )


@dataclass(frozen=True)
class Dataset:
    """A run's splits, whose fields share their dtypes, and an account of how they were made."""

    train: Split
    validation: Split | None
    test: Split | None
    stopping: Split | None  # chooses the best epoch: the validation rows, unless they are a fold
    preprocessor: Preprocessor
    record: SplitRecord
    fingerprint: str  # a `Fingerprint`, by which a run knows its sources again
    summary: list[tuple[str, str]]  # the lines that head a run
    warnings: list[str]
    # All the training source's samples, if that is more than the splits joined: forecasts also
    # reach from one split into the next.
    whole: Split | None = None

    @property
    def splits(self) -> dict[str, Split]:
        """Those that exist, by name."""
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: split for name, split in splits.items() if split}

    def mapped(self, change: Callable[[Split], Split]) -> "Dataset":
        """Return the dataset with `change` applied to each split."""
        validation, test, whole = (
            x and change(x) for x in (self.validation, self.test, self.whole)
        )
        is_same = self.stopping is self.validation
        stopping = validation if is_same else self.stopping and change(self.stopping)
        return replace(
            self,
            train=change(self.train),
            validation=validation,
            test=test,
            stopping=stopping,
            whole=whole,
        )


@dataclass(frozen=True)
class Chunk:
    """Some rows to predict, in their source's order."""

    split: Split
    ids: dict[str, list[str]]  # by column, each row's text as written
    warnings: list[str]
    times: list[list[str]] | None = None  # of a forecast: for each row, the time of each horizon
    decisions: tuple[str, ...] = ()  # how the source was read
    # Of a forecast, by target: the rows whose series has no past of it, if there are any.
    absent: dict[str, np.ndarray] = field(default_factory=dict)
