"""The ensemble for a table, as tuned on the tables that docs/accuracy.md names."""

import math
from dataclasses import dataclass
from typing import Any

from netcli.autoconfig.draft import by_size, flow, model_section

BATCH_SIZES = {0: 64, 2000: 128, 8000: 256, 200_000: 512}  # by the fewest rows
ROWS_SEEN = 3000  # by a network, times the square root of the table's rows
MIN_EPOCHS = 6
MIN_STEPS = 100
FREQUENCIES, EMBEDDING_UNITS, SUBMODELS = 8, 3, 8
PLE_UNITS = 8

Changes = dict[str, Any]


@dataclass(frozen=True)
class TableShape:
    """What decides a table's ensemble, and its cost."""

    rows: int
    numbers: int  # columns
    bins: int  # of each number
    others: int  # features of the other columns
    outputs: int
    has_classes: bool
    is_skewed: bool  # the target is a count or an amount, with a long tail


@dataclass(frozen=True)
class Recipe:
    """An ensemble of some size. `length` scales the usual number of steps."""

    shape: TableShape
    members: int
    folds: int
    refit: int
    units: int = 128
    length: float = 1.0

    @property
    def batch_size(self) -> int:
        return by_size(BATCH_SIZES, self.shape.rows)

    @property
    def steps(self) -> int:
        rows = max(ROWS_SEEN * math.sqrt(self.shape.rows), MIN_EPOCHS * self.shape.rows)
        return max(MIN_STEPS, int(float(f"{self.length * rows / self.batch_size:.2g}")))

    def chosen(self) -> dict[str, Changes]:
        """Return the first members, by name. Those of one architecture share their kernels."""
        rate, decay = (f"train.optimizer.adamw.{key}" for key in ("lr", "weight_decay"))
        dropout, scale = "model.1.realmlp.dropout", "model.0.periodic_embedding.scale"
        tabm = {"tabm": {"units": self.units, "depth": 2, "submodels": SUBMODELS}}
        embedding = ["piecewise_linear_embedding"] * bool(self.shape.numbers and self.shape.bins)
        shared: Changes = {"model": [*embedding, tabm, "head"]}
        shared |= {"loss": "poisson"} if self.shape.is_skewed else {}
        penalty = float(f"{2 / self.shape.rows:.1g}")
        linear = {"model": ["head"], rate: 0.01, "train.l1": penalty, "train.l2": penalty}
        members: dict[str, Changes] = {
            "realmlp": {},
            "tabm": shared | {rate: 0.005, decay: 0.3},
            "linear": linear,
            "realmlp_smooth": {dropout: 0.1, scale: 0.1, rate: 0.03, decay: 0.3},
            "realmlp_sharp": {scale: 3, rate: 0.03},
            "tabm_fast": shared | {rate: 0.015, decay: 0.05},
            "realmlp_fast": {dropout: 0.05, rate: 0.1, decay: 0.1},
            "tabm_smooth": shared | {rate: 0.005, decay: 1.5},
        }
        return dict(list(members.items())[: self.members])

    def written(self, comment: str = "") -> str:
        activation = "selu" if self.shape.has_classes else "mish"
        layers = [
            f"periodic_embedding: {{frequencies: {FREQUENCIES}, scale: 0.5}}",
            f"realmlp: {{units: {self.units}, activation: {activation}, dropout: 0}}",
            "head",
        ]
        lines = [
            "train:",
            f"  steps: {self.steps}  # at most; each member stops where it does best",
            f"  batch_size: {self.batch_size}",
            "  optimizer: {adamw: {lr: 0.05, weight_decay: 0.02, beta2: 0.95}}",
            "  schedule: cosine",
            "  ema: 0.99",
            "  early_stopping: 4",
            f"ensemble:  # {comment}without this section, the model above is trained alone",
            f"  folds: {self.folds}",
            f"  refit: {self.refit}  # networks that learn from every row, once the test is scored",
            "  members:  # each with its changes to the config above",
            *(f"    {name}: {flow(changes)}" for name, changes in self.chosen().items()),
        ]
        return model_section(layers) + "\n".join([*lines, ""])
