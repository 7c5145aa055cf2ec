"""Scoring a saved checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netcli.backends import Backend, array_of
from netcli.datasets import Encoding, load_held_out, load_source
from netcli.errors import Place, input_error
from netcli.model import Model
from netcli.spec.data import Source
from netcli.training.checkpoint import Checkpoint
from netcli.training.run_folder import checkpoint_path
from netcli.training.scoring import Score, Scorer


@dataclass(frozen=True)
class Evaluation:
    split: str
    score: Score
    encoding: Encoding
    epoch: int
    warnings: list[str]


def evaluate(path: Path, source: Source | None, backend: Backend) -> Evaluation:
    """Score `source`, or else the run's test split, or else its validation split."""
    path = checkpoint_path(path)
    checkpoint = Checkpoint.read(path)
    spec, encoding = checkpoint.config.spec, checkpoint.encoding
    if source:
        name, (split, warnings) = "data", load_source(source, encoding)
    else:
        name, split, warnings = load_held_out(
            spec.data, spec.seed, encoding, checkpoint.fingerprint
        )
    scoring = Model(checkpoint.config, encoding).scoring(split, checkpoint.batch_size)
    try:
        weights = {x.attributes["name"]: array_of(x, checkpoint.arrays) for x in scoring.weights}
    except KeyError as error:
        raise input_error(f"this checkpoint lacks {error.args[0]}", Place(str(path))) from None
    except ValueError as error:
        raise input_error(f"this checkpoint is damaged: {error}", Place(str(path))) from None
    if bad := [each for each, array in weights.items() if not np.isfinite(array).all()]:
        raise input_error(f"this checkpoint is damaged: {bad[0]} is not finite", Place(str(path)))
    (executable,) = backend.compile([scoring.program])
    score = Scorer(executable, scoring.batch_size, encoding).score(weights, split)
    return Evaluation(name, score, encoding, checkpoint.epoch, warnings)
