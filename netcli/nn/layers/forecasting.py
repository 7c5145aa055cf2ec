"""Networks that forecast every horizon at once. Each is a whole model, and needs no `head`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import uniform
from netcli.nn.layers.arguments import Length, Rate
from netcli.nn.layers.seasons import Past, forecast, moving_average
from netcli.nn.layers.weights import linear
from netcli.nn.scope import Scope

Count = Annotated[int, Field(gt=0, le=100)]
Dropout = Annotated[Rate, Doc("The fraction to drop after each hidden layer.")]

EFFECT_UNITS = 16


@layer
def dlinear(
    scope: Scope,
    x: Node,
    /,
    kernel: Annotated[Length, Doc("Steps in the moving average that is the trend.")] = 25,
) -> Node:
    """A linear forecast of the trend, plus one of the remainder (Zeng et al., 2023)."""

    def method(past: Past) -> Node:
        trend, count = moving_average(past.values, kernel), len(past.horizons)
        remainder = linear(scope, past.values - trend, count, False, "zeros", "remainder_")
        return linear(scope, trend, count, True, "zeros", "trend_") + remainder

    return forecast(scope, x, method)


@layer
def nbeats(
    scope: Scope,
    x: Node,
    /,
    units: Annotated[Length, Doc("Width of each hidden layer.")] = 256,
    blocks: Annotated[Count, Doc("The number of blocks.")] = 3,
    depth: Annotated[Count, Doc("Hidden layers in each block.")] = 2,
    dropout: Dropout = 0.0,
) -> Node:
    """Blocks that each add to the forecast, from the past that is still unexplained (N-BEATS;
    Oreshkin et al., 2020). They also read the other columns' latest values."""

    def method(past: Past) -> Node:
        rest, facts, parts = past.values, past.facts, []
        for block in range(1, blocks + 1):
            hidden, name = rest, f"block_{block}_"
            for number in range(1, depth + 1):
                hidden = linear(scope, hidden, units, True, "lecun_uniform", f"{name}{number}_")
                if number == 1:
                    hidden += linear(scope, facts, units, False, "zeros", f"{name}facts_")
                hidden = ops.dropout(ops.relu(hidden), dropout)
            parts.append(linear(scope, hidden, len(past.horizons), True, "zeros", f"{name}ahead_"))
            if block < blocks:
                rest -= linear(scope, hidden, rest.shape[1], True, "zeros", f"{name}back_")
        return sum(parts[1:], parts[0])

    return forecast(scope, x, method, EFFECT_UNITS)


@layer
def patchtst(
    scope: Scope,
    x: Node,
    /,
    units: Annotated[Length, Doc("Features of each patch.")] = 16,
    depth: Annotated[Count, Doc("The number of transformer blocks.")] = 3,
    heads: Annotated[Length, Doc("The number of heads, which must divide `units`.")] = 4,
    patch: Annotated[Length, Doc("Steps in a patch.")] = 16,
    stride: Annotated[Length, Doc("Steps from one patch to the next.")] = 8,
    dropout: Dropout = 0.2,
) -> Node:
    """A transformer over patches of each target's past (Nie et al., 2023), with layer
    normalisation. Its last layer also reads the other columns' latest values."""
    if units % heads:
        raise ShapeError(f"{heads} heads must divide the {units} units")

    def dense(source: Node, width: int, name: str) -> Node:
        return linear(scope, source, width, True, "glorot_uniform", f"{name}_")

    def attend(tokens: Node, name: str) -> Node:
        shape = (*tokens.shape[:2], heads, units // heads)
        query, key, value = (
            ops.permute_dims(ops.reshape(dense(tokens, units, name + x), shape), (0, 2, 1, 3))
            for x in ("query", "key", "value")
        )
        mixed = ops.permute_dims(ops.attention(query, key, value), (0, 2, 1, 3))
        return dense(ops.reshape(mixed, tokens.shape), units, f"{name}output")

    def method(past: Past) -> Node:
        rows, length = past.values.shape
        starts = np.arange(max(length - patch, 0), -1, -stride)[::-1]
        steps = starts[:, None] + np.arange(min(patch, length))
        patches = ops.reshape(ops.take(past.values, steps.ravel(), 1), (rows, *steps.shape))
        position = scope.parameter("position", (len(starts), units), uniform(0.02))
        tokens = ops.dropout(dense(patches, units, "patch") + position, dropout)
        for name in (f"block_{number}_" for number in range(1, depth + 1)):
            tokens += ops.dropout(attend(ops.layer_norm(tokens), name), dropout)
            hidden = ops.gelu(dense(ops.layer_norm(tokens), 4 * units, f"{name}hidden"))
            tokens += ops.dropout(dense(hidden, units, f"{name}mixed"), dropout)
        flat = ops.concat([ops.reshape(tokens, (rows, -1)), past.facts], 1)
        return linear(scope, flat, len(past.horizons), True, "zeros", "ahead_")

    return forecast(scope, x, method, EFFECT_UNITS)
