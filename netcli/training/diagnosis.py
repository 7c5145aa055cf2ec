"""Diagnosing a failed step: replay the run to find it, then rerun it on the reference backend."""

import math

import numpy as np

from netcli.backends.reference.anomalies import Anomaly, find_anomaly
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.errors import Problem
from netcli.model.batch import fields_of
from netcli.model.index_errors import bad_index_error
from netcli.nn.transforms import UPDATE
from netcli.ops.gather_scatter import IndexFault
from netcli.training.trainer import Trainer

LARGE_MAGNITUDE = 1e4  # for a weight, or a value in the data


class Diverged(Exception):
    """Training produced a loss, a gradient or a weight that is not finite."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


def diagnose_failure(trainer: Trainer, saved: Checkpoint | None, stride: int) -> Exception:
    """Return the error for the first step that failed since `saved`, or since the start."""
    _rewind_to_failure(trainer, saved, stride)
    trainer.shuffle(trainer.steps_done // trainer.batching.steps_in_epoch + 1)
    step, project = trainer.steps_done + 1, trainer.project
    weights = (trainer.arrays[x.attributes["name"]] for x in project.training.variables.parameters)
    largest_weight = trainer.ranks.all_reduce_max(max(map(_max_abs, weights)))
    trainer.stage_next_step()
    found = trainer.ranks.all_gather(find_anomaly(project.training.program, trainer.arrays))
    for fault in (x for x in found if isinstance(x, IndexFault)):
        return bad_index_error(fault, when=f"at step {step:,}, ")
    anomaly = next((x for x in found if isinstance(x, Anomaly) and not x.is_received), None)
    place, message = None, "a value grew too large for the compiled kernels"
    if anomaly:  # the reference rounds differently, and may not overflow
        place, message = anomaly.origin.place, _describe(anomaly)
    return Diverged(
        Problem(
            f"training diverged at step {step:,}: {message}",
            place or project.config.document.key_place("train", "optimizer"),
            f"{anomaly.call} is {anomaly.value}" if anomaly and anomaly.call else "",
            _likely_cause(trainer, anomaly, step, largest_weight),
        )
    )


def _rewind_to_failure(trainer: Trainer, saved: Checkpoint | None, stride: int) -> None:
    """Leave the trainer just before the first step that fails.

    Steps are deterministic, so training checks only occasionally and keeps no copies of its state.
    """
    last = trainer.steps_done  # an upper bound on the steps that succeeded
    trainer.restore(saved)
    for check_interval in (stride, math.isqrt(stride), 1):
        while steps := min(check_interval, last - trainer.steps_done):
            before = {name: array.copy() for name, array in trainer.updated_arrays.items()}
            if not _steps_succeed(trainer, steps):
                for name, array in before.items():
                    trainer.arrays[name][...] = array
                last = trainer.steps_done + steps - 1
                break


def _steps_succeed(trainer: Trainer, steps: int) -> bool:
    try:
        trainer.run_epochs(steps)
    except IndexFault:
        return False
    return trainer.is_finite()


def _describe(anomaly: Anomaly) -> str:
    work, layer = anomaly.origin.work or f"`{anomaly.op}`", anomaly.origin.layer
    verb = "overflowed" if anomaly.has_overflowed else f"gave {anomaly.value}"
    places = {"": "the optimizer", "loss": "the loss", "batch": "the data"}
    return f"{work} {verb} in {places.get(layer, layer)}"


def _likely_cause(trainer: Trainer, anomaly: Anomaly | None, step: int, weight: float) -> str:
    project = trainer.project
    fields = fields_of(project.dataset.train).values()
    floats = (x.local_values for x in fields if x.values.dtype.kind == "f")
    data = trainer.ranks.all_reduce_max(max(map(_max_abs, floats), default=0))
    if anomaly and not anomaly.has_overflowed and weight < LARGE_MAGNITUDE:
        return (
            "this op or its gradient is not defined for its input; keep its argument away "
            "from such values, as in `log(x + 1e-8)` or `sqrt(relu(x) + 1e-8)`"
        )
    if data > LARGE_MAGNITUDE:
        return f"the data holds values as large as {data:.3g}; scale or standardise them"
    if step == 1 and anomaly and anomaly.origin.work != UPDATE:
        return (
            "nothing had been learned yet, so the model itself makes values too large for "
            f"{project.config.spec.dtype}; scale down this op's input"
        )
    grown = f", and the weights have grown to {weight:.3g}" if weight >= LARGE_MAGNITUDE else ""
    return f"the learning rate is probably too high{grown}; lower `lr`, or set `train.clip_norm`"


def _max_abs(array: np.ndarray) -> float:
    return float(max(array.max(initial=0), -array.min(initial=0)))
