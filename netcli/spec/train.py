"""The `train` section. A released default never changes."""

import math
import re
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from netcli.errors import did_you_mean, listed
from netcli.nn import OPTIMIZERS, SCHEDULES
from netcli.spec.calls import Call, parse_call
from netcli.spec.section import FilePath, Label, Mistake, OneOrMore, Section

DEFAULT_EPOCHS = 10
DEFAULT_FEWEST_STEPS = 1000  # ten epochs of a small table are too few steps to learn anything
MOST_REPEATS = 1000  # of a phase, or of the batches in one update
MOST_PHASES = 20

METRICS = (
    *("loss", "accuracy", "top_k", "precision", "recall", "f1", "roc_auc", "confusion_matrix"),
    *("perplexity", "rmse", "mae", "r2"),
)
TOP_K = re.compile(r"top_([1-9][0-9]{0,8})(_accuracy)?")


def _parse_metric(written: Any) -> str:
    if isinstance(written, dict) and written.keys() == {"top_k"}:
        k = written["top_k"]
        written = f"top_{k.get('k') if isinstance(k, dict) else k}"
    if written not in METRICS and not TOP_K.fullmatch(str(written)):
        cure = did_you_mean(str(written), METRICS) or f"choose among {listed(METRICS)}"
        raise Mistake(f"there is no metric `{written}`", help=cure)
    return str(written)


def _parse_monitor(written: Any) -> str:
    """One of several targets goes before its metric, as in `price.rmse`."""
    target, dot, metric = written.rpartition(".") if isinstance(written, str) else ("", "", written)
    return target + dot + _parse_metric(metric)


def _parse_optimizer(written: Any) -> Call:
    return parse_call(written, OPTIMIZERS, "optimizer")


_as_written = PlainSerializer(Call.written)

Optimizer = Annotated[Call, PlainValidator(_parse_optimizer), _as_written]
Schedule = Annotated[
    Call, PlainValidator(lambda written: parse_call(written, SCHEDULES, "schedule")), _as_written
]
LayerNames = Annotated[tuple[Label, ...], OneOrMore]
Repeats = Annotated[int, Field(gt=0, le=MOST_REPEATS)]


class Phase(Section):
    owner = "a phase"

    updates: Annotated[LayerNames, Field(min_length=1)]
    loss: Any  # read with the other formulas
    repeat: Repeats = 1
    optimizer: Optimizer | None = None

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if self.loss is None:
            raise Mistake("a phase needs a `loss`", "loss")
        return self


class Start(Section):
    owner = "init_from"

    path: FilePath
    fresh: LayerNames = ()


def _start(written: Any) -> Any:
    return written if isinstance(written, dict | Start) else {"path": written}


class TrainSpec(Section):
    owner = "train"

    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 32
    accumulate: Repeats = 1
    optimizer: Optimizer = Field(default_factory=lambda: _parse_optimizer("adam"))
    schedule: Schedule | None = None
    warmup: NonNegativeInt = 0
    clip_norm: PositiveFloat | None = None
    clip_value: PositiveFloat | None = None
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    ema: Annotated[float, Field(gt=0, lt=1)] | None = None
    sparse_embeddings: bool = False
    metrics: Annotated[tuple[Annotated[str, PlainValidator(_parse_metric)], ...], OneOrMore] = ()
    monitor: Annotated[str, PlainValidator(_parse_monitor)] = "loss"
    early_stopping: PositiveInt | None = None
    init_from: Annotated[Start, BeforeValidator(_start)] | None = None
    freeze: LayerNames = ()
    phases: Annotated[tuple[Phase, ...], Field(max_length=MOST_PHASES)] = ()

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.epochs and self.steps:
            raise Mistake("`epochs` and `steps` both set the length", "steps", help="keep one")
        return self

    @model_validator(mode="after")
    def _can_be_sparse(self) -> Self:
        optimizers = [self.optimizer, *(x.optimizer for x in self.phases if x.optimizer)]
        rivals = [f"`{x.name}`" for x in optimizers if x.name in ("lamb", "barzilai_borwein")]
        rivals += ["`accumulate`"] * (self.accumulate > 1)
        if self.sparse_embeddings and rivals:
            message = f"{rivals[0]} works on whole tables, so their updates cannot be sparse"
            raise Mistake(message, "sparse_embeddings", help="keep one of the two")
        return self

    def total_steps(self, steps_in_epoch: int) -> int:
        default = max(DEFAULT_EPOCHS, math.ceil(DEFAULT_FEWEST_STEPS / steps_in_epoch))
        return self.steps or (self.epochs or default) * steps_in_epoch
