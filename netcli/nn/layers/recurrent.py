"""Recurrent layers. Each direction is one `scan`, however long the sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from netcli import ops
from netcli.graph import Node, Shape
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import Initialiser, blockwise, filled, get_initialiser, orthogonal
from netcli.nn.layers.arguments import Activation, Init, Length, Rate
from netcli.nn.layers.inputs import require_features, require_sequences, visible
from netcli.nn.layers.weights import apply_activation
from netcli.nn.scope import Scope
from netcli.ops.loops import scan

Units = Annotated[Length, Doc("Width of the state.")]
Layers = Annotated[int, Field(gt=0, le=100), Doc("How many to stack.")]
Bidirectional = Annotated[bool, Doc("Whether to read backwards too, which doubles the width.")]
WholeSequence = Annotated[bool, Doc("Whether to give every step's state, and not just the last.")]
Dropout = Annotated[Rate, Doc("The fraction to drop between stacked layers.")]
Mask = Annotated[
    Node | None, Doc("A formula of shape (batch, steps). Where it is false, the step is skipped.")
]

State = list[Node]  # the first is the output


class Cell(NamedTuple):
    """The step function and the gates of one kind of recurrent layer.

    `advance` takes the state, the projected input and the projected previous output, and returns
    the next state. Both projections have the shape (batch, gates, units).
    """

    advance: Callable[[State, Node, Node], State]
    biases: tuple[float, ...]  # the initial bias of each gate
    states: int = 1
    has_recurrent_bias: bool = False


def _gates(x: Node) -> tuple[Node, ...]:
    return ops.unstack(x, 1)


def _lstm_step(state: State, projected: Node, recurrent: Node) -> State:
    input_gate, keep, candidate, output_gate = _gates(projected + recurrent)
    memory = ops.sigmoid(keep) * state[1] + ops.sigmoid(input_gate) * ops.tanh(candidate)
    return [ops.sigmoid(output_gate) * ops.tanh(memory), memory]


def _gru_step(state: State, projected: Node, recurrent: Node) -> State:
    fresh, old = _gates(projected), _gates(recurrent)
    reset, keep = (ops.sigmoid(fresh[gate] + old[gate]) for gate in (0, 1))
    candidate = ops.tanh(fresh[2] + reset * old[2])
    return [candidate + keep * (state[0] - candidate)]


LSTM = Cell(_lstm_step, biases=(0, 1, 0, 0), states=2)  # the forget gate's bias starts at 1
GRU = Cell(_gru_step, biases=(0, 0, 0), has_recurrent_bias=True)


@dataclass(frozen=True)
class Stack:
    """A stack of recurrent layers in one or both directions. Internally it is time-major."""

    cell: Cell
    units: int
    layers: int
    bidirectional: bool
    dropout: float
    init: Init

    def __call__(self, scope: Scope, x: Node, mask: Node | None, sequence: bool) -> Node:
        require_features(x)
        require_sequences(x)
        step_mask = None
        if mask is not None:
            step_mask = _swap_batch_and_time(
                ops.expand_dims(visible(mask, x.shape[0], x.shape[1:2]), -1)
            )
        last, outputs = self._layer(scope, "", _swap_batch_and_time(x), step_mask)
        for number in range(2, self.layers + 1):
            below = ops.dropout(outputs, self.dropout)
            last, outputs = self._layer(scope, f"layer{number}_", below, step_mask)
        return _swap_batch_and_time(outputs) if sequence else last

    def _layer(
        self, scope: Scope, prefix: str, x: Node, step_mask: Node | None
    ) -> tuple[Node, Node]:
        """Return one layer's final output, and its outputs at every step."""
        last, outputs = self._direction(scope, prefix, x, step_mask, reverse=False)
        if not self.bidirectional:
            return last, outputs
        first, backwards = self._direction(scope, f"{prefix}backward_", x, step_mask, reverse=True)
        return ops.concat([last, first], -1), ops.concat([outputs, backwards], -1)

    def _direction(
        self, scope: Scope, prefix: str, x: Node, step_mask: Node | None, reverse: bool
    ) -> tuple[Node, Node]:
        def parameter(name: str, rows: Shape, by_gate: list[Initialiser]) -> Node:
            shape = (*rows, len(by_gate) * self.units)
            return scope.parameter(prefix + name, shape, blockwise(*by_gate))

        gates = len(self.cell.biases)
        weight = parameter("weight", x.shape[-1:], [get_initialiser(self.init)] * gates)
        recurrent_weight = parameter("recurrent_weight", (self.units,), [orthogonal] * gates)
        bias = parameter("bias", (), [filled(value) for value in self.cell.biases])

        # With few features, projecting in each step is cheaper than storing the projections.
        is_narrow = 4 * x.shape[-1] <= self.units

        def step(state: State, at: tuple[Node, Node | None]) -> tuple[State, Node]:
            projected, is_active = at
            projected = projected @ weight + bias if is_narrow else projected
            recurrent = state[0] @ recurrent_weight
            if self.cell.has_recurrent_bias:
                recurrent += parameter("recurrent_bias", (), [filled(0)] * gates)
            changed = self.cell.advance(state, self._by_gate(projected), self._by_gate(recurrent))
            if is_active is not None:
                changed = [ops.where(is_active, *pair) for pair in zip(changed, state, strict=True)]
            return changed, changed[0]

        start = [ops.zeros((x.shape[1], self.units), scope.dtype)] * self.cell.states
        last, outputs = scan(
            step, start, (x if is_narrow else x @ weight + bias, step_mask), reverse=reverse
        )
        return last[0], outputs

    def _by_gate(self, x: Node) -> Node:
        """Give the gates an axis of their own, which keeps their gradient's loops simple."""
        return ops.reshape(x, (-1, len(self.cell.biases), self.units))


def _swap_batch_and_time(x: Node) -> Node:
    return ops.permute_dims(x, (1, 0, 2))


@layer
def rnn(
    scope: Scope,
    x: Node,
    /,
    units: Units,
    layers: Layers = 1,
    bidirectional: Bidirectional = False,
    sequence: WholeSequence = False,
    dropout: Dropout = 0.0,
    mask: Mask = None,
    init: Init = "glorot_uniform",
    activation: Activation = "tanh",
) -> Node:
    """A plain recurrent layer, whose state is a dense layer of the input and the last state."""
    cell = Cell(
        lambda _, projected, recurrent: [
            apply_activation((projected + recurrent)[:, 0], activation)
        ],
        (0,),
    )
    return Stack(cell, units, layers, bidirectional, dropout, init)(scope, x, mask, sequence)


@layer
def lstm(
    scope: Scope,
    x: Node,
    /,
    units: Units,
    layers: Layers = 1,
    bidirectional: Bidirectional = False,
    sequence: WholeSequence = False,
    dropout: Dropout = 0.0,
    mask: Mask = None,
    init: Init = "glorot_uniform",
) -> Node:
    """Long short-term memory. Its weights hold the input, forget, cell and output gates in turn."""
    return Stack(LSTM, units, layers, bidirectional, dropout, init)(scope, x, mask, sequence)


@layer
def gru(
    scope: Scope,
    x: Node,
    /,
    units: Units,
    layers: Layers = 1,
    bidirectional: Bidirectional = False,
    sequence: WholeSequence = False,
    dropout: Dropout = 0.0,
    mask: Mask = None,
    init: Init = "glorot_uniform",
) -> Node:
    """A gated recurrent unit. Its weights hold the reset, update and new gates in turn."""
    return Stack(GRU, units, layers, bidirectional, dropout, init)(scope, x, mask, sequence)
