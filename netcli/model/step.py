"""The training step, as one program: gather a batch, run forward and backward, and update."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from netcli import ops
from netcli.compiler.reorder import reorder
from netcli.compiler.sharding import Partition, mark_batch
from netcli.compiler.sharding.partition import LocalProgram
from netcli.data import Preprocessor, Split
from netcli.errors import counted, input_error
from netcli.graph import (
    DType,
    Node,
    Origin,
    Program,
    float_default,
    gradients,
    made_by,
    rewrite,
    uniform,
    variable,
)
from netcli.graph.loops import fresh_variable
from netcli.model.batch import Batch, fields_of
from netcli.model.layer import Layer
from netcli.model.lengths import LengthGroups
from netcli.model.network import Forward
from netcli.model.objective import Objective, build_objective
from netcli.model.partitions import data_parallel
from netcli.model.state_updates import StateUpdates, compose, repeated, with_values
from netcli.model.weight_updates import Phase, base_rate, moving_averages, phases_of, update_weights
from netcli.nn import Scope, VariableRegistry, schedules
from netcli.nn.schedules import Clock, Schedule
from netcli.ops.gather_scatter import gather
from netcli.ops.random import mix
from netcli.spec import Config
from netcli.system.ranks import Ranks

LOSS = variable("progress/loss", (), np.float64)  # summed over steps
RATE = variable("progress/rate", (), np.float64)  # the schedule's latest factor
SEED = variable("settings/seed", (), np.int64)
STAGED_BYTES = 2**23  # of rows that are fetched together, from the disk or from other ranks
MIN_FETCH_BYTES = 1024  # that a row counts as, since each is a read of its own


@dataclass(frozen=True)
class Batching:
    """How an epoch is divided into steps and batches.

    Each of a step's updates goes through all the rows once per epoch.
    """

    batch_size: int
    accumulate: int
    steps_in_epoch: int
    updates_per_step: int  # the sum of the phases' repeats
    position_dtype: DType
    staged_steps: int  # whose rows the step is given at a time; 0 if it reads the whole split

    @staticmethod
    def of(config: Config, split: Split) -> "Batching":
        settings, rows = config.spec.train, len(split)
        batch_size = min(settings.batch_size, rows)
        steps = math.ceil(rows / (batch_size * settings.accumulate))
        updates_per_step = sum(phase.repeat for phase in settings.phases) or 1
        fields, staged = fields_of(split).values(), 0
        if any(field.needs_staging for field in fields):
            row = sum(math.prod(x.row_shape) * x.values.dtype.itemsize for x in fields)
            step = max(row, MIN_FETCH_BYTES) * batch_size * settings.accumulate * updates_per_step
            staged = min(max(STAGED_BYTES // step, 1), steps)
        dtype = split.positions.dtype
        return Batching(batch_size, settings.accumulate, steps, updates_per_step, dtype, staged)

    @property
    def ordered_steps(self) -> int:
        """The steps that `order` covers."""
        return self.staged_steps or self.steps_in_epoch

    @property
    def staged_rows(self) -> int:
        return self.staged_steps * self.updates_per_step * self.accumulate * self.batch_size

    @property
    def order(self) -> Node:
        """The variable that holds the row positions of each batch."""
        shape = self.updates_per_step * self.ordered_steps * self.accumulate, self.batch_size
        return variable("data/order", shape, self.position_dtype)


@dataclass(frozen=True)
class TrainingStep:
    """The training step's program, and the parts that it was built from.

    The program reads the weights, the optimizer state, this module's variables and the split's
    `data/...` variables.
    """

    unsharded: Program  # for one process
    partition: Partition
    variables: VariableRegistry
    forward: Forward
    objective: Objective
    phases: list[Phase]
    batching: Batching
    schedule: Schedule | None
    averages: dict[Node, Node]  # each weight's moving average, with `train.ema`
    # If rows are grouped by length, `unsharded` is for the longest, and the function gives others.
    groups: LengthGroups | None = None
    unsharded_for: Callable[[int], Program] | None = None

    @functools.cached_property
    def _local(self) -> LocalProgram:
        return self.partition.local_program(self.unsharded, self.batching.batch_size)

    @property
    def program(self) -> Program:
        """This rank's part of the step."""
        return self._local.program

    @property
    def all_gather_origins(self) -> list[Origin]:
        """The layers that need other ranks' rows."""
        return self._local.all_gather_origins

    @functools.cached_property
    def programs(self) -> list[Program]:
        """This rank's step for each length, or else the only one."""
        if not (self.groups and self.unsharded_for):
            return [self.program]
        shorter, batch = map(self.unsharded_for, self.groups.lengths[:-1]), self.batching.batch_size
        return [*(self.partition.local_program(x, batch).program for x in shorter), self.program]

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in self.forward.layers if not layer.is_reused]

    @property
    def parameters(self) -> int:
        return sum(weight.size for weight in self.variables.parameters)

    @property
    def states(self) -> list[Node]:
        """The weights, the optimizer's state and the settings, without any frozen backbone."""
        return [x for x in self.variables.initialisers if x not in self.forward.frozen_states]

    @property
    def state_bytes(self) -> int:
        """The size of this rank's part of those."""
        return self.partition.local_bytes(self.states)


