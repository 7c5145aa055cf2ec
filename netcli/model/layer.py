"""A layer as it was built, and how a config picks some out by name."""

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
    weights: dict[str, Node]  # the learned ones, by their own names
    owners: tuple[str, ...]  # the blocks and residuals that it is in, within any network
    is_reused: bool  # it is in a network that has been used before

    @property
    def name(self) -> str:
        return self.origin.layer

    @property
    def kind(self) -> str:
        return self.item.kind

    @property
    def shape(self) -> Shape:
        """Of one row."""
        return self.output.shape[1:]

    @property
    def parameters(self) -> int:
        return sum(weight.size for weight in self.weights.values())


def names_of(owners: Sequence[str], layer: str, weight: str) -> tuple[str, ...]:
    """All that a config can call a weight by."""
    return (*owners, layer, f"{layer}.{weight}")


def matches(patterns: Iterable[str], names: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def selected(pattern: str, layers: Sequence[Layer], place: Place | None) -> list[Node]:
    """The weights of a layer, a block or a network, or one weight. `*` stands for any text."""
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
