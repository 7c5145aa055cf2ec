"""The plain data that a report shows about a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netcli.checkpoints.members import MemberSummary
from netcli.checkpoints.run_folder import Row
from netcli.evaluation.scoring import Score
from netcli.graph import Array
from netcli.model.diagram import Outline
from netcli.training.timing import LayerCost


@dataclass(frozen=True, eq=False)
class Residuals:
    """Actual and predicted values in the target's units, for each output of each sampled row."""

    target: str
    actual: Array
    predicted: Array
    rows: int


@dataclass(frozen=True, eq=False)
class WorstRow:
    """One badly predicted row, formatted for display."""

    ids: dict[str, str]  # id columns, and the row's line or index in its file
    outcome: dict[str, str]  # such as the actual class and the predicted one
    values: dict[str, str]  # the raw input values
    image: Array | None  # uint8, of shape (height, width, channels)


@dataclass(frozen=True)
class WorstRows:
    """The worst predicted rows for one target, worst first."""

    target: str  # empty where rows are ranked by the model's own loss
    criterion: str  # describes how the rows were ranked
    file: str
    rows: list[WorstRow]


@dataclass(frozen=True)
class Importance:
    """The permutation importance of each input column."""

    increases: dict[str, tuple[float, float]]  # mean and std of the loss increase, by column
    loss: float  # with nothing shuffled
    rows: int
    repeats: int
    columns: int  # in all; of very many, only the likeliest are in `increases`


@dataclass(frozen=True)
class Timing:
    """The time that a training step takes, in total and by layer."""

    step: float  # seconds
    layers: list[LayerCost]
    batch_size: int
    device: str
    threads: int


@dataclass
class ReportData:
    """Everything that the report shows about one run.

    Parts that could not be computed stay empty, and `notes` says why.
    """

    name: str
    folds: Path | None  # the cross-validation folder, if this run is a fold
    config: dict[str, Any]
    epoch: int  # of the checkpoint
    step: int
    history: list[Row]
    outline: Outline
    notes: list[str]
    members: list[MemberSummary] = field(default_factory=list)  # `outline` is of the first
    scores: dict[str, Score] = field(default_factory=dict)  # by split
    split: str = ""  # the split that the next three fields describe
    residuals: list[Residuals] = field(default_factory=list)
    worst_rows: list[WorstRows] = field(default_factory=list)
    importance: Importance | None = None
    timing: Timing | None = None


def shared_folds(runs: Sequence[ReportData]) -> Path | None:
    """Return the cross-validation folder if there are several runs and all are folds of it."""
    return runs[0].folds if len(runs) > 1 and len({run.folds for run in runs}) == 1 else None
