"""What is known of a run. Nothing here computes or draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netcli.checkpoints.run_folder import Row
from netcli.evaluation.scoring import Score
from netcli.graph import Array
from netcli.model.diagram import Outline
from netcli.training.timing import Share


@dataclass(frozen=True, eq=False)
class Residuals:
    """In the user's units; a pair for each output of each sampled row."""

    target: str
    actual: Array
    predicted: Array
    rows: int


@dataclass(frozen=True, eq=False)
class WorstRow:
    ids: dict[str, str]  # its ids, and where it is in its file
    outcome: dict[str, str]  # such as the actual class and the predicted one
    values: dict[str, str]  # its inputs as written
    image: Array | None  # bytes, by height, width and channel


@dataclass(frozen=True)
class WorstRows:
    target: str  # empty where rows are ranked by the model's own loss
    criterion: str  # in words
    file: str
    rows: list[WorstRow]


@dataclass(frozen=True)
class Importance:
    increases: dict[str, tuple[float, float]]  # by column: the loss's mean rise, and its deviation
    loss: float  # with nothing shuffled
    rows: int
    repeats: int


@dataclass(frozen=True)
class Timing:
    step: float  # seconds
    layers: list[Share]
    batch_size: int
    device: str
    threads: int


@dataclass
class ReportData:
    """Parts that could not be found stay empty, and `notes` says why."""

    name: str
    folds: Path | None  # the folder of folds that it is one of
    config: dict[str, Any]
    epoch: int  # of the checkpoint
    step: int
    history: list[Row]
    outline: Outline
    notes: list[str]
    scores: dict[str, Score] = field(default_factory=dict)  # by split
    split: str = ""  # that the next three are from
    residuals: list[Residuals] = field(default_factory=list)
    worst_rows: list[WorstRows] = field(default_factory=list)
    importance: Importance | None = None
    timing: Timing | None = None


def shared_folds(runs: Sequence[ReportData]) -> Path | None:
    """The folder of folds, where the runs are several and all from it."""
    return runs[0].folds if len(runs) > 1 and len({run.folds for run in runs}) == 1 else None
