"""Sampling images, or other arrays, from a generative model."""

import math

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.errors import Place, input_error
from netcli.graph import Array, Shape
from netcli.model.batch import seed_arrays
from netcli.model.index_errors import CheckedProgram


def samples(trained: TrainedModel, backend: Backend, count: int, seed: int) -> Array:
    """Return `count` samples of the model's last output, generated at the training batch size."""
    size = trained.batch_size
    program = trained.model.sampling_program(size)
    arrays = trained.weights_for(program)
    sampler = CheckedProgram(program, backend)
    batches = [sampler.run(arrays | seed_arrays(seed, start))[0] for start in range(0, count, size)]
    require_finite(outputs := np.concatenate(batches)[:count], trained)
    return outputs


def require_finite(output: Array, trained: TrainedModel) -> None:
    if not np.isfinite(output).all():
        message = f"this model's output is not finite: {NOT_FINITE_CAUSES}"
        raise input_error(message, Place(str(trained.path)))


def image_shape(row: Shape, requested: Shape | None) -> Shape:
    """Return (height, width, channels) from `requested`, or else the row's shape or a square."""
    size, side = math.prod(row), math.isqrt(math.prod(row))
    shape = requested or (row if len(row) > 1 else (side, side))
    shape = (*shape, 1)[:3] if len(shape) == 2 else shape
    if len(shape) != 3 or math.prod(shape) != size or shape[2] not in (1, 3, 4):
        given = f"an image of shape {requested}" if requested else "an image"
        raise input_error(
            f"a sample has {size:,} numbers, in the shape {row}, which is not {given}",
            help="give --shape HEIGHT,WIDTH or HEIGHT,WIDTH,3; or save numbers with -o FILE.npy",
        )
    return shape
