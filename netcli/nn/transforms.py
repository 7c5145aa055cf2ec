"""Composable gradient transformations, which turn gradients into weight updates."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from netcli import ops
from netcli.graph import Node, made_by
from netcli.nn.scope import Scope

UPDATE = "the optimizer's update"  # as the `work` of an origin

Updates = dict[Node, Node]  # by weight
Transform = Callable[[Scope, Updates], Updates]
Number = float | Mapping[str, float]  # one for all weights, or by name with a `default`


def chain(*transforms: Transform) -> Transform:
    return lambda scope, updates: functools.reduce(lambda u, t: t(scope, u), transforms, updates)


def name_of(weight: Node) -> str:
    """Return a weight's name without its prefix, such as `dense_1/weight`."""
    return str(weight.attributes["name"]).removeprefix("weights/")


def is_matrix(weight: Node) -> bool:
    """Return whether `weight` has two axes or more, as kernels and embeddings do."""
    return weight.ndim >= 2


def setting_for(scope: Scope, weight: Node, name: str, number: Number) -> Node:
    """Return the setting that all weights share, or this weight's own if `number` is a map."""
    if not isinstance(number, Mapping):
        return scope.setting(name, number)
    owner = name_of(weight)
    return scope.within(owner).setting(name, number.get(owner, number["default"]))


def map_updates(updates: Updates, change: Callable[[Node, Node], Node]) -> Updates:
    """Apply `change(weight, update)` to each weight, attributing new nodes to its layer."""
    changed = {}
    for weight, update in updates.items():
        with made_by(replace(weight.origin, work=UPDATE)):
            changed[weight] = change(weight, update)
    return changed


def per_weight(function: Callable[..., Node]) -> Callable[..., Transform]:
    """Apply `function(scope, weight, update, **settings)` to each weight, in a scope of its own.

    Each keyword becomes a setting of that name, so two transforms in a chain must not share one.
    """

    def with_numbers(**numbers: Number) -> Transform:
        def change(scope: Scope, weight: Node, update: Node) -> Node:
            settings = {name: setting_for(scope, weight, name, numbers[name]) for name in numbers}
            return function(scope.within(name_of(weight)), weight, update, **settings)

        return lambda scope, updates: map_updates(updates, functools.partial(change, scope))

    return with_numbers


def total(terms: Iterable[Node]) -> Node:
    """Return the sum of all elements of one or more arrays."""
    return functools.reduce(operator.add, map(ops.sum, terms))


def scale_by(factor: Node) -> Transform:
    return lambda scope, updates: map_updates(updates, lambda weight, update: factor * update)


def add_penalties(l1: float, l2: float) -> Transform:
    """Add the gradient of `l1 * sum(abs(w)) + l2 * sum(w ** 2)`, for matrices only."""

    @per_weight
    def penalise(scope: Scope, weight: Node, update: Node, l1: Node, l2: Node) -> Node:
        return update + l1 * ops.sign(weight) + 2 * l2 * weight if is_matrix(weight) else update

    return penalise(l1=l1, l2=l2)


def clip_by_value(limit: float) -> Transform:
    """Clamp each element to `[-limit, limit]`. An infinity is kept, so that it stops the run."""

    @per_weight
    def clip(scope: Scope, weight: Node, update: Node, clip_value: Node) -> Node:
        return ops.where(abs(update) < math.inf, ops.clip(update, -clip_value, clip_value), update)

    return clip(clip_value=limit)


def clip_by_norm(limit: float) -> Transform:
    """Scale all updates so that their global norm is at most `limit` (Pascanu et al., 2013)."""

    def transform(scope: Scope, updates: Updates) -> Updates:
        if not updates:
            return updates
        largest = scope.setting("clip_norm", limit)
        norm = ops.sqrt(total(map_updates(updates, lambda _, update: update * update).values()))
        return scale_by(largest / ops.maximum(norm, largest))(scope, updates)

    return transform
