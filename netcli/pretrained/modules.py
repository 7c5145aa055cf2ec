"""netcli's layers under the names that a published model's modules have."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, Shape
from netcli.nn import Scope
from netcli.nn.initialisers import normal, uniform
from netcli.nn.layers import attend, convolution, dense, embeddings, normalisation
from netcli.nn.scope import Tokens
from netcli.ops.gather_scatter import gather, positions

_PYTORCH_NAMES = {"scale": "weight", "mean": "running_mean", "variance": "running_var"}


class FileWeight(NamedTuple):
    """A weight's name in the published file, and the order in which netcli takes its axes."""

    name: str
    axes: tuple[int, ...]

    def from_file(self, array: Array) -> Array:
        return np.ascontiguousarray(array.transpose(self.axes))

    def to_file(self, array: Array) -> Array:
        return np.ascontiguousarray(array.transpose(np.argsort(self.axes)))

    def file_shape(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in np.argsort(self.axes))


class Adapter(NamedTuple):
    """LoRA (Hu and others, 2021): the layer acts as if its weight were `weight + scale * a @ b`."""

    weight: Node
    a: Node
    b: Node
    scale: float


@dataclass
class Modules:
    """Builds layers, and records where each weight is in the file."""

    scope: Scope
    is_frozen: Callable[[str], bool]  # of a module's weights, by its name
    lora_rank: int | None = None
    lora_scale: float = 1.0
    weights: dict[Node, FileWeight] = field(default_factory=dict)
    adapters: dict[str, Adapter] = field(default_factory=dict)  # by module

    def dense(
        self, name: str, x: Node, units: int, bias: bool = True, is_transposed: bool = True
    ) -> Node:
        """PyTorch stores (outputs, inputs), unless the module is GPT-2's."""
        axes = (1, 0) if is_transposed else (0, 1)
        output = self._apply(dense, name, x, axes, units=units, bias=bias)
        if not (rank := self.lora_rank):
            return output
        scope, inputs = self.scope.within(name), x.shape[-1]
        a = scope.parameter("lora_a", (inputs, rank), uniform(inputs**-0.5))
        b = scope.parameter("lora_b", (rank, units), "zeros")
        weight = scope.variables.by_scope[scope.path]["weight"]
        self.adapters[name] = Adapter(weight, a, b, self.lora_scale)
        return output + (x @ a * self.lora_scale) @ b

    def conv2d(self, name: str, x: Node, **arguments: Any) -> Node:
        return self._apply(convolution.conv2d, name, x, (2, 3, 1, 0), **arguments)

    def embedding(self, name: str, tokens: Tokens, units: int) -> Node:
        arguments = {"units": units, "vocabulary": tokens.vocabulary}
        return self._apply(embeddings.embedding, name, tokens.indices, (0, 1), **arguments)

    def position_embedding(self, name: str, x: Node, count: int, first: int = 0) -> Node:
        """Return a vector for each token of `x`, from the row `first` of a table of `count`."""
        table, length = self.table(name, (count, x.shape[-1])), x.shape[1]
        cache = self.scope.cache
        rows = cache.positions(length) if cache else positions(length, dtype=np.int32)
        return gather(name, table, rows + first)

    def layer_norm(self, name: str, x: Node, epsilon: float) -> Node:
        return self._apply(normalisation.layer_norm, name, x, epsilon=epsilon)

    def rms_norm(self, name: str, x: Node, epsilon: float) -> Node:
        return self._apply(normalisation.rms_norm, name, x, epsilon=epsilon)

    def batch_norm(self, name: str, x: Node) -> Node:
        return self._apply(normalisation.batch_norm, name, x)

    def table(self, name: str, shape: Shape) -> Node:
        """Return the weight of an embedding."""
        table = self.parameter(f"{name}.weight", shape)
        self.scope.variables.embedding_and_head_weights.add(table)
        return table

    def parameter(self, name: str, shape: Shape) -> Node:
        """Return a weight that belongs to no layer."""
        module, _, own = name.rpartition(".")
        weight = self.scope.within(module).parameter(own, shape, normal(embeddings.INIT_STD))
        self.weights[weight] = FileWeight(name, tuple(range(len(shape))))
        return weight

    def attend(
        self,
        name: str,
        projections: "tuple[Node, ...] | list[Node]",
        heads: int,
        dropout: float,
        causal: bool = False,
        mask: Node | None = None,
    ) -> Node:
        """`projections` are the queries, the keys and the values."""
        query, key, value = projections
        rate = dropout * self.scope.is_training
        return attend(self.scope.within(name), query, key, value, heads, causal, mask, rate)

    def dropout(self, x: Node, rate: float) -> Node:
        return ops.dropout(x, rate) if self.scope.is_training else x

    def _apply(
        self, layer: Callable[..., Node], name: str, x: Node, axes: Shape = (), **arguments: Any
    ) -> Node:
        """`axes` are those of the layer's `weight`."""
        scope = replace(self.scope.within(name), is_frozen=self.is_frozen(name))
        output = layer(scope, x, **arguments)
        for own, state in scope.variables.by_scope[scope.path].items():
            if not own.startswith("lora_"):
                file_name = f"{name}.{_PYTORCH_NAMES.get(own, own)}"
                self.weights[state] = FileWeight(file_name, axes if own == "weight" else (0,))
        return output
