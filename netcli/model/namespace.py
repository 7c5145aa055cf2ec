"""Resolves the names in a formula to outputs, inputs and weights."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from netcli.errors import did_you_mean, listed
from netcli.graph import Node
from netcli.nn.op_layers import Value


class UnknownNameError(LookupError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


@dataclass(frozen=True)
class Entry:
    """What a name refers to. `output` is None for a network, as only its uses have outputs."""

    output: Value | None
    members: Mapping[str, Entry] = field(default_factory=dict)  # its items, or its weights
    is_weight: bool = False

    @staticmethod
    def of_layer(output: Value, weights: Mapping[str, Node]) -> Entry:
        return Entry(output, {name: Entry(x, is_weight=True) for name, x in weights.items()})

    def weights_only(self) -> Entry:
        """Return a copy without outputs, which are ambiguous once a network is reused."""
        members = {name: member.weights_only() for name, member in self.members.items()}
        return self if self.is_weight else Entry(None, members)


Namespace = ChainMap[str, Entry]


def look_up(names: Mapping[str, Entry], words: Sequence[str]) -> Value:
    """Return the value of a dotted name, or raise `UnknownName`."""
    entry = Entry(None, names)
    for depth, word in enumerate(words):
        if word not in entry.members:
            owner = ".".join(words[:depth])
            message = f"{owner} has no `{word}`" if owner else f"nothing is named `{word}`"
            known = f"there is {listed(entry.members, most=12) or 'nothing in it'}"
            raise UnknownNameError(message, did_you_mean(word, entry.members) or known)
        entry = entry.members[word]
    if entry.output is None:
        hint = f"call it, as in `{words[0]}(x)`, or name one use of it with `as`"
        raise UnknownNameError(f"the network {words[0]} has an output only where it is used", hint)
    return entry.output
