"""What a name means where a formula says it: an output, an input, or a layer's weight."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from netcli.errors import did_you_mean, listed
from netcli.graph import Node
from netcli.nn.op_layers import Value


class UnknownName(LookupError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


@dataclass(frozen=True)
class Entry:
    """`output` is None for a network, which has one only where it is used."""

    output: Value | None
    members: Mapping[str, Entry] = field(default_factory=dict)  # its items, or its weights
    is_weight: bool = False

    @staticmethod
    def of_layer(output: Value, weights: Mapping[str, Node]) -> Entry:
        return Entry(output, {name: Entry(x, is_weight=True) for name, x in weights.items()})

    def weights_only(self) -> Entry:
        """Of a network that is used again, whose outputs are then ambiguous."""
        members = {name: member.weights_only() for name, member in self.members.items()}
        return self if self.is_weight else Entry(None, members)


Namespace = ChainMap[str, Entry]


def look_up(names: Mapping[str, Entry], words: Sequence[str]) -> Value:
    """The value of a dotted name."""
    entry = Entry(None, names)
    for depth, word in enumerate(words):
        if word not in entry.members:
            owner = ".".join(words[:depth])
            message = f"{owner} has no `{word}`" if owner else f"nothing is named `{word}`"
            known = f"there is {listed(entry.members, most=12) or 'nothing in it'}"
            raise UnknownName(message, did_you_mean(word, entry.members) or known)
        entry = entry.members[word]
    if entry.output is None:
        hint = f"call it, as in `{words[0]}(x)`, or name one use of it with `as`"
        raise UnknownName(f"the network {words[0]} has an output only where it is used", hint)
    return entry.output
