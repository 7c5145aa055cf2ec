"""A built layer, and the selection of weights by name pattern."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from netcli.errors import Place, did_you_mean, input_error, listed
from netcli.graph import Node, Origin, Shape
from netcli.spec.items import Item


@dataclass(frozen=True, eq=False)
class Layer:
    item: Item
    origin: Origin
    output: Node
    weights: dict[str, Node]  # trainable weights, by their names within the layer
    owners: tuple[str, ...]  # the enclosing network, blocks and residuals
    is_reused: bool  # whether this is a second or later use of a shared network

    @property
    def name(self) -> str:
        return self.origin.layer

    @property
    def kind(self) -> str:
        return self.item.kind

    @property
    def shape(self) -> Shape:
        """The output shape, without the batch axis."""
        return self.output.shape[1:]

    @property
    def parameters(self) -> int:
        return sum(weight.size for weight in self.weights.values())


def names_of(owners: Sequence[str], layer: str, weight: str) -> tuple[str, ...]:
    """Return every name by which a config can select a weight."""
    return (*owners, layer, f"{layer}.{weight}")


def matches(patterns: Iterable[str], names: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def select_weights(pattern: str, layers: Sequence[Layer], place: Place | None) -> list[Node]:
    """Return the weights of the layers, blocks, networks or weights that match a glob pattern."""
    names = {
        weight: names_of(layer.owners, layer.name, own)
        for layer in layers
        for own, weight in layer.weights.items()
    }
    if found := [weight for weight in names if matches([pattern], names[weight])]:
        return found
    known = dict.fromkeys(name for each in names.values() for name in each[:-1])
    hint = did_you_mean(pattern, known) or f"those with weights are {listed(known, most=12)}"
    raise input_error(f"no layer with weights is named `{pattern}`", place, help=hint)
