"""A compiled project and the arrays that it is training."""

import time

import numpy as np

from netcli.backends import Backend
from netcli.graph import Array
from netcli.training.project import Project
from netcli.training.scoring import Scorer

SHUFFLE_STREAM = 1  # keeps the order of rows apart from the seed's other uses


class Trainer:
    def __init__(self, project: Project, backend: Backend, scores: bool = True) -> None:
        """With `scores`, the scoring pass is compiled alongside the step."""
        self.project = project
        training, dataset = project.training, project.dataset
        self.steps_in_epoch, batch_size = training.order_shape
        programs = [training.program]
        if scores and project.held_out:
            programs.append(project.model.scoring(dataset.train, batch_size).program)
        start = time.perf_counter()
        self.step, *scoring = backend.compile(programs)
        self.compile_seconds = time.perf_counter() - start
        self.scorer = Scorer(scoring[0], batch_size, dataset.encoding) if scoring else None

        seed = project.config.spec.seed
        initial: dict[str, Array] = training.ledger.initial_arrays(seed) | {
            "progress/steps": np.zeros((), np.int64),
            "progress/loss": np.zeros((), np.float64),
            "settings/seed": np.array(seed, np.int64),
            "data/order": np.zeros(training.order_shape, np.int32),
        }
        self.arrays = {name: backend.store(array) for name, array in initial.items()}
        self.arrays |= {"data/inputs": dataset.train.inputs, "data/targets": dataset.train.targets}

    @property
    def steps_done(self) -> int:
        return int(self.arrays["progress/steps"])

    @property
    def loss_total(self) -> float:
        """The sum of the losses of this epoch's steps so far."""
        return float(self.arrays["progress/loss"])

    @property
    def state(self) -> dict[str, Array]:
        """The weights and the optimizer's state."""
        kept = ("weights/", "optimizer/")
        return {name: array for name, array in self.arrays.items() if name.startswith(kept)}

    def start_epoch(self, epoch: int) -> None:
        """Shuffle the rows. The last batch is topped up from the start of the order."""
        random = np.random.default_rng([self.project.config.spec.seed, SHUFFLE_STREAM, epoch])
        order = self.arrays["data/order"]
        order[...] = np.resize(random.permutation(len(self.project.dataset.train)), order.shape)
        self.arrays["progress/loss"][...] = 0

    def run(self, steps: int) -> float:
        """Take some steps, and return the seconds that they took."""
        start = time.perf_counter()
        self.step.run(self.arrays, steps)
        return time.perf_counter() - start
