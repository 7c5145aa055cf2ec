"""Estimating training's memory, and rejecting a model that does not fit."""

from collections.abc import Callable
from dataclasses import replace

from netcli.backends import Backend
from netcli.errors import input_error, size
from netcli.graph import Program
from netcli.model import Model, TrainingStep
from netcli.training.project import Project

Measure = Callable[[Program], int]  # the bytes that a program needs besides its variables
MARGIN = 0.9  # the fraction of free memory that a suggested batch may use, since it varies


def require_memory(project: Project, backend: Backend) -> None:
    """Raise if training would not fit in the free memory.

    Call this before any large allocation, or the system may kill the process, perhaps hours later.
    """
    training, document, measure = project.training, project.config.document, backend.memory_for
    free = backend.free_memory() // project.model.ranks.local_count
    # Twice, since resuming, final scoring and diagnosis each read a checkpoint beside the state.
    state = 2 * (training.state_bytes + project.frozen.nbytes)
    if state > free:  # checked before planning, which may not finish for such shapes
        largest = max(training.layers, key=lambda layer: layer.parameters)
        raise input_error(
            f"training needs over {size(state)} of memory, and {size(free)} is free",
            largest.origin.place,
            label=f"{largest.parameters:,} of the model's {training.parameters:,} parameters",
            help="that is for the weights and the optimizer's state, so no batch size would fit; "
            "make the model smaller, or divide it among MPI ranks with --shard weights",
        )
    available, batch_size = free - state, training.batching.batch_size
    # Scoring needs less memory than a step, so most runs can skip planning it here.
    if 2 * measure(training.program) <= available:
        return
    if (batch := _batch_bytes(project, project.model, training, measure)) <= available:
        return
    hint = "no batch size would fit; make the model or its inputs smaller"
    if fitting := _largest_batch_size(
        project, measure, MARGIN * available, batch_size * available // batch
    ):
        hint = f"`batch_size: {fitting}` would fit, and `accumulate` combines batches in one update"
    raise input_error(
        f"training needs {size(state + batch)} of memory, and {size(free)} is free",
        document.place("train", "batch_size"),
        label=f"{size(batch)} of it for batches of {batch_size:,}",
        help=hint,
    )


def require_ensemble_memory(project: Project, backend: Backend) -> None:
    """Raise if the networks of an ensemble, which train together, would not fit."""
    for member in project.members.values():
        require_memory(member, backend)
    free, steps = backend.free_memory() // project.model.ranks.local_count, project.training_steps
    each = [2 * step.state_bytes + backend.memory_for(step.program) for step in steps]
    refits = project.config.spec.ensemble.refit if project.config.spec.ensemble else 0
    if (needed := sum(each) + refits * max(each)) > free:
        raise input_error(
            f"training the ensemble needs {size(needed)} of memory, and {size(free)} is free",
            project.config.document.key_place("ensemble"),
            help="its networks train together, so use fewer members, folds or refits",
        )


def _batch_bytes(project: Project, model: Model, training: TrainingStep, measure: Measure) -> int:
    step = measure(training.program)
    if not project.held_out:
        return step
    return step + measure(model.scoring_program_for(training, project.dataset.train).program)


def _largest_batch_size(project: Project, measure: Measure, available: float, guess: int) -> int:
    """Return the largest power of two up to `guess` that fits, or 0 if none does."""
    spec, min_power = project.config.spec, (project.model.ranks.count - 1).bit_length()
    for power in reversed(range(min_power, max(guess, 1).bit_length())):
        train = spec.train.model_copy(update={"batch_size": 2**power})
        config = replace(project.config, spec=spec.model_copy(update={"train": train}))
        model = replace(project.model, config=config)
        step = model.training_step(project.dataset.train)
        step = replace(step, partition=project.training.partition)
        if _batch_bytes(project, model, step, measure) <= available:
            return 1 << power
    return 0
