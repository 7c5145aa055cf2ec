"""How the user asks MPI ranks to divide a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parallelism:
    shards_weights: bool = False
    uses_pipeline: bool | None = None  # None leaves it to the cost model


DEFAULT_PARALLELISM = Parallelism()
