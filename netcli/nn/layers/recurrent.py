"""Layers that carry a state along a sequence. Each is one `scan`, however long the sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from netcli import ops
from netcli.graph import Node
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import filled, named, orthogonal, side_by_side
from netcli.nn.layers.arguments import Activation, Init, Length, Rate
from netcli.nn.layers.inputs import need_features, need_sequences, visible
from netcli.nn.layers.weights import activated, prefixed
from netcli.nn.scope import Scope
from netcli.ops.loops import scan

Units = Annotated[Length, Doc("Width of the state.")]
Layers = Annotated[int, Field(gt=0, le=100), Doc("How many to stack.")]
Bidirectional = Annotated[bool, Doc("Whether to read backwards too, which doubles the width.")]
WholeSequence = Annotated[bool, Doc("Whether to give every step's state, and not just the last.")]
Dropout = Annotated[Rate, Doc("The share to drop between stacked layers.")]
Mask = Annotated[
    Node | None, Doc("A formula of shape (batch, steps). Where it is false, the state is held.")
]

State = list[Node]  # the first is the output


class Cell(NamedTuple):
    """One direction of one layer. `advance` takes the state and one step of each of `inputs`."""

    inputs: list[Node]
    advance: Callable[[State, list[Node]], State]
    states: int = 1


@dataclass(frozen=True)
class Stack:
    units: int
    layers: int
    bidirectional: bool
    sequence: bool
    dropout: float
    mask: Node | None

    def __call__(self, scope: Scope, x: Node, make_cell: Callable[[Scope, Node], Cell]) -> Node:
        need_features(x)
        need_sequences(x)
        seen = None
        if self.mask is not None:
            seen = _swapped(ops.expand_dims(visible(self.mask, x.shape[0], x.shape[1:2]), -1))
        x = _swapped(x)
        for number in range(1, self.layers + 1):
            x = ops.dropout(x, self.dropout) if number > 1 else x
            own = prefixed(scope, f"layer{number}_") if number > 1 else scope
            runs = [self._run(make_cell(own, x), seen, False)]
            if self.bidirectional:
                runs.append(self._run(make_cell(prefixed(own, "backward_"), x), seen, True))
            last, x = (ops.concat(parts, -1) for parts in zip(*runs, strict=True))
        return _swapped(x) if self.sequence else last

    def _run(self, cell: Cell, seen: Node | None, reverse: bool) -> tuple[Node, Node]:
        def step(state: State, at: tuple[list[Node], Node | None]) -> tuple[State, Node]:
            inputs, is_seen = at
            changed = cell.advance(state, inputs)
            if is_seen is not None:
                changed = [ops.where(is_seen, *pair) for pair in zip(changed, state, strict=True)]
            return changed, changed[0]

        start = ops.zeros((cell.inputs[0].shape[1], self.units), cell.inputs[0].dtype)
        last, outputs = scan(step, [start] * cell.states, (cell.inputs, seen), reverse=reverse)
        return last[0], outputs


def _swapped(x: Node) -> Node:
    return ops.permute_dims(x, (1, 0, 2))


def _gates(scope: Scope, x: Node, units: int, init: Init, *biases: float) -> tuple[Node, Node]:
    width = len(biases) * units
    weight = scope.parameter("weight", (x.shape[-1], width), named(init))
    recurrent = scope.parameter(
        "recurrent_weight", (units, width), side_by_side(*[orthogonal] * len(biases))
    )
    bias = scope.parameter("bias", (width,), side_by_side(*map(filled, biases)))
    return x @ weight + bias, recurrent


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
    activation: Activation = "tanh",
    init: Init = "glorot_uniform",
) -> Node:
    """A plain recurrent layer."""

    def cell(scope: Scope, x: Node) -> Cell:
        driven, recurrent = _gates(scope, x, units, init, 0)
        return Cell(
            [driven],
            lambda state, inputs: [activated(inputs[0] + state[0] @ recurrent, activation)],
        )

    return Stack(units, layers, bidirectional, sequence, dropout, mask)(scope, x, cell)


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
    """Long short-term memory."""

    def cell(scope: Scope, x: Node) -> Cell:
        driven, recurrent = _gates(scope, x, units, init, 0, 1, 0, 0)

        def advance(state: State, inputs: list[Node]) -> State:
            write, keep, new, show = ops.split(inputs[0] + state[0] @ recurrent, 4, -1)
            memory = ops.sigmoid(keep) * state[1] + ops.sigmoid(write) * ops.tanh(new)
            return [ops.sigmoid(show) * ops.tanh(memory), memory]

        return Cell([driven], advance, 2)

    return Stack(units, layers, bidirectional, sequence, dropout, mask)(scope, x, cell)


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
    """A gated recurrent unit."""

    def cell(scope: Scope, x: Node) -> Cell:
        driven, recurrent = _gates(scope, x, units, init, 0, 0, 0)
        bias = scope.parameter("recurrent_bias", (3 * units,), "zeros")

        def advance(state: State, inputs: list[Node]) -> State:
            given, own = ops.split(inputs[0], 3, -1), ops.split(state[0] @ recurrent + bias, 3, -1)
            reset, keep = ops.sigmoid(given[0] + own[0]), ops.sigmoid(given[1] + own[1])
            new = ops.tanh(given[2] + reset * own[2])
            return [new + keep * (state[0] - new)]

        return Cell([driven], advance)

    return Stack(units, layers, bidirectional, sequence, dropout, mask)(scope, x, cell)