def build_step(
    config: Config, preprocessor: Preprocessor, split: Split, ranks: Ranks
) -> TrainingStep:
    if (batch := Batching.of(config, split).batch_size) < ranks.count:
        raise input_error(
            f"a batch of {counted(batch, 'row')} cannot be shared by {ranks.count} ranks",
            config.document.place("train", "batch_size"),
            help="`batch_size` counts the rows of all ranks together; raise it, or start fewer",
        )

    def build(length: int | None) -> TrainingStep:
        with float_default(config.spec.dtype):
            return _StepBuilder(config, preprocessor, split, length).build(ranks)

    groups = LengthGroups.of(preprocessor, split) if _may_be_grouped(config, preprocessor) else None
    step = build(groups.lengths[-1] if groups else None)
    trained = (x for x in step.forward.backbones.values() if not x.is_frozen)
    if not (groups and (preprocessor.text or any(x.input.vocabulary for x in trained))):
        return step
    return replace(step, groups=groups, unsharded_for=lambda length: build(length).unsharded)


def _may_be_grouped(config: Config, preprocessor: Preprocessor) -> bool:
    """Only a `pretrained` layer is known to give the same at every length."""
    kinds = {item.kind for item in config.architecture.model}
    return kinds == {"pretrained"} if preprocessor.text else bool(config.pretrained)


