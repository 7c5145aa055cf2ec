"""What training needs of memory, and the refusal of a model that needs more than there is."""

from collections.abc import Callable
from dataclasses import replace

from netcli.backends import Backend
from netcli.errors import input_error, size
from netcli.graph import Program
from netcli.model import Model, Training
from netcli.training.project import Project

Measure = Callable[[Program], int]  # the bytes that a program needs besides its variables
MARGIN = 0.9  # of the room, for a suggested batch, since what is free changes


def require_memory(project: Project, backend: Backend) -> None:
    """Before anything large is made: the system would end the process, perhaps hours later."""
    training, document, measure = project.training, project.config.document, backend.memory_for
    free = backend.free_memory() // project.model.ranks.local_count
    # A checkpoint is read beside the state to resume, to give final scores, and to find a fault.
    state = 2 * training.state_bytes
    if state > free:  # before planning, which may not end for such shapes
        largest = max(training.layers, key=lambda layer: layer.parameters)
        raise input_error(
            f"training needs over {size(state)} of memory, and {size(free)} is free",
            largest.origin.place,
            label=f"{largest.parameters:,} of the model's {training.parameters:,} parameters",
            help="that is for the weights and the optimizer's state, so no batch size would fit; "
            "make the model smaller",
        )
    available, batch_size = free - state, training.pacing.batch_size
    # Scoring needs less than a step does, and most runs can spare the time to plan it.
    if 2 * measure(training.program) <= available:
        return
    if (batch := _batch_bytes(project, project.model, training, measure)) <= available:
        return
    hint = "no batch size would fit; make the model or its inputs smaller"
    if fitting := _largest_batch_size(
        project, measure, MARGIN * available, batch_size * available // batch
    ):
        hint = f"`batch_size: {fitting}` would fit, and `accumulate` adds batches up for one update"
    raise input_error(
        f"training needs {size(state + batch)} of memory, and {size(free)} is free",
        document.place("train", "batch_size"),
        label=f"{size(batch)} of it for batches of {batch_size:,}",
        help=hint,
    )


def _batch_bytes(project: Project, model: Model, training: Training, measure: Measure) -> int:
    step = measure(training.program)
    if not project.held_out:
        return step
    return step + measure(model.scoring(project.dataset.train, training.pacing.batch_size).program)


def _largest_batch_size(project: Project, measure: Measure, available: float, guess: int) -> int:
    """The largest power of two up to `guess` that fits, or else 0."""
    spec, min_power = project.config.spec, (project.model.ranks.count - 1).bit_length()
    for power in reversed(range(min_power, max(guess, 1).bit_length())):
        train = spec.train.model_copy(update={"batch_size": 2**power})
        config = replace(project.config, spec=spec.model_copy(update={"train": train}))
        model = replace(project.model, config=config)
        if (
            _batch_bytes(project, model, model.training(project.dataset.train), measure)
            <= available
        ):
            return 1 << power
    return 0
