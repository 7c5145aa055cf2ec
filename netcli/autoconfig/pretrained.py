"""A head on published models: on their frozen features, or fine-tuning them too."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from netcli.autoconfig import perceptron
from netcli.autoconfig.backbones import (
    DEFAULT_SECONDS,
    Machine,
    Workload,
    measure_machine,
    time_note,
)
from netcli.autoconfig.budget import estimate_seconds
from netcli.autoconfig.draft import by_size, flow, model_section, parallel_branches, steps_for
from netcli.autoconfig.ensemble import Recipe
from netcli.data.layout import MAIN_INPUT
from netcli.pretrained.families.resnet import ResNet
from netcli.pretrained.family import ImageFamily

MIN_TUNED_ROWS, MIN_TUNED_ROWS_A_CLASS = 2000, 200  # with fewer, frozen features do as well
MIN_EPOCHS, MAX_EPOCHS = 1, 3
MIN_TUNED_STEPS = 200
TRAINED_FRACTION, VALIDATED_FRACTION = 0.8, 0.1  # of the rows, when fine-tuning
TUNED_TOKENS = 4096  # in a batch of the longest rows, at most, unless that is too few rows
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 8, 32

HEAD_BATCH_SIZES = {0: 64, 4000: 128}  # by the fewest rows, as is the next
FOLDS = {0: 5, 4000: 3, 50_000: 1}
HEAD_EPOCHS, MIN_HEAD_STEPS, MAX_HEAD_STEPS = 40, 600, 6000
HIDDEN_UNITS = 512

# Seconds, with nothing compiled yet.
FROZEN_START, TUNED_START = 6.0, 15.0
FROZEN_COMPILE, TUNED_COMPILE = 6.0, 30.0  # for each model
HEAD_ROW = 4e-6  # for a row and a network, on one core
LIMIT_MARGIN = 1.3  # for a machine that seems slower the next time
STEP_COST = 3.1  # in forward passes, with dropout and the update

_FROZEN_TRAIN = """\
train:
  freeze: {names}  # so each row's features are computed once
  steps: {steps}  # at most; each member stops where it does best
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 0.002, weight_decay: 0.1}}}}
  schedule: cosine
  ema: 0.99
  early_stopping: 4
ensemble:  # of heads, which share the features; without this section, the model above is alone
  folds: {folds}
  refit: 4  # networks that learn from every row, once the test is scored
  members:  # each with its changes to the config above
    perceptron: {{}}
    linear:
      blocks: {{top: [dropout: 0.3]}}
"""
_SMOOTHED_MEMBER = """\
    smoothed:
      train: {label_smoothing: 0.1}
"""
_NGRAM_MEMBER = """\
    ngrams:  # reads the whole text, and the words that the model was never taught
      model: [{layers}]
      train: {train}
"""
WORDS_INPUT = "words"
_TUNED_TRAIN = """\
train:
  epochs: {epochs}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: {rates}, weight_decay: 0.01}}}}
  warmup: {warmup}
  schedule: linear
  clip_norm: 1
  sparse_embeddings: {is_sparse}
