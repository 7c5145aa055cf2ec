"""A compiled project and the arrays that it is training."""

import time
from functools import cached_property

import numpy as np

from netcli.backends import Backend
from netcli.graph import Array
from netcli.model.batch import fields_of
from netcli.model.step import LOSS, RATE, SEED
from netcli.model.updating import base_rate
from netcli.training.faults import reporting_bad_indices
from netcli.training.project import Project
from netcli.training.scoring import Scorer

SHUFFLE_STREAM = 1  # keeps the order of rows apart from the seed's other uses


class Trainer:
    def __init__(self, project: Project, backend: Backend) -> None:
        self.project, self._backend = project, backend
        training, rows = project.training, project.dataset.train
        self.pacing = training.pacing
        start = time.perf_counter()
        (self.step,) = backend.compile([training.program])
        self.compile_seconds = time.perf_counter() - start

        seed = project.config.spec.seed
        counters = LOSS, RATE, SEED, self.pacing.order, training.forward.scope.steps_done
        initial = {x.attributes["name"]: np.zeros(x.shape, x.dtype) for x in counters}
        initial["settings/seed"][...] = seed
        initial |= training.ledger.initial_arrays(seed) | project.start.arrays
        self.arrays = {name: backend.store(initial.pop(name)) for name in list(initial)}
        self.arrays |= {f"data/{name}": field.values for name, field in fields_of(rows).items()}

    @cached_property
    def scorer(self) -> Scorer:
        """Compiled when it is first needed, so that training starts sooner."""
        model = self.project.model
        scoring = model.scoring(self.project.dataset.train, self.pacing.batch_size)
        return Scorer(model, scoring, self._backend.compile([scoring.program])[0])

    @property
    def steps_done(self) -> int:
        return int(self.arrays["progress/steps"])

    @property
    def loss_total(self) -> float:
        """The sum of the losses of this epoch's steps so far."""
        return float(self.arrays["progress/loss"])

    @property
    def rate(self) -> float:
        """The learning rate of the latest step, under a schedule."""
        return base_rate(self.project.config.spec.train) * float(self.arrays["progress/rate"])

    @property
    def state(self) -> dict[str, Array]:
        """The weights to use, which under `train.ema` are the averages, and all else to keep."""
        kept = ("weights/", "optimizer/")
        state = {name: array for name, array in self.arrays.items() if name.startswith(kept)}
        for pair in self.project.training.averages.items():
            weight, average = (node.attributes["name"] for node in pair)
            state[average.removesuffix("average") + "unaveraged"] = state[weight]
            state[weight] = state.pop(average)
        return state

    def start_epoch(self, epoch: int) -> None:
        """Shuffle the rows. The last batch is topped up from the start of the order."""
        random = np.random.default_rng([self.project.config.spec.seed, SHUFFLE_STREAM, epoch])
        for order in self.arrays["data/order"].reshape(self.pacing.draws, -1):
            order[...] = np.resize(self.project.dataset.train.shuffled(random), order.shape)
        self.arrays["progress/loss"][...] = 0

    def run(self, steps: int) -> float:
        """Take some steps, and return the seconds that they took."""
        start = time.perf_counter()
        with reporting_bad_indices(self.project.training.program):
            self.step.run(self.arrays, steps)
        return time.perf_counter() - start
