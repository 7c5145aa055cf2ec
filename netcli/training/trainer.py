"""The compiled training step and the arrays that it updates."""

import math
import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from netcli.backends import Backend, Executable
from netcli.checkpoints.checkpoint import Checkpoint, PartialEpoch
from netcli.compiler.sharding import SHARD_START
from netcli.evaluation.calibration import prior_calibration
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.graph.context import collector_paused
from netcli.model.batch import fields_of
from netcli.model.class_weights import class_weights
from netcli.model.features import Featurizer
from netcli.model.index_errors import bad_index_error
from netcli.model.step import LOSS, RATE, SEED
from netcli.model.weight_updates import base_rate
from netcli.ops.gather_scatter import IndexFault
from netcli.training.memory import require_memory
from netcli.training.project import Project

SHUFFLE_STREAM = 1  # makes the shuffle independent of the seed's other uses


def _require_valid_held_out_targets(project: Project) -> None:
    """Raise if a loss is not defined for some held-out row. The model checks the training rows."""
    config = project.config
    shared = config.document.place("loss") if config.architecture.named_loss else None
    for each in project.training.objective.predictions:
        for split in filter(None, [project.dataset.stopping, *project.held_out.values()]):
            values = split.targets[each.target.name].values
            each.target.require_valid_values(each.loss, shared or each.origin.place, values)