class _StepBuilder:
    """Builds the training step.

    The model is built once, for a batch selected by two counters: the update within the step, and
    the accumulated batch within the update. Loops then run over those counters.
    """

    def __init__(
        self, config: Config, preprocessor: Preprocessor, split: Split, length: int | None
    ) -> None:
        self.config, self.settings = config, config.spec.train
        self.scope = Scope(VariableRegistry(), np.dtype(config.spec.dtype))
        self.batching = Batching.of(config, split)
        self.draw, self.micro_batch = (fresh_variable((), np.dtype(np.int64)) for _ in range(2))
        batch = replace(self._batch(split), length=length)
        if length and preprocessor.text and length < preprocessor.text.context:
            batch, preprocessor = batch.cut_to(length), preprocessor.with_context(length)
        self.forward = Forward(config, preprocessor, self.scope.within("weights"), batch)
        self.schedule = self._schedule()

    def build(self, ranks: Ranks) -> TrainingStep:
        objective, steps_done = build_objective(self.forward), self.scope.steps_done
        phases = phases_of(self.config, self.forward.layers, objective.losses)
        if self.settings.phases:
            changes = functools.reduce(compose, self._phase_updates(phases, objective.losses))
        else:
            changes = self._update(phases[0], objective.losses[0], self.scope.within("optimizer"))
        averages: dict[Node, Node] = {}
        if self.settings.ema:
            weights = {x: new for x, new in changes.items() if is_model_state(x)}
            averages, moved = moving_averages(
                self.scope.within("optimizer"), weights, self.settings.ema
            )
            changes |= moved
        with made_by(Origin("loss")):
            changes[steps_done] = steps_done + 1
            if self.schedule:
                changes[RATE] = ops.astype(self.schedule.factor, np.float64)
        step = TrainingStep(
            Program(updates=changes).stabilised(),
            Partition(ranks),
            self.scope.variables,
            self.forward,
            objective,
            phases,
            self.batching,
            self.schedule,
            averages,
        )
        return replace(step, partition=data_parallel(ranks, step.states, shards_weights=False))

    def _batch(self, split: Split) -> Batch:
        batching, steps_done = self.batching, self.scope.steps_done
        with made_by(Origin("batch")):
            number, key, first = steps_done % batching.steps_in_epoch, mix(SEED, steps_done), None
            if batching.staged_steps:
                number %= batching.staged_steps
            if self.settings.phases:
                number, key = number + self.draw * batching.ordered_steps, mix(key, self.draw)
            if batching.accumulate > 1:
                number, first = (
                    number * batching.accumulate + self.micro_batch,
                    self.micro_batch * batching.batch_size,
                )
            rows = mark_batch(gather("batch", batching.order, number))
            return Batch.gathered(split, rows, key, first, batching.staged_rows)

    def _schedule(self) -> Schedule | None:
        settings, steps = self.settings, self.batching.steps_in_epoch
        if not settings.schedule and not settings.warmup:
            return None
        scope, rate = self.scope.within("optimizer/schedule"), base_rate(settings)
        if settings.schedule and (lowest := settings.schedule.arguments.get("min_lr", 0)) >= rate:
            message = f"`min_lr` is {lowest:g}, so the rate of {rate:g} would never fall"
            place = self.config.document.place("train", "schedule")
            raise input_error(
                message, place, help="lower it: it is a learning rate, not a fraction of `lr`"
            )
        clock = Clock(scope, settings.total_steps(steps), steps, rate, settings.warmup)
        with made_by(Origin("loss")):
            return schedules.with_warmup(clock, settings.schedule or schedules.constant)

    def _phase_updates(self, phases: list[Phase], losses: list[Node]) -> list[StateUpdates]:
        """Return each phase's changes, with its repeats. Its optimizer counts its own updates."""
        results, first = [], 0
        for number, (phase, rows) in enumerate(zip(phases, losses, strict=True), 1):
            iteration, scope = fresh_variable((), self.draw.dtype), self.scope
            updates_done = scope.steps_done * phase.repeat + iteration
            scope = replace(scope.within(f"optimizer/phase_{number}"), steps_done=updates_done)
            once = with_values(self._update(phase, rows, scope), {self.draw: first + iteration})
            results.append(repeated(once, iteration, phase.repeat))
            first += phase.repeat
        return results

    def _update(self, phase: Phase, rows: Node, scope: Scope) -> StateUpdates:
        micro_batches = self.batching.accumulate
        with made_by(Origin("loss")):
            loss = ops.mean(rows) / micro_batches
            updates = self.forward.state_updates(loss)
            loss, *states = rewrite([loss, *updates.values()], reorder)
            changes = dict(zip(updates, states, strict=True)) | {LOSS: LOSS + loss / phase.repeat}
        grads = dict(zip(phase.weights, gradients([loss], phase.weights), strict=True))
        if micro_batches > 1:
            sums = {weight: fresh_variable(weight.shape, weight.dtype) for weight in grads}
            accumulation = {sums[weight]: sums[weight] + grad for weight, grad in grads.items()}
            zeros = {x: uniform(0, x.shape, x.dtype) for x in accumulation}
            changes = with_values(
                repeated(changes | accumulation, self.micro_batch, micro_batches), zeros
            )
            grads = {weight: changes.pop(total) for weight, total in sums.items()}
        factor = self.schedule.factor if self.schedule else None
        return changes | update_weights(self.config, phase, scope, grads, factor)


def is_model_state(state: Node) -> bool:
    """Return whether a variable is part of the model, as opposed to the optimizer or the data."""
    return str(state.attributes["name"]).startswith("weights/")
