"""The model, batch and loss of a benchmark config, for peers to reproduce."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.layers import Layer, Shape

CONFIGS = Path(__file__).parent / "models"


@dataclass(frozen=True)
class Workload:
    name: str
    batch_size: int
    shape: Shape
    model: Layer
    loss: Literal["cross_entropy", "squared_error", "mean_output"] = "cross_entropy"
    vocabulary: int | None = None
    """If set, the inputs are token indices in `[0, vocabulary)`."""

    @property
    def config(self) -> Path:
        (path,) = CONFIGS.glob(f"*/{self.name}.yaml")
        return path
