"""RNN, GRU and LSTM, each a `scan` for each direction."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netcli import ops
from netcli.graph import Node, uniform
from netcli.interchange.onnx_import.operators.activations import ACTIVATIONS
from netcli.interchange.onnx_import.registry import converter
from netcli.ops.arguments import check_choice
from netcli.ops.gather_scatter import positions
from netcli.ops.loops import scan

Activation = Callable[[Node], Node]

_ACTIVATIONS = {name.lower(): function for name, function in ACTIVATIONS.items()} | {
    "affine": lambda x, alpha=1.0, beta=0.0: alpha * x + beta,
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: alpha * ops.tanh(beta * x),
}


@dataclass(frozen=True, eq=False)
class _Cell:
    """One direction's cell. Each step maps the states and the projected input to new states."""

    weight: Node  # the recurrent weight, as (units, gates * units)
    bias: Node
    activations: Sequence[Activation]
    peepholes: Node | None
    resets_last: bool
    couples_gates: bool
    clip: float | None

    def _with_clip(self, function: Activation) -> Activation:
        bound = self.clip
        return function if bound is None else lambda x: function(ops.clip(x, -bound, bound))

    def rnn_step(self, states: list[Node], projected: Node) -> list[Node]:
        return [
            self._with_clip(self.activations[0])(projected + states[0] @ self.weight + self.bias)
        ]

    def gru_step(self, states: list[Node], projected: Node) -> list[Node]:
        (hidden,), (gate, squash) = states, map(self._with_clip, self.activations)
        cut = 2 * hidden.shape[1]
        gates = gate(projected[:, :cut] + hidden @ self.weight[:, :cut] + self.bias[:cut])
        update, reset = ops.split(gates, 2, -1)
        weight, bias = self.weight[:, cut:], self.bias[cut:]
        if self.resets_last:
            recalled = reset * (hidden @ weight + bias)
        else:
            recalled = (reset * hidden) @ weight + bias
        return [(1 - update) * squash(projected[:, cut:] + recalled) + update * hidden]

    def lstm_step(self, states: list[Node], projected: Node) -> list[Node]:
        (hidden, cell), (gate, squash) = states, map(self._with_clip, self.activations[:2])
        input_gate, output_gate, forget, new = ops.split(
            projected + hidden @ self.weight + self.bias, 4, -1
        )
        peepholes = () if self.peepholes is None else ops.split(self.peepholes, 3)
        if peepholes:
            input_gate, forget = input_gate + peepholes[0] * cell, forget + peepholes[2] * cell
        kept = 1 - gate(input_gate) if self.couples_gates else gate(forget)
        cell = kept * cell + gate(input_gate) * squash(new)
        output_gate = output_gate + peepholes[1] * cell if peepholes else output_gate
        return [gate(output_gate) * self.activations[2](cell), cell]


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Return the named activations. Each consumes the next alpha and beta if it takes them."""
    unused = {"alpha": list(alphas), "beta": list(betas)}

    def made(name: str) -> Activation:
        check_choice("it", "activation", name.lower(), tuple(_ACTIVATIONS))
        function = _ACTIVATIONS[name.lower()]
        taken = inspect.signature(function).parameters
        settings = {key: left.pop(0) for key, left in unused.items() if left and key in taken}
        return functools.partial(function, **settings)

    return [made(name) for name in names]


def _over_time(
    step: Callable[[list[Node], Node], list[Node]],
    first: list[Node],
    projected: Node,
    lengths: Node | None,
    reverse: bool,
) -> list[Node]:
    """Return all hidden states, then the final states. Steps past a row's length are skipped."""

    def iterate(states: list[Node], slices: list[Node]) -> tuple[list[Node], Node]:
        new = step(states, slices[0])
        if lengths is None:
            return new, new[0]
        masked = [ops.where(slices[1], *pair) for pair in zip(new, states, strict=True)]
        return masked, ops.where(slices[1], new[0], 0)

    within = [] if lengths is None else [positions(projected.shape[0], 0, 3) < lengths[:, None]]
    last, every = scan(iterate, first, [projected, *within], reverse=reverse)
    if lengths is not None:  # as in onnxruntime, an empty row ends in zeros, not its first states
        last = [ops.where(lengths[:, None] > 0, state, 0) for state in last]
    return [every, *last]


def _declare(
    operator: str, step: Callable[..., list[Node]], default_activations: list[str], states: int = 1
) -> None:
    @converter(operator)
    def convert(
        x: Node,
        input_weight: Node,
        state_weight: Node,
        biases: Node | None = None,
        lengths: Node | None = None,
        first_hidden: Node | None = None,
        first_cell: Node | None = None,
        peepholes: Node | None = None,
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        activations: Sequence[str] = (),
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int = 0,
        input_forget: int = 0,
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Node, ...]:
        check_choice("it", "direction", direction, ("forward", "reverse", "bidirectional"))
        reverses = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
        x, (_, width, units) = ops.permute_dims(x, (1, 0, 2)) if layout else x, state_weight.shape
        functions = _activations(
            activations or default_activations * 2, activation_alpha, activation_beta
        )
        biases = uniform(0, (2, 2 * width), x.dtype) if biases is None else biases
        zeros, results = uniform(0, (x.shape[1], units), x.dtype), []
        for way, reverse in enumerate(reverses):
            cell = _Cell(
                state_weight[way].T,
                biases[way, width:],
                functions[way * len(default_activations) :][: len(default_activations)],
                None if peepholes is None else peepholes[way],
                bool(linear_before_reset),
                bool(input_forget),
                clip,
            )
            first = [
                zeros if each is None else each[:, way] if layout else each[way]
                for each in (first_hidden, first_cell)[:states]
            ]
            projected = x @ input_weight[way].T + biases[way, :width]
            results.append(
                _over_time(functools.partial(step, cell), first, projected, lengths, reverse)
            )
        every, *last = zip(*results, strict=True)
        stacked = ops.permute_dims(ops.stack(every, 1), (2, 0, 1, 3) if layout else (0, 1, 2, 3))
        return stacked, *(ops.stack(each, layout) for each in last)


_declare("RNN", _Cell.rnn_step, ["Tanh"])
_declare("GRU", _Cell.gru_step, ["Sigmoid", "Tanh"])
_declare("LSTM", _Cell.lstm_step, ["Sigmoid", "Tanh", "Tanh"], states=2)
