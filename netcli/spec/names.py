"""Assigns names to outputs, and checks the names that formulas use."""

import keyword
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from netcli.errors import Place, Problem, did_you_mean, input_error, listed
from netcli.graph import registry
from netcli.nn import LAYERS
from netcli.spec.formula import CONSTANTS, Formula, dotted
from netcli.spec.located import Located

RESERVED = {"x": "the input", "y": "the target", "batch": "the batch size", "_": "the last output"}


def is_valid_name(name: str) -> bool:
    """Return whether `name` can be used in a formula."""
    return name.isidentifier() and not keyword.iskeyword(name)


def validate_name(name: object, place: Place | None) -> str:
    if not isinstance(name, str) or not is_valid_name(name):
        hint = "use letters, digits and `_`, start with a letter, and avoid words like `in` or `if`"
        raise input_error(f"`{name}` cannot be a name", place, help=hint)
    if name in RESERVED:
        raise input_error(f"`{name}` already means {RESERVED[name]}", place, help="choose another")
    return str(name)


@dataclass
class Names:
    """The output names in one list of items: the model, or one use of a block or a network."""

    outer: Collection[str] | None  # names from enclosing scopes; None if not yet known
    places: dict[str, Place | None] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def visible(self) -> list[str] | None:
        return None if self.outer is None else [*self.places, *self.outer]

    def add(self, kind: str, chosen: Located | None, place: Place | None) -> str:
        """Register an item and return its name: `chosen`, or by default one such as `dense_2`.

        Items with a chosen name are counted too, so that naming one does not rename the others.
        """
        self.counts[kind] += 1
        name = f"{kind}_{self.counts[kind]}"
        if chosen:
            name, place = validate_name(chosen.plain(), chosen.place), chosen.place
        if name in self.places:
            first = self.places[name]
            label = f"first given on line {first.line}" if first and first.line else ""
            raise input_error(f"the name `{name}` is taken", place, label=label, help="change one")
        self.places[name] = place
        return name

    def unknown_in(self, formula: Formula, networks: Collection[str]) -> Iterator[Problem]:
        """Yield a problem for each unknown function or name in `formula`."""
        functions = [*networks, "grad", *registry]
        for call in formula.calls():
            if (name := dotted(call.func)[0]) not in functions:
                hint = _function_hint(name, functions)
                message = f"there is no op or network `{name}`"
                yield from formula.error(call.func, message, help=hint).problems
        if self.outer is None:
            return
        for part in formula.names():
            tables = (self.places, self.outer, networks, RESERVED, CONSTANTS)
            if not any(part.id in table for table in tables):
                known = ["x", *(self.visible or ())]
                label = f"the names so far are {listed(known, most=12)}"
                hint = did_you_mean(part.id, known) or _value_hint(part.id)
                yield from formula.error(
                    part, f"nothing is named `{part.id}`", label, hint
                ).problems


def _function_hint(name: str, functions: Collection[str]) -> str:
    if name in LAYERS:
        return f"`{name}` is a layer: make it an item, and name its output with `as`"
    ours = {"mae": "l1_loss"}.get(name, f"{name}_loss")
    return did_you_mean(ours if ours in functions else name, functions) or "`netcli ops` lists them"


def _value_hint(name: str) -> str:
    if name in registry:
        return f"`{name}` is an op: call it, as in `{name}(...)`"
    return f"name an earlier item of this list with `as: {name}`; text needs quotes, as in '{name}'"
