"""What a peer must know of a config: its model, its batch and its loss."""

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
    """If given, the inputs are indices below it."""

    @property
    def config(self) -> Path:
        (path,) = CONFIGS.glob(f"*/{self.name}.yaml")
        return path