"""


@dataclass(frozen=True)
class Branch:
    """An input, and the published model that reads it."""

    input: str
    written: str  # the model's name in the config
    workload: Workload
    longest: int = 0  # in tokens, of a text

    @property
    def rate(self) -> float:
        """The learning rate for fine-tuning. A larger model needs a lower one."""
        family = self.workload.published.family
        if isinstance(family, ImageFamily):
            return 5e-4 if isinstance(family, ResNet) else 2e-5
        return 1e-4 if getattr(family, "hidden_size", 768) < 512 else 3e-5


@dataclass(frozen=True)
class Plan:
    branches: Sequence[Branch]
    has_columns: bool  # whether the input `x` holds other columns
    rows: int
    classes: int  # 0 for a number
    machine: Machine
    epochs: int = 0  # of fine-tuning; 0 keeps the models frozen
    ngrams: Recipe | None = None  # of a member that reads the texts' n-grams, beside frozen models

    @property
    def names(self) -> list[str]:
        """Those of the `pretrained` layers."""
        is_alone = len(self.branches) == 1
        return ["embedding" if is_alone else f"{each.input}_embedding" for each in self.branches]

    @property
    def batch_size(self) -> int:
        if not self.epochs:
            return by_size(HEAD_BATCH_SIZES, self.rows)
        fitting = min(TUNED_TOKENS // (each.longest or 256) for each in self.branches)
        return min(max(MIN_BATCH_SIZE, 1 << int(math.log2(max(fitting, 1)))), MAX_BATCH_SIZE)

    @property
    def steps(self) -> int:
        if self.epochs:
            return math.ceil(self.epochs * TRAINED_FRACTION * self.rows / self.batch_size)
        return steps_for(self.rows, HEAD_EPOCHS, self.batch_size, MIN_HEAD_STEPS, MAX_HEAD_STEPS)

    @property
    def seconds(self) -> float:
        workloads = [each.workload for each in self.branches]
        once = sum(each.forward_seconds(self.rows, self.machine) for each in workloads)
        storage = sum(each.storage_seconds for each in workloads)
        if not self.epochs:
            networks = 3 * by_size(FOLDS, self.rows) + 5
            heads = HEAD_ROW * networks * self.steps * self.batch_size / self.machine.cores
            heads += estimate_seconds(self.ngrams, self.machine.cores) if self.ngrams else 0
            return FROZEN_START + FROZEN_COMPILE * len(workloads) + storage + once + heads
        epoch = once * (STEP_COST * TRAINED_FRACTION + VALIDATED_FRACTION) + storage
        scoring = once * (1 - TRAINED_FRACTION + VALIDATED_FRACTION)
        return TUNED_START + TUNED_COMPILE * len(workloads) + self.epochs * epoch + scoring

    @property
    def has_rows_to_tune(self) -> bool:
        has_steps = replace(self, epochs=MAX_EPOCHS).steps >= MIN_TUNED_STEPS
        return has_steps and self.rows >= max(MIN_TUNED_ROWS, MIN_TUNED_ROWS_A_CLASS * self.classes)

    def within(self, seconds: float | None) -> "Plan":
        """Return the plan that fine-tunes, if the rows repay that and the time allows it."""
        choices = (
            replace(self, epochs=x, ngrams=None) for x in range(MAX_EPOCHS, MIN_EPOCHS - 1, -1)
        )
        fitting = (x for x in choices if x.seconds <= (seconds or DEFAULT_SECONDS))
        tuned = next(fitting, self) if self.has_rows_to_tune else self
        return tuned if tuned.steps >= MIN_TUNED_STEPS else self

    def notes(self, limit: float | None) -> Iterator[str]:
        here = replace(self, machine=measure_machine())
        models = " and ".join(dict.fromkeys(each.written for each in self.branches))
        if self.epochs:
            yield f"{models} will be fine-tuned. A short --time-limit would train just a head."
        elif not self.has_rows_to_tune:
            yield f"{models} will stay frozen, since fine-tuning needs more rows to do better."
        else:
            epochs = min(MAX_EPOCHS, math.ceil(MIN_TUNED_STEPS / replace(self, epochs=1).steps))
            needed = (
                math.ceil(replace(here, epochs=epochs, ngrams=None).seconds * LIMIT_MARGIN / 10)
                * 10
            )
            yield f"{models} will stay frozen. Fine-tuning needs --time-limit {needed}."
        yield time_note(here.seconds, limit)

    def recipe(self) -> str:
        """Return the config's sections after `data`."""
        if self.epochs:
            rates = {"default": 0.002} | {
                x: y.rate for x, y in zip(self.names, self.branches, strict=True)
            }
            return model_section([*self._features(), "head: {init: zeros}"]) + _TUNED_TRAIN.format(
                epochs=self.epochs,
                batch_size=self.batch_size,
                rates=flow(rates),
                warmup=self.steps // 15,
                is_sparse=flow(any(each.longest for each in self.branches)),
            )
        top = f"[dropout: 0.3, dense: {{units: {HIDDEN_UNITS}, activation: gelu}}, dropout: 0.4]"
        train = _FROZEN_TRAIN.format(
            names=flow(self.names),
            steps=self.steps,
            batch_size=self.batch_size,
            folds=by_size(FOLDS, self.rows),
        )
        model = model_section([*self._features(), "top", "head: {init: zeros}"])
        members = _SMOOTHED_MEMBER * bool(self.classes)
        if self.ngrams:  # it lists the models too, so that `--output` finds them in any member
            (member,) = self.ngrams.chosen.values()
            layers = [*self._models(), f"{{head: {{}}, from: {WORDS_INPUT}}}"]
            own = flow(self.ngrams.training_of(member))
            members += _NGRAM_MEMBER.format(layers=", ".join(layers), train=own)
        return f"blocks:\n  top: {top}\n{model}{train}{members}"

    def _models(self) -> Iterator[str]:
        for name, each in zip(self.names, self.branches, strict=True):
            source = f", from: {each.input}" * (each.input != MAIN_INPUT)
            yield f"{{pretrained: {flow(each.written)}{source}, as: {name}}}"

    def _features(self) -> list[str]:
        """Return the layers from the inputs to one vector."""
        layers = [layer for model in self._models() for layer in (model, "layer_norm")]
        ends = [f"layer_norm_{number}" for number in range(1, len(self.branches) + 1)]
        if self.has_columns:
            layers += parallel_branches({"x": perceptron.LAYERS[:3]})[:-1]
            ends.append("x_features")
        return layers + [f"{{concat: {{}}, from: {flow(ends)}}}"] * (len(ends) > 1)
