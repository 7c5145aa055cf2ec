"""A run's frozen backbones. Their weights are held once, and their features computed once."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netcli.backends import Backend
from netcli.data import Field, Split
from netcli.data.memory import ENCODED_FRACTION, Allocator
from netcli.errors import input_error
from netcli.graph import Array
from netcli.model import TrainingStep
from netcli.model.features import Featurizer, room_for_features
from netcli.model.pretrained_layer import Backbone
from netcli.system.ranks import Ranks
from netcli.system.sharded_rows import local_rows

MAX_REMEMBERED_BYTES = 2**28

# The latest run's features by a digest, for the next fold or trial in this process.
_remembered: dict[bytes, Array] = {}


@dataclass
class FrozenBackbones:
    """All the networks of a run share one of these."""

    backbones: dict[str, Backbone] = field(default_factory=dict)  # by key
    given: dict[str, Array] = field(default_factory=dict)  # weights in place of the published ones
    # Each input's rows, and the features that they await, by the key and the rows' identity.
    _sources: dict[tuple[str, int], tuple[Array, Array]] = field(default_factory=dict)
    _is_computed: bool = False

    @staticmethod
    def of(steps: Iterable[TrainingStep]) -> "FrozenBackbones":
        found: dict[str, Backbone] = {}
        for each in (x for step in steps for x in step.forward.backbones.values() if x.is_frozen):
            first = found.setdefault(each.key, each)
            if (first.options, first.input_name) != (each.options, each.input_name):
                message = (
                    f"two members have different frozen layers that are named {each.origin.layer}"
                )
                raise input_error(message, each.origin.place, help="name them apart with `as`")
        return FrozenBackbones(found)

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for each in self.backbones.values() for x in each.network.states)

    def attach(self, split: Split) -> Split:
        """Return the split with room for the features, which `compute` fills in."""
        features = {}
        for key, each in self.backbones.items():
            rows = split.inputs[each.input_name].values
            if (key, id(rows)) not in self._sources:
                room = room_for_features(each, rows, Allocator(ENCODED_FRACTION))
                local_rows(room)[...] = 0
                self._sources[key, id(rows)] = rows, room
            features[key] = Field(self._sources[key, id(rows)][1])
        return replace(split, features=features) if features else split

    def take_weights(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Start from those of `arrays` that are these layers', and return the others."""
        paths = tuple(each.path for each in self.backbones.values())
        self.given |= {name: array for name, array in arrays.items() if name.startswith(paths)}
        return {name: array for name, array in arrays.items() if not name.startswith(paths)}

    @cached_property
    def weights(self) -> dict[str, Array]:
        """They are read-only, so no checkpoint needs a copy of its own."""
        weights: dict[str, Array] = {}
        for network in (each.network for each in self.backbones.values()):
            names = {state.attributes["name"] for state in network.states}
            variables = network.modules.scope.variables
            others = {state.attributes["name"] for state in variables.initialisers} - names
            weights |= variables.initial_arrays(0, self.given, others)
        for array in weights.values():
            array.flags.writeable = False
        return weights

    def compute(self, backend: Backend, ranks: Ranks) -> None:
        if self._is_computed:
            return
        earlier = dict(_remembered)
        _remembered.clear()
        for (key, _), (rows, features) in self._sources.items():
            backbone, own = self.backbones[key], local_rows(features)
            if (digest := self._digest(backbone, local_rows(rows), backend)) in earlier:
                own[...] = earlier[digest]
            else:
                featurizer = Featurizer([backbone], backend, ranks)
                featurizer.compute(backbone, self.weights, rows, np.arange(len(rows)), features)
            if features.nbytes <= MAX_REMEMBERED_BYTES:
                _remembered[digest] = own
        self._is_computed = True

    def _digest(self, backbone: Backbone, rows: Array, backend: Backend) -> bytes:
        fitted, published = backbone.input.model_dump_json(), backbone.network.published
        settings = fitted, backbone.options, published.files, rows.shape, type(backend)
        digest = hashlib.sha256(ascii(settings).encode())
        for array in (rows, *(self.weights[x.attributes["name"]] for x in backbone.network.states)):
            digest.update(array.data)
        return digest.digest()
