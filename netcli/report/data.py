"""The plain data that a report shows about a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netcli.checkpoints.members import MemberSummary
from netcli.checkpoints.run_folder import Row
from netcli.encoders import CategoricalTarget
from netcli.evaluation.backtest import BacktestScores
from netcli.evaluation.scoring import Score
from netcli.graph import Array
from netcli.model.diagram import Outline
from netcli.training.timing import LayerCost

BAND_LEVEL = 0.8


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


@dataclass(frozen=True, eq=False)
class Curve:
    """One class against the others, from the highest threshold down."""

    name: str
    false_positive_rate: Array
    recall: Array
    precision: Array
    frequency: float

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(self.recall, self.false_positive_rate))

    @property
    def average_precision(self) -> float:
        return float(np.sum(np.diff(self.recall) * self.precision[1:]))


class Reliability(NamedTuple):
    """Rows with similar probabilities, and how often they came true."""

    probability: float
    frequency: float
    rows: int


class Threshold(NamedTuple):
    threshold: float
    hits: int
    false_positives: int
    false_negatives: int

    @property
    def said(self) -> int:
        return self.hits + self.false_positives


@dataclass(frozen=True)
class Decisions:
    target: CategoricalTarget
    positive: str  # of two classes
    rows: int
    curves: list[Curve]
    reliability: list[Reliability]
    thresholds: list[Threshold]


class Segment(NamedTuple):
    column: str
    values: str
    rows: int
    error: float
    is_worse: bool  # than all the rows, by more than chance


@dataclass(frozen=True)
class Segments:
    """The segments with the largest errors, worst first."""

    target: str
    is_number: bool  # if so, an error is a mean absolute one, and otherwise a rate
    rows: int
    error: float  # of all the rows
    worst: list[Segment]


@dataclass(frozen=True, eq=False)
class Effect:
    """A column's contributions to a number, or to the probability of the class `outcome`."""

    column: str
    target: str
    outcome: str | None
    values: Array | None  # of each row, if they are numbers that vary enough to plot
    amounts: Array
    bars: list[tuple[str, float]]  # the mean amount of each category or range


class Attribution(NamedTuple):
    """What each of a row's words or regions adds to its prediction."""

    outcome: str | None  # the predicted class
    value: float  # its probability, or the predicted number
    amounts: Array
    tokens: Sequence[str]


@dataclass(frozen=True)
class Words:
    column: str
    rows: int
    strongest: dict[str, list[str]]  # by class
    examples: list[Attribution]
    joiner: str  # between tokens


@dataclass(frozen=True, eq=False)
class Regions:
    squares: Array  # each pixel's region
    images: list[Array]
    examples: list[Attribution]


@dataclass(frozen=True, eq=False)
class SeriesPlot:
    """The end of one series. Steps count from the start of `history`, where NaN is a gap."""

    target: str
    name: str  # empty for a lone series
    scores: dict[str, float]
    history: Array
    backtest: Array
    steps_ahead: Array
    ahead: dict[str, Array]  # any of `prediction`, `lower` and `upper`
    ticks: dict[int, str]  # the times of a few steps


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
    split: str = ""  # the split that all the rest but `timing` describe
    residuals: list[Residuals] = field(default_factory=list)
    worst_rows: list[WorstRows] = field(default_factory=list)
    importance: Importance | None = None
    decisions: list[Decisions] = field(default_factory=list)
    segments: list[Segments] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    words: list[Words] = field(default_factory=list)
    regions: list[Regions] = field(default_factory=list)
    backtests: list[BacktestScores] = field(default_factory=list)
    series: list[SeriesPlot] = field(default_factory=list)
    timing: Timing | None = None


def shared_folds(runs: Sequence[ReportData]) -> Path | None:
    """Return the cross-validation folder if there are several runs and all are folds of it."""
    return runs[0].folds if len(runs) > 1 and len({run.folds for run in runs}) == 1 else None
