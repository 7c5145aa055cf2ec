"""Scopes, through which layers and optimizers create their named parameters and state."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.graph import Array, DType, Node, Shape, ShapeError, variable
from netcli.nn.initialisers import Initialiser, filled, get_initialiser, initial_blocks
from netcli.ops.gather_scatter import positions, put_rows


class Tokens(NamedTuple):
    """Integer indices in `[0, vocabulary)`."""

    indices: Node
    vocabulary: int
    mask: Node | None = None  # false at the padding that follows a row's tokens, if there is any


class TableFeatures(NamedTuple):
    """The parts of a table's input, for layers that treat each number on its own."""

    numbers: Node | None  # the features that are neither one-hot, bins nor learned vectors
    bins: Node | None  # (..., binned columns, bins)
    unbinned: list[Node]  # the whole input but for its bins


class History(NamedTuple):
    """A target's past in a batch of windows. A stored value is `values * scale + location`."""

    values: Node  # (batch, length), with the gaps filled
    is_observed: Node  # likewise: 1, or 0 in a gap and before the series starts
    location: Node  # this and the rest are (batch, 1)
    scale: Node
    zero: Node  # the user's 0, on the scale of `values`
    is_non_negative: Node


class WindowFeatures(NamedTuple):
    """The parts of a series' input, for layers that forecast from the targets' own past."""

    histories: dict[str, History]  # by target
    known: Node | None  # (batch, length + horizons, features): in the window, then at each horizon
    latest: Node | None  # (batch, features): all but the targets, in the window's last row
    season: int
    horizons: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class KeyValueCache:
    """Lets a causal model read one sequence in pieces, by keeping attention's keys and values."""

    start: Node  # the position of the piece's first token
    capacity: int  # in tokens
    updates: dict[Node, Node] = field(default_factory=dict)

    def positions(self, length: int) -> Node:
        """Return the position of each token of the piece."""
        return self.start + positions(length, dtype=np.int32)

    def extend(self, name: str, piece: Node) -> Node:
        """Store a piece of shape (1, tokens, features). Return all `capacity` rows, likewise."""
        stored = variable(f"cache/{name}", (self.capacity, piece.shape[-1]), piece.dtype)
        self.updates[stored] = put_rows(stored, self.positions(piece.shape[1]), piece[0])
        return self.updates[stored][None]


@dataclass
class VariableRegistry:
    """The variables that one program's scopes have created, with their initialisers and updates."""

    initialisers: dict[Node, Initialiser] = field(default_factory=dict)
    by_scope: dict[str, dict[str, Node]] = field(default_factory=lambda: defaultdict(dict))
    parameters: dict[Node, None] = field(default_factory=dict)  # as an ordered set
    updates: dict[Node, Node] = field(default_factory=dict)
    tokens: dict[Node, Tokens] = field(default_factory=dict)  # by the model input that encodes them
    tables: dict[Node, TableFeatures] = field(default_factory=dict)  # likewise
    windows: dict[Node, WindowFeatures] = field(default_factory=dict)  # likewise
    histories: dict[str, History] = field(default_factory=dict)  # whose scale the output has
    embedding_and_head_weights: set[Node] = field(default_factory=set)

    def initial_arrays(
        self, seed: int, given: Mapping[str, Array] | None = None, skipped: Container[str] = ()
    ) -> dict[str, Array]:
        """Return initial values, each seeded by its name, so that a new layer changes no others."""
        arrays = {}
        for node, initialiser in self.initialisers.items():
            name = node.attributes["name"]
            if given and name in given:
                arrays[name] = given[name]
            elif name not in skipped:
                values = initialiser(_generator(seed, node), node.shape)
                arrays[name] = np.asarray(values, node.dtype)
        return arrays

    def initial_blocks(self, state: Node, seed: int) -> Iterator[Array]:
        """Yield the elements of one of `initial_arrays`, a few at a time."""
        return initial_blocks(self.initialisers[state], _generator(seed, state), state.shape)


def _generator(seed: int, state: Node) -> "np.random.Generator":
    return np.random.default_rng([seed, *state.attributes["name"].encode()])


@dataclass(frozen=True, eq=False)
class Scope:
    """A name prefix under which a layer or an optimizer creates its variables."""

    variables: VariableRegistry
    dtype: DType
    path: str = ""
    is_training: bool = True
    is_frozen: bool = False  # if so, running statistics are not updated either
    steps_done: Node = field(default_factory=lambda: variable("progress/steps", (), np.int64))
    cache: KeyValueCache | None = None  # set while generating

    def within(self, name: str) -> "Scope":
        return replace(self, path=f"{self.path}{name}/")

    def state(self, name: str, shape: Shape, initialiser: Initialiser | str = "zeros") -> Node:
        """Return a variable that persists from step to step, like a PyTorch buffer."""
        node = variable(self.path + name, shape, self.dtype)
        if (first := self.variables.by_scope[self.path].setdefault(name, node)) is not node:
            raise ShapeError(f"`{name}` is asked for in two shapes, {first.shape} and {node.shape}")
        self.variables.initialisers[node] = (
            get_initialiser(initialiser) if isinstance(initialiser, str) else initialiser
        )
        return node

    def carry(self, state: Node, value: Node) -> None:
        """Make `value` the value of `state` in the next step."""
        if state not in self.variables.initialisers or state in self.variables.parameters:
            raise ShapeError("`carry` takes a node that `state` returned")
        if value.shape != state.shape:
            name = state.attributes["name"]
            raise ShapeError(f"{name} has the shape {state.shape}, and cannot carry {value.shape}")
        self.variables.updates[state] = ops.astype(value, state.dtype)

    def parameter(
        self, name: str, shape: Shape, initialiser: Initialiser | str = "glorot_uniform"
    ) -> Node:
        """Return a trainable variable."""
        self.variables.parameters[node := self.state(name, shape, initialiser)] = None
        return node

    def setting(self, name: str, value: float) -> Node:
        """Return a scalar that is read at run time, so that changing it needs no recompilation."""
        return replace(self, path=f"settings/{self.path}").state(name, (), filled(value))
