"""How a layer or an optimizer asks for state, which it knows by name."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.graph import Array, DType, Node, Shape, ShapeError, variable
from netcli.nn.initialisers import Initialiser, filled, get_initialiser


class Tokens(NamedTuple):
    """Integers from 0 to below `vocabulary`."""

    indices: Node
    vocabulary: int


@dataclass
class Ledger:
    """What the scopes of one program have asked for."""

    initialisers: dict[Node, Initialiser] = field(default_factory=dict)
    by_scope: dict[str, dict[str, Node]] = field(default_factory=lambda: defaultdict(dict))
    parameters: dict[Node, None] = field(default_factory=dict)  # as an ordered set
    updates: dict[Node, Node] = field(default_factory=dict)
    tokens: dict[Node, Tokens] = field(default_factory=dict)  # by the input that stands for them
    at_edges: set[Node] = field(default_factory=set)  # the weights of embeddings and heads

    def initial_arrays(self, seed: int) -> dict[str, Array]:
        """Each is drawn by its own name, so adding a layer leaves the others' weights alone."""
        arrays = {}
        for node, initialiser in self.initialisers.items():
            name = node.attributes["name"]
            random = np.random.default_rng([seed, *name.encode()])
            arrays[name] = np.asarray(initialiser(random, node.shape), node.dtype)
        return arrays


@dataclass(frozen=True, eq=False)
class Scope:
    ledger: Ledger
    dtype: DType
    path: str = ""
    is_training: bool = True
    outputs: int = 0  # the width that the first target needs, for a plugin's own output layer
    is_frozen: bool = False  # then statistics stay as they are, like the weights
    steps_done: Node = field(default_factory=lambda: variable("progress/steps", (), np.int64))

    def within(self, name: str) -> "Scope":
        return replace(self, path=f"{self.path}{name}/")

    def state(self, name: str, shape: Shape, initialiser: Initialiser | str = "zeros") -> Node:
        """An array that lasts from step to step."""
        node = variable(self.path + name, shape, self.dtype)
        if (first := self.ledger.by_scope[self.path].setdefault(name, node)) is not node:
            raise ShapeError(f"`{name}` is asked for in two shapes, {first.shape} and {node.shape}")
        self.ledger.initialisers[node] = (
            get_initialiser(initialiser) if isinstance(initialiser, str) else initialiser
        )
        return node

    def carry(self, state: Node, value: Node) -> None:
        """Make `value` the next step's `state`."""
        if state not in self.ledger.initialisers or state in self.ledger.parameters:
            raise ShapeError("`carry` takes a node that `state` gave")
        if value.shape != state.shape:
            name = state.attributes["name"]
            raise ShapeError(f"{name} has the shape {state.shape}, and cannot carry {value.shape}")
        self.ledger.updates[state] = ops.astype(value, state.dtype)

    def parameter(
        self, name: str, shape: Shape, initialiser: Initialiser | str = "glorot_uniform"
    ) -> Node:
        """State that is learned."""
        self.ledger.parameters[node := self.state(name, shape, initialiser)] = None
        return node

    def setting(self, name: str, value: float) -> Node:
        """A number that is read as the program runs, so that changing it compiles nothing."""
        return replace(self, path=f"settings/{self.path}").state(name, (), filled(value))
