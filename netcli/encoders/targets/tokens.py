"""The next token of a published model's vocabulary, at each position that is not ignored."""

from collections.abc import Collection, Iterator

import numpy as np

from netcli import ops
from netcli.encoders.inputs.base import Values
from netcli.encoders.targets.base import IGNORED, target
from netcli.encoders.targets.classes import ClassTarget
from netcli.encoders.warnings import Decision
from netcli.graph import Node
from netcli.nn.losses import Loss


@target("tokens", task="language modelling", samples=[])
class TokenTarget(ClassTarget):
    """int32 indices, or `IGNORED` in a prompt and in padding. Each row counts alike in the loss."""

    @classmethod
    def has_task(cls, tasks: Collection[str]) -> bool:
        return ClassTarget.task in tasks

    def supports(self, loss: Loss) -> bool:
        return ClassTarget.kind in loss.kinds and not loss.is_binary

    def token_counts(self, rows: np.ndarray) -> np.ndarray:
        """Return how many positions of each row there are, up to the last that is predicted."""
        return np.asarray(rows.shape[1] - (rows[:, ::-1] != IGNORED).argmax(axis=1))

    def loss_terms(self, output: Node, expected: Node, loss: Loss, smoothing: float) -> Node:
        terms = super().loss_terms(output, ops.maximum(expected, 0), loss, smoothing)
        counts = ops.astype(expected != IGNORED, terms.dtype)
        return terms * (counts / ops.mean(counts, -1, keepdims=True))

    def scored(self, outputs: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_scored = expected != IGNORED
        return outputs[is_scored], expected[is_scored]

    def decisions(self, values: Values, is_inferred: bool) -> Iterator[Decision]:
        return iter(())

    def describe_briefly(self) -> str:
        return f"the next of {len(self.classes):,} tokens"
