"""Matching each layer's weights to the arrays in an `init_from` file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netcli.errors import Problem, listed
from netcli.graph import Array, Node
from netcli.interchange.layouts import LAYOUTS, StoredWeight
from netcli.interchange.names import NameMap
from netcli.model import Layer, TrainingStep
from netcli.training.warm_start.source import WarmStartSource

MAX_SUGGESTED = 3


@dataclass(frozen=True)
class Transfer:
    """One layer's weights, and the arrays of the source that they are loaded from."""

    layer: Layer
    source: WarmStartSource
    states: list[Node]
    stored: dict[Node, StoredWeight]  # only the states that the file's layout supports

    @property
    def names(self) -> dict[str, tuple[int, ...]]:
        """The names of the arrays needed from the file, with their required shapes."""
        return {name: each.shape for each in self.stored.values() for name in each.names}

    @property
    def fits(self) -> bool:
        return all(self._shape_of(name) == shape for name, shape in self.names.items())

    def problem(self, unused: Sequence[str]) -> Problem | None:
        """Return why the layer cannot be loaded, or None.

        `unused` lists the file's arrays that no layer needs, which the hint may suggest.
        """
        layer, names = self.layer, self.names
        hint = f"to train it from scratch, write `init_from: {{path: FILE, fresh: [{layer.name}]}}`"
        if len(self.stored) < len(self.states):
            message = f"{layer.name} has no PyTorch equivalent, so its weights cannot be converted"
            return Problem(message, layer.origin.place, help=hint)
        if missing := [name for name in names if name not in self.source.arrays]:
            mismatch = f"no {listed(missing, 'or', most=4)}"
            candidates = [name for name in unused if self._shape_of(name) == names[missing[0]]]
            if candidates := _nearest_names(missing[0], candidates):
                hint = f"if it is {listed(candidates, 'or')} there, map it under `names`; {hint}"
        elif not (mismatch := next(filter(None, map(self._mismatch, names)), "")):
            return None
        message = f"for {layer.name}, {self.source.label} has {mismatch}"
        return Problem(message, layer.origin.place, help=hint)

    def arrays(self) -> dict[str, Array]:
        """Return the layer's weights, converted to netcli's layout."""
        arrays = {}
        for state, each in self.stored.items():
            found = (np.asarray(self.source.arrays[name], state.dtype) for name in each.names)
            arrays[state.attributes["name"]] = np.asarray(each.convert(*found), order="C")
        return arrays

    def _shape_of(self, name: str) -> tuple[int, ...] | None:
        return getattr(self.source.arrays.get(name), "shape", None)

    def _mismatch(self, name: str) -> str:
        array, shape, dtype = self.source.arrays[name], self.names[name], self.states[0].dtype
        if isinstance(array, str):
            return f"{name} as {array}, but weights must be floats of 16, 32 or 64 bits"
        if array.shape != shape:
            return f"{name} in the shape {array.shape}, but this model needs {shape}"
        if not float(np.abs(array).max(initial=0)) <= float(np.finfo(dtype).max):
            return f"a damaged {name}, which is not finite in {dtype}"
        return ""


def layer_transfers(
    training: TrainingStep, source: WarmStartSource, layout: str, names: NameMap
) -> list[Transfer]:
    """Return one transfer for each layer that has weights, however often the layer is used."""
    states: dict[str, dict[str, Node]] = defaultdict(dict)
    for state in training.variables.initialisers:
        section, *path = state.attributes["name"].split("/")
        if section == "weights":
            states[path[0]][".".join(path[1:])] = state
    transfers = []
    for layer in training.layers:
        if not (layer_states := states.pop(layer.name, None)):
            continue
        stored = {
            state: replace(form, names=tuple(names(f"{layer.name}.{x}") for x in form.names))
            for name, state in layer_states.items()
            if (form := LAYOUTS[layout](layer.kind, name, state.shape))
        }
        transfers.append(Transfer(layer, source, list(layer_states.values()), stored))
    return transfers


def _nearest_names(name: str, others: Sequence[str]) -> list[str]:
    """Return the names that share the most dotted parts with `name`. The last part ranks first."""
    parts = name.split(".")

    def distance(other: str) -> tuple[bool, int, str]:
        return not other.endswith(parts[-1]), -len(set(parts) & set(other.split("."))), other

    return sorted(others, key=distance)[:MAX_SUGGESTED]
