"""Learned vectors, one for each token, for each position, or for all rows."""

from typing import Annotated

import numpy as np

from netcli import ops
from netcli.graph import Node, Shape, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import get_initialiser
from netcli.nn.layers.arguments import Init, Length
from netcli.nn.layers.inputs import require_features, require_positions
from netcli.nn.scope import Scope, Tokens
from netcli.ops.gather_scatter import gather

INIT_STD = 0.02  # small, so that a tied head starts with nearly uniform probabilities


def _table(scope: Scope, shape: Shape, init: Init) -> Node:
    weight = scope.parameter("weight", shape, get_initialiser(init))
    scope.variables.embedding_and_head_weights.add(weight)
    return weight


def tokens_in(scope: Scope, x: Node, vocabulary: int | None) -> Tokens:
    """Return the indices that `x` holds or stands for."""
    if (known := scope.variables.tokens.get(x)) is not None:
        if vocabulary is not None and vocabulary < known.vocabulary:
            raise ShapeError(
                f"a vocabulary of {vocabulary} is too small for the data's {known.vocabulary}"
            )
        return known._replace(vocabulary=vocabulary or known.vocabulary)
    if vocabulary is None:
        raise ShapeError(
            "its input is not a text or a lone category, so it needs `vocabulary`: "
            "one more than the largest index. For a column of text, set its `tokens: words`"
        )
    if x.is_float:  # make a non-integer raise `IndexFault`, which a plain cast would hide
        x = ops.where((x == ops.floor(x)) & (abs(x) < vocabulary), x, -1)
    return Tokens(x if x.dtype.kind in "iu" else ops.astype(x, np.int32), vocabulary)


@layer
def embedding(
    scope: Scope,
    x: Node,
    /,
    units: Annotated[Length, Doc("Width of each vector.")],
    vocabulary: Annotated[
        Length | None, Doc("The number of indices. Inferred for a text or a single category.")
    ] = None,
    init: Init = INIT_STD,
) -> Node:
    """A learned vector for each index, along a new last axis."""
    tokens = tokens_in(scope, x, vocabulary)
    return gather("embedding", _table(scope, (tokens.vocabulary, units), init), tokens.indices)


@layer
def position_embedding(scope: Scope, x: Node, /, init: Init = INIT_STD) -> Node:
    """Adds a learned vector to each position of a sequence or an image."""
    require_features(x)
    require_positions(x)
    if cache := scope.cache:
        table = _table(scope, (cache.capacity, x.shape[-1]), init)
        return x + gather("position_embedding", table, cache.positions(x.shape[1]))
    return x + _table(scope, x.shape[1:], init)


@layer
def parameter(
    scope: Scope,
    x: Node,
    /,
    shape: Annotated[Length | tuple[Length, ...], Doc("Its shape, without the batch axis.")],
    init: Init = "zeros",
) -> Node:
    """A learned array, the same in every row, such as a class token. It ignores its input."""
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    weight = scope.parameter("weight", shape, get_initialiser(init))
    return ops.broadcast_to(weight, (x.shape[0], *shape))
