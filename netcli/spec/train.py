"""The `train` section."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    field_validator,
    model_validator,
)

from netcli.documents.section import FieldError, FilePath, Label, OneOrMore, Section, schema_ref
from netcli.errors import did_you_mean, listed
from netcli.interchange.hub import HubFile
from netcli.interchange.names import NUMBER
from netcli.metrics import METRICS, find_metric
from netcli.nn import OPTIMIZERS, SCHEDULES
from netcli.nn.declare import Doc
from netcli.spec.calls import Call, parse_call

DEFAULT_EPOCHS = 10
DEFAULT_MIN_STEPS = 1000  # ten epochs of a small table are too few steps to learn anything
MAX_REPEATS = 1000  # for a phase's `repeat` and for `accumulate`
MAX_PHASES = 20
MAX_RULES = 1000  # in `init_from.names`


def _parse_metric(written: Any) -> str:
    if written == "loss" or (isinstance(written, str) and find_metric(written)):
        return str(written)
    names = metric_examples()
    raise FieldError(
        f"there is no metric `{written}`",
        help=did_you_mean("top_5" if "top_" in str(written) else str(written), names)
        or f"choose among {listed(names)}, or add it with --plugin",
    )


def metric_examples() -> list[str]:
    """List the metrics as a config may write them."""
    return ["loss", *(name[:-1] + "5" if x.takes_k else name for name, x in METRICS.items())]


def _parse_monitor(written: Any) -> str:
    """Parse a metric with an optional target prefix, as in `price.rmse`."""
    target, dot, metric = written.rpartition(".") if isinstance(written, str) else ("", "", written)
    return target + dot + _parse_metric(metric)


def _parse_optimizer(written: Any) -> Call:
    return parse_call(written, OPTIMIZERS, "optimizer")


_as_written = PlainSerializer(Call.written)

Optimizer = Annotated[Call, PlainValidator(_parse_optimizer), _as_written, schema_ref("optimizer")]
Schedule = Annotated[
    Call,
    PlainValidator(lambda written: parse_call(written, SCHEDULES, "schedule")),
    _as_written,
    schema_ref("schedule"),
]
Metric = Annotated[str, PlainValidator(_parse_metric), schema_ref("metric")]
LayerNames = Annotated[tuple[Label, ...], OneOrMore]
Repeats = Annotated[int, Field(gt=0, le=MAX_REPEATS)]


class Phase(Section):
    owner = "a phase"

    updates: Annotated[
        LayerNames, Field(min_length=1), Doc("The layers or networks that it trains.")
    ]
    loss: Annotated[
        Any, schema_ref("loss"), Doc("A formula or a named loss.")
    ]  # parsed in architecture.py
    repeat: Annotated[
        Repeats, Doc("Its updates in each step, each on a fresh batch with fresh noise.")
    ] = 1
    optimizer: Annotated[
        Optimizer | None,
        Doc("In place of `train.optimizer`. Each phase has its own state either way."),
    ] = None

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if self.loss is None:
            raise FieldError("a phase needs a `loss`", "loss")
        return self


def _parse_weights_path(written: Any) -> Path | HubFile:
    if not (isinstance(written, str) and re.match(r"\w\w+://", written)):
        return TypeAdapter[Path](FilePath).validate_python(written)
    if not (file := HubFile.parse(written)):
        hint = (
            "write `hf://OWNER/MODEL/FILE.safetensors`, with any `@REVISION` after MODEL; "
            "write `/` in the name of a branch or a tag as `%2F`"
        )
        raise FieldError("this is not the address of weights on the Hugging Face hub", help=hint)
    return file


class InitFrom(Section):
    owner = "init_from"

    path: Annotated[
        Path | HubFile,
        PlainValidator(_parse_weights_path, json_schema_input_type=str),
        PlainSerializer(lambda path: path.as_posix() if isinstance(path, Path) else str(path)),
    ] = Field(
        description="A run, a checkpoint, a .safetensors file, or hf://OWNER/MODEL[@REVISION]/FILE."
    )
    fresh: LayerNames = Field((), description="Layers to initialise instead of loading.")
    refit_encoders: bool = Field(
        False, description="Whether to fit the encoders and classes anew, rather than keep a run's."
    )
    layout: Literal["netcli", "pytorch"] | None = Field(
        None, description="Whose names and order of axes the file's layers have."
    )
    names: dict[Label, Label] = Field(
        {},
        max_length=MAX_RULES,
        description="Parts of this model's names, and the file's for them. $n is a number.",
    )

    @field_validator("names")
    @classmethod
    def _has_one_number(cls, names: dict[str, str]) -> dict[str, str]:
        for ours, theirs in names.items():
            if not (NUMBER in theirs) <= ours.count(NUMBER) <= 1:
                hint = f"write it once in the key, as in `block_{NUMBER}: h.{NUMBER}-1`"
                raise FieldError(f"`{NUMBER}` stands for one number of a name", ours, help=hint)
        return names


def _start(written: Any) -> Any:
    return written if isinstance(written, dict | InitFrom) else {"path": written}


class TrainSpec(Section):
    owner = "train"

    epochs: Annotated[
        PositiveInt | None,
        Doc("How long to train. By default 10 epochs, or as many as reach 1,000 steps."),
    ] = None
    steps: Annotated[PositiveInt | None, Doc("How many updates to make, in place of `epochs`.")] = (
        None
    )
    batch_size: Annotated[PositiveInt, Doc("Rows in a batch, at most all of them.")] = 32
    accumulate: Annotated[Repeats, Doc("Batches whose gradients are averaged for one update.")] = 1
    optimizer: Annotated[
        Optimizer, Doc("Written like a layer, as in `sgd: 0.1`. By default `adam`.")
    ] = Field(default_factory=lambda: _parse_optimizer("adam"))
    schedule: Annotated[
        Schedule | None,
        Doc("How the rate changes, written like a layer. By default it is constant."),
    ] = None
    warmup: Annotated[
        NonNegativeInt, Doc("Steps over which the rate rises from zero, before any schedule.")
    ] = 0
    clip_norm: Annotated[
        PositiveFloat | None,
        Doc("The gradient's largest norm over all weights. It applies after `clip_value`."),
    ] = None
    clip_value: Annotated[
        PositiveFloat | None, Doc("The gradient's largest element. It applies after the penalties.")
    ] = None
    l1: Annotated[
        NonNegativeFloat,
        Doc("A penalty `l1 * sum(abs(w))` on matrices and kernels. Reported losses leave it out."),
    ] = 0.0
    l2: Annotated[
        NonNegativeFloat,
        Doc("A penalty `l2 * sum(w**2)` on matrices and kernels. Reported losses leave it out."),
    ] = 0.0
    label_smoothing: Annotated[
        float,
        Field(ge=0, lt=1),
        Doc("The fraction of each target that is spread over all classes, in training only."),
    ] = 0.0
    calibrate: Annotated[
        bool,
        Doc("Whether to calibrate the classes' probabilities on the validation rows, at the end."),
    ] = True
    ema: Annotated[
        Annotated[float, Field(gt=0, lt=1)] | None,
        Doc(
            "The decay of a moving average of the weights, such as 0.999. Scores and checkpoints "
            "use the average."
        ),
    ] = None
    sparse_embeddings: Annotated[
        bool, Doc("Whether to update only the rows of an embedding that a batch looked up.")
    ] = False
    metrics: Annotated[tuple[Metric, ...], OneOrMore, Doc("Further metrics to report.")] = ()
    monitor: Annotated[
        str,
        PlainValidator(_parse_monitor),
        schema_ref("monitor"),
        Doc(
            "The validation metric that chooses `best.npz`, and that judges a plateau and a sweep. "
            "With several targets, as in `price.rmse`."
        ),
    ] = "loss"
    early_stopping: Annotated[
        PositiveInt | None, Doc("Stop once this many epochs have not beaten the best.")
    ] = None
    init_from: Annotated[
        Annotated[InitFrom, BeforeValidator(_start, json_schema_input_type=FilePath | InitFrom)]
        | None,
        Doc("Where the first weights come from, matched by name."),
    ] = None
    freeze: Annotated[
        LayerNames, Doc("The layers or weights that stay as they start. `*` stands for any text.")
    ] = ()
    phases: Annotated[
        tuple[Phase, ...],
        Field(max_length=MAX_PHASES),
        Doc("Several losses, each training its own weights in turn. They replace `loss`."),
    ] = ()

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.epochs and self.steps:
            raise FieldError("`epochs` and `steps` both set the length", "steps", help="keep one")
        return self

    @model_validator(mode="after")
    def _can_be_sparse(self) -> Self:
        optimizers = [self.optimizer, *(x.optimizer for x in self.phases if x.optimizer)]
        conflicts = [f"`{x.name}`" for x in optimizers if x.name in ("lamb", "barzilai_borwein")]
        conflicts += ["`accumulate`"] * (self.accumulate > 1)
        if self.sparse_embeddings and conflicts:
            message = f"{conflicts[0]} works on whole tables, so their updates cannot be sparse"
            raise FieldError(message, "sparse_embeddings", help="keep one of the two")
        return self

    def total_steps(self, steps_in_epoch: int) -> int:
        default = max(DEFAULT_EPOCHS, math.ceil(DEFAULT_MIN_STEPS / steps_in_epoch))
        return self.steps or (self.epochs or default) * steps_in_epoch
