"""The compiled training step and the arrays that it updates."""

import math
import time
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from netcli.backends import Backend, Executable, variables_of
from netcli.checkpoints.checkpoint import Checkpoint, PartialEpoch
from netcli.compiler.sharding import SHARD_START
from netcli.evaluation.calibration import prior_calibration
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array, Node
from netcli.graph.context import collector_paused
from netcli.model.class_weights import class_weights
from netcli.model.features import Featurizer
from netcli.model.index_errors import bad_index_error
from netcli.model.step import LOSS, RATE, SEED
from netcli.model.weight_updates import base_rate
from netcli.ops.gather_scatter import IndexFault
from netcli.system.streamed import ShardedArray, fill_from_blocks
from netcli.training.feed import Feed, StagedFeed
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
        training = project.training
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

        self._feed = self._new_feed()
        counters = LOSS, RATE, SEED, SHARD_START, training.forward.scope.steps_done
        arrays = self._feed.initial_arrays(backend)
        for x in map(training.partition.local_variable, (*counters, *training.states)):
            arrays[x.attributes["name"]] = backend.store(np.broadcast_to(x.dtype.type(), x.shape))
        arrays |= {name: project.frozen.weights[name] for name in self._frozen}
        self.arrays = backend.resident(arrays)
        self._initialise()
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

    def _new_feed(self) -> Feed:
        training, split = self.project.training, self.project.dataset.train
        if not self.batching.staged_steps:
            return Feed(split, self.batching)
        read = {x.attributes["name"] for each in training.programs for x in variables_of(each)}
        rows = training.partition.local_rows(self.batching.batch_size)
        return StagedFeed(split, self.batching, rows, read)

    def _initialise(self) -> None:
        """Set the counters and the state to their first values, one array at a time."""
        training, seed = self.project.training, self.project.config.spec.seed
        for counter in (LOSS, RATE, training.forward.scope.steps_done):
            self.arrays[counter.attributes["name"]][...] = 0
        self.arrays["settings/seed"][...] = seed
        rows = self.ranks.shard_range(self.batching.batch_size)
        self.arrays[SHARD_START.attributes["name"]][...] = rows.start
        start = self.project.warm_start.arrays
        given = self.ranks.run_and_broadcast(lambda: set(start))
        for state in training.states:
            if (name := state.attributes["name"]) in given:
                blocks = iter([self.ranks.run_and_broadcast(partial(start.__getitem__, name))])
            else:
                blocks = training.variables.initial_blocks(state, seed)
            if (own := self.arrays[name]).size:
                whole = self._as_saved(state)
                fill_from_blocks(own, whole.start if isinstance(whole, ShardedArray) else 0, blocks)

    def _as_saved(self, state: Node) -> Array | ShardedArray:
        own = self.arrays[name := state.attributes["name"]]
        if bounds := self.project.training.partition.bounds.get(name):
            return ShardedArray(state.shape, state.dtype, own, bounds, self.ranks)
        return own

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer, compiled on first use so that training starts sooner."""
        model = self._scored_model
        scoring = model.scoring_program_for(self.project.training, self.project.dataset.train)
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
    def saved_state(self) -> dict[str, Array | ShardedArray]:
        """The network's own arrays. Under `train.ema`, the weights are the moving averages."""
        training = self.project.training
        names = ((x.attributes["name"], x) for x in training.states)
        state = {n: self._as_saved(x) for n, x in names if n.startswith(("weights/", "optimizer/"))}
        for pair in training.averages.items():
            weight, average = (node.attributes["name"] for node in pair)
            state[average.removesuffix("average") + "unaveraged"] = state[weight]
            state[weight] = state.pop(average)
        return state

    @property
    def saved_weights(self) -> dict[str, Array | ShardedArray]:
        return {name: x for name, x in self.saved_state.items() if name.startswith("weights/")}

    @property
    def weights(self) -> dict[str, Array]:
        """This rank's part of `saved_weights`."""
        return {
            n: x.local if isinstance(x, ShardedArray) else x for n, x in self.saved_weights.items()
        }

    @property
    def is_sharded(self) -> bool:
        """Whether some of the state is on other ranks."""
        return bool(self.project.training.partition.bounds)

    def can_save_after(self, stop: BaseException) -> bool:
        """Sharded state takes every rank to save, and only a signal stops them all together."""
        return isinstance(stop, KeyboardInterrupt) or not self.is_sharded

    def is_finite(self) -> bool:
        """Return whether all updated arrays are finite. A non-finite gradient shows in them."""
        arrays = self.updated_arrays.values()
        is_finite = all(np.count_nonzero(np.isfinite(array)) == array.size for array in arrays)
        return not self.ranks.all_reduce_max(not is_finite) if self.is_sharded else is_finite

    def checkpoint(self, epochs_done: int) -> Checkpoint:
        """Return a checkpoint that shares the trainer's arrays, which the next step changes."""
        project, rate = self.project, float(self.arrays["progress/rate"])
        return Checkpoint(
            {},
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
        ).with_arrays({**project.frozen.weights, **self.saved_state, **self.prior_calibration})

    def restore(self, saved: Checkpoint | None) -> None:
        """Reset the state to `saved`, or to its initial values if that is None."""
        if not saved:
            self._initialise()
            self._loss_reset_step = 0
            return
        saved.copy_into(self.saved_state)
        self.arrays["progress/steps"][...] = saved.step
        self.arrays["progress/loss"][...] = saved.underway.loss
        self.arrays["progress/rate"][...] = saved.underway.rate
        self._loss_reset_step = saved.step - saved.underway.steps

    def shuffle(self, epoch: int) -> None:
        """Order the rows for an epoch. The last batch is padded from the start of the order."""
        self._shuffled_epoch = epoch
        random = np.random.default_rng([self.project.config.spec.seed, SHUFFLE_STREAM, epoch])
        shape = self.batching.updates_per_step, self.batching.steps_in_epoch, -1
        for order in (orders := self._feed.new_order(self.arrays).reshape(shape)):
            self.project.dataset.train.shuffle_into(order.reshape(-1), random)
        if groups := self.project.training.groups:
            self._step_groups = groups.arrange(orders, random)

    def stage_next_step(self) -> None:
        """Put the next step's rows in `arrays`, for a caller that runs the program itself."""
        self._feed.stage(self.arrays, self.steps_done, 1)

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
        start, has_fault = time.perf_counter(), False
        compiled = self._load_steps()
        # Looking the count up would cost a GPU a download, so only what depends on it does.
        step = self.steps_done if self.batching.staged_steps or len(compiled) > 1 else 0
        end = step + steps
        while step < end:
            count = self._feed.stage(self.arrays, step, 1 if len(compiled) > 1 else end - step)
            group = self._step_groups[step % len(self._step_groups)] if len(compiled) > 1 else 0
            try:
                compiled[group].run(self.arrays, count)
            except IndexFault as error:
                if self.ranks.count == 1:
                    raise IndexFault from None
                if error.origin.layer:
                    raise bad_index_error(error) from None  # the other ranks are still mid-step
                has_fault = True  # the others know nothing of it yet, and go on
            step += count
        seconds = math.inf if has_fault else time.perf_counter() - start
        if (seconds := self.ranks.all_reduce_max(seconds)) == math.inf:
            raise IndexFault
        return seconds