class Trainer:
    def __init__(self, project: Project, backend: Backend) -> None:
        self.project, self._backend = project, backend
        self.ranks = project.model.ranks
        training, rows = project.training, project.dataset.train
        self.batching = training.batching
        calibrates = project.config.spec.train.calibrate
        self._scored_model = project.model.calibrated() if calibrates else project.model
        _require_valid_held_out_targets(project)
        start = time.perf_counter()
        require_memory(project, backend)
        self._frozen = {x.attributes["name"] for x in training.forward.frozen_states}
        self._steps: Sequence[Executable] = ()
        self._load_steps()
        self._step_groups = np.full(self.batching.steps_in_epoch, -1)
        self.compile_seconds = time.perf_counter() - start

        initial = self._initial_arrays()
        arrays = {name: backend.store(initial.pop(name)) for name in list(initial)}
        order = self.batching.order
        arrays["data/order"] = backend.store(np.zeros(order.shape, order.dtype))
        arrays |= {f"data/{name}": field.values for name, field in fields_of(rows).items()}
        arrays |= {name: project.frozen.weights[name] for name in self._frozen}
        self.arrays = backend.resident(arrays)
        self._loss_reset_step = self._shuffled_epoch = 0

    def _load_steps(self) -> Sequence[Executable]:
        """Return the compiled step for each length of row."""
        if not self._steps:
            with collector_paused():
                programs = self.project.training.programs
            self._steps = self._backend.compile(programs, share_memory=True)
        return self._steps

    def free_steps(self) -> None:
        """Give back the memory that steps work in, until the next one runs."""
        self._steps = ()

    @property
    def step(self) -> Executable:
        """The compiled step. If rows are grouped by length, it is that of the median row."""
        groups, rows = self.project.training.groups, self.project.dataset.train.positions
        return self._load_steps()[int(np.median(groups.groups[rows])) if groups else 0]

    def _initial_arrays(self) -> dict[str, Array]:
        training, seed = self.project.training, self.project.config.spec.seed
        counters = LOSS, RATE, SEED, SHARD_START, training.forward.scope.steps_done
        arrays = {x.attributes["name"]: np.zeros(x.shape, x.dtype) for x in counters}
        arrays["settings/seed"][...] = seed
        rows = self.ranks.shard_range(self.batching.batch_size)
        arrays["settings/shard_start"][...] = rows.start
        start = self.ranks.run_and_broadcast(lambda: self.project.warm_start.arrays)
        return arrays | training.variables.initial_arrays(seed, start, self._frozen)

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer, compiled on first use so that training starts sooner."""
        model = self._scored_model
        scoring = model.scoring_program(self.project.dataset.train, self.batching.batch_size)
        (executable,) = self._backend.compile([scoring.program])
        featurizer = Featurizer(scoring.backbones, self._backend, self.ranks)
        return Scorer(model, scoring, executable, featurizer=featurizer)

    @cached_property
    def prior_calibration(self) -> dict[str, Array]:
        """The calibration until training ends, which undoes the class weights. It may be empty."""
        if not (model := self._scored_model).is_calibrated:
            return {}
        weights = class_weights(model.config, model.preprocessor.targets)
        return prior_calibration(self.project.training.objective.predictions, weights)

    @property
    def steps_done(self) -> int:
        return int(self.arrays["progress/steps"])

    @property
    def loss_total(self) -> float:
        """The sum of the step losses since `reset_loss`."""
        return float(self.arrays["progress/loss"])

    @property
    def mean_loss(self) -> float:
        steps = self.steps_done - self._loss_reset_step
        return self.loss_total / steps if steps else math.nan

    def reset_loss(self) -> None:
        self.arrays["progress/loss"][...], self._loss_reset_step = 0, self.steps_done

    @property
    def rate(self) -> float:
        """The learning rate of the latest step, under a schedule."""
        return base_rate(self.project.config.spec.train) * float(self.arrays["progress/rate"])

    @property
    def updated_arrays(self) -> dict[str, Array]:
        """The arrays that a step writes."""
        names = (node.attributes["name"] for node in self.project.training.program.updates)
        return {name: self.arrays[name] for name in names}

    @property
    def state(self) -> dict[str, Array]:
        """The network's own arrays. Under `train.ema`, the weights are the moving averages."""
        kept = (x for x in self.arrays if x.startswith(("weights/", "optimizer/")))
        state = {name: self.arrays[name] for name in kept if name not in self._frozen}
        for pair in self.project.training.averages.items():
            weight, average = (node.attributes["name"] for node in pair)
            state[average.removesuffix("average") + "unaveraged"] = state[weight]
            state[weight] = state.pop(average)
        return state

    def is_finite(self) -> bool:
        """Return whether all updated arrays are finite. A non-finite gradient shows in them."""
        arrays = self.updated_arrays.values()
        return all(np.count_nonzero(np.isfinite(array)) == array.size for array in arrays)

    def checkpoint(self, epochs_done: int) -> Checkpoint:
        """Return a checkpoint that shares the trainer's arrays, which the next step changes."""
        project, rate = self.project, float(self.arrays["progress/rate"])
        return Checkpoint(
            project.frozen.weights | self.state | self.prior_calibration,
            project.config,
            project.dataset.preprocessor,
            project.dataset.record,
            project.dataset.fingerprint,
            self.batching.batch_size,
            self.steps_done,
            epochs_done,
            PartialEpoch(
                loss=self.loss_total, steps=self.steps_done - self._loss_reset_step, rate=rate
            ),
        )

    def restore(self, saved: Checkpoint | None) -> None:
        """Reset the state to `saved`, or to its initial values if that is None."""
        if not saved:
            for name, array in self._initial_arrays().items():
                self.arrays[name][...] = array
            self._loss_reset_step = 0
            return
        for name, array in saved.arrays_like(state := self.state).items():
            state[name][...] = array
        self.arrays["progress/steps"][...] = saved.step
        self.arrays["progress/loss"][...] = saved.underway.loss
        self.arrays["progress/rate"][...] = saved.underway.rate
        self._loss_reset_step = saved.step - saved.underway.steps

    def shuffle(self, epoch: int) -> None:
        """Order the rows for an epoch. The last batch is padded from the start of the order."""
        self._shuffled_epoch = epoch
        random = np.random.default_rng([self.project.config.spec.seed, SHUFFLE_STREAM, epoch])
        shape = self.batching.updates_per_step, self.batching.steps_in_epoch, -1
        for order in (orders := self.arrays["data/order"].reshape(shape)):
            order[...] = np.resize(self.project.dataset.train.shuffled(random), order.shape)
        if groups := self.project.training.groups:
            self._step_groups = groups.arrange(orders, random)

    def run_epochs(self, steps: int) -> float:
        """Like `run`, for steps that may span epochs, each of which it shuffles."""
        end, per_epoch, seconds = self.steps_done + steps, self.batching.steps_in_epoch, 0.0
        while (done := self.steps_done) < end:
            if (epoch := done // per_epoch + 1) != self._shuffled_epoch:
                self.shuffle(epoch)
            seconds += self.run(min(end, epoch * per_epoch) - done)
        return seconds

    def run(self, steps: int) -> float:
        """Run `steps` steps, and return the seconds that the slowest rank took."""
        start = time.perf_counter()
        try:
            self._run_steps(steps)
            seconds = time.perf_counter() - start
        except IndexFault as error:
            if error.origin.layer and self.ranks.count > 1:
                raise bad_index_error(error) from None  # the other ranks are still mid-step
            seconds = math.inf
        if (seconds := self.ranks.all_reduce_max(seconds)) == math.inf:
            raise IndexFault
        return seconds

    def _run_steps(self, steps: int) -> None:
        if len(compiled := self._load_steps()) == 1:
            compiled[0].run(self.arrays, steps)
            return
        for group in self._step_groups.take(self.steps_done + np.arange(steps), mode="wrap"):
            compiled[group].run(self.arrays)
