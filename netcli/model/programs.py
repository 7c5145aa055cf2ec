"""The training step and the scoring pass, each as one program over named arrays."""

import math
from dataclasses import dataclass

import numpy as np

from netcli import ops
from netcli.compiler.reorder import reorder
from netcli.datasets import Encoding, Split
from netcli.graph import (
    Node,
    Origin,
    Program,
    constant,
    float_default,
    gradients,
    made_by,
    rewrite,
    variable,
)
from netcli.model.network import Layer, build_layers
from netcli.model.objective import outputs_for, row_losses
from netcli.nn import Ledger, Scope
from netcli.ops.gathering import gather
from netcli.ops.random import mix
from netcli.spec import Config


@dataclass(frozen=True)
class Training:
    """One step: gather a batch, run forward and backward, and update every weight.

    Besides the ledger's state it reads `data/inputs`, `data/targets`, `data/order` (the rows of
    each batch of the epoch) and `settings/seed`, and advances `progress/steps` and `progress/loss`.
    """

    program: Program
    ledger: Ledger
    layers: list[Layer]
    order_shape: tuple[int, int]  # steps in an epoch, and rows in a batch

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)


@dataclass(frozen=True)
class Scoring:
    """From the weights, `batch/inputs` and `batch/targets` to each row's output and loss."""

    program: Program
    weights: list[Node]
    batch_size: int


@dataclass(frozen=True)
class Model:
    config: Config
    encoding: Encoding

    def training(self, split: Split) -> Training:
        spec, scope = self.config.spec, self._scope(is_training=True)
        batch_size = min(spec.train.batch_size, len(split))
        order_shape = math.ceil(len(split) / batch_size), batch_size
        with float_default(spec.dtype):
            with made_by(Origin("batch")):
                order = variable("data/order", order_shape, np.int32)
                rows = gather("batch", order, scope.steps_done % order_shape[0])
                inputs, targets = (
                    gather("batch", variable(f"data/{name}", array.shape, array.dtype), rows)
                    for name, array in (("inputs", split.inputs), ("targets", split.targets))
                )
                key = mix(variable("settings/seed", (), np.int64), scope.steps_done)
            layers, losses = self._forward(scope, inputs, targets, key)
            with made_by(Origin("loss")):
                (loss,) = rewrite([ops.mean(losses)], reorder)
                total = variable("progress/loss", (), np.float64)
                updates = {total: total + loss, scope.steps_done: scope.steps_done + 1}
            updates |= self._next_weights(scope, loss)
        program = Program(updates=scope.ledger.updates | updates).stabilised()
        return Training(program, scope.ledger, layers, order_shape)

    def scoring(self, split: Split, batch_size: int) -> Scoring:
        scope = self._scope(is_training=False)
        inputs, targets = (
            variable(f"batch/{name}", (batch_size, *array.shape[1:]), array.dtype)
            for name, array in (("inputs", split.inputs), ("targets", split.targets))
        )
        with float_default(self.config.spec.dtype):
            layers, losses = self._forward(scope, inputs, targets, constant(self.config.spec.seed))
        program = Program([layers[-1].output, losses]).rewritten(reorder).stabilised()
        return Scoring(program, list(scope.ledger.initialisers), batch_size)

    def _scope(self, is_training: bool) -> Scope:
        dtype = np.dtype(self.config.spec.dtype)
        return Scope(Ledger(), dtype, "", is_training, outputs_for(self.encoding.target))

    def _forward(
        self, scope: Scope, inputs: Node, targets: Node, key: Node
    ) -> tuple[list[Layer], Node]:
        with made_by(Origin("batch")):
            x = ops.astype(inputs, scope.dtype) / self.encoding.divisor
        layers = build_layers(self.config, scope.within("weights"), x, key)
        with made_by(Origin("loss")):
            return layers, row_losses(self.config, self.encoding.target, layers, targets)

    def _next_weights(self, scope: Scope, loss: Node) -> dict[Node, Node]:
        weights = list(scope.ledger.parameters)
        slopes = dict(zip(weights, gradients([loss], weights), strict=True))
        changes = self.config.spec.train.optimizer()(scope.within("optimizer"), slopes)
        changed = {}
        for weight, change in changes.items():
            with made_by(weight.origin):
                changed[weight] = weight + change
        return changed
