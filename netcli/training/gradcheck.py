"""Gradient checking of a config's model, for `netcli gradcheck`."""

from collections.abc import Iterator

import numpy as np

from netcli import ops
from netcli.backends import Backend, variables_of
from netcli.errors import InputError
from netcli.gradcheck import Settings
from netcli.gradcheck.differences import Mismatch
from netcli.gradcheck.weights import check_weights
from netcli.graph import Node, Program
from netcli.model.batch import batch_arrays
from netcli.model.index_errors import report_bad_indices
from netcli.model.network import Forward
from netcli.model.objective import build_objective
from netcli.nn.transforms import name_of
from netcli.training.project import Project

ROWS = 4
# Zero biases on a blank background put every ReLU on its kink, and zero weights hide gradients.
JITTER = 0.01


def check_model(
    project: Project, backend: Backend, settings: Settings
) -> Iterator[tuple[str, Mismatch]]:
    """Check each weight's gradient of the training loss on a few rows. Requires float64."""
    split, batch_rows = project.dataset.train, project.training.batching.batch_size
    try:
        forward, losses = _losses(project, min(ROWS, batch_rows))
    except InputError:  # a formula needs more rows
        forward, losses = _losses(project, batch_rows)
    variables, random = forward.scope.variables, np.random.default_rng(settings.seed)
    arrays = variables.initial_arrays(
        settings.seed, project.warm_start.arrays | project.frozen.given
    )
    for name in (weight.attributes["name"] for weight in variables.parameters):
        arrays[name] = np.array(arrays[name] + random.normal(0, JITTER, arrays[name].shape))
    arrays |= batch_arrays(split, 0, forward.batch.size, settings.seed)
    arrays["progress/steps"] = np.zeros((), np.int64)
    weights, program = list(variables.parameters), Program(losses)
    inputs = {x: arrays[x.attributes["name"]] for x in [*variables_of(program), *weights]}
    with report_bad_indices(program, arrays):
        mismatches = check_weights(losses, inputs, weights, backend, settings)
        yield from zip((name_of(x).replace("/", ".") for x in weights), mismatches, strict=True)


def _losses(project: Project, rows: int) -> tuple[Forward, list[Node]]:
    with project.model.forward(project.dataset.train, rows, is_training=True) as forward:
        return forward, [ops.mean(loss) for loss in build_objective(forward).losses]
