"""Computing the outputs of pretrained backbones, apart from the layers that read them."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netcli.backends import Arrays, Backend, Executable
from netcli.data import Field, Split
from netcli.data.memory import blocks
from netcli.graph import Array, DType, Program, Shape
from netcli.model.index_errors import run_checked
from netcli.model.lengths import MIN_SAVED_TOKENS
from netcli.model.pretrained_layer import ROWS_NAME, Backbone
from netcli.model.programs import inference_program
from netcli.readers.table import Allocate
from netcli.system.progress import ProgressBar
from netcli.system.ranks import SINGLE_PROCESS, Ranks
from netcli.system.sharded_rows import ShardedRows, local_rows, map_shards

BATCH_TOKENS, BATCH_VALUES, MAX_BATCH_ROWS = 512, 2**19, 64
MIN_LENGTH = 16  # lengths double from here, so that every command finds the same kernels
MAX_KNOWN_VALUES = 2**23  # of earlier rows, which a report or an explanation asks for many times
MAX_LOADED = 2  # shapes of a backbone; each holds its own packed copy of the weights


class _Group(NamedTuple):
    """Rows that are computed in batches of one shape."""

    shape: Shape
    indices: Array


class Featurizer:
    """Runs backbones on rows of similar length. Equal rows are computed once."""

    def __init__(
        self,
        backbones: Sequence[Backbone],
        backend: Backend,
        ranks: Ranks = SINGLE_PROCESS,
        has_fixed_weights: bool = False,
        has_lone_rows: bool = False,
    ) -> None:
        """`has_fixed_weights` promises the same ones in every call, so earlier work still holds.

        With `has_lone_rows`, a few rows get a program of their own rather than a whole batch.
        """
        self.backbones, self._backend, self._ranks = backbones, backend, ranks
        self._has_fixed_weights, self._has_lone_rows = has_fixed_weights, has_lone_rows
        self._programs: dict[tuple[str, Shape, DType], Program] = {}
        self._loaded: dict[Program, Executable] = {}  # the most recently used last
        self._known: dict[str, dict[bytes, Array]] = defaultdict(dict)  # by key and row's digest

    def add_features(self, weights: Arrays, split: Split) -> Split:
        """Return the split with the features that it lacks, computed for its own rows alone."""
        features = dict(split.features)
        for each in (each for each in self.backbones if each.key not in features):
            rows = split.inputs[each.input_name].values
            values = room_for_features(each, rows, np.zeros)
            self.compute(each, weights, rows, split.positions, values)
            features[each.key] = Field(values)
        return replace(split, features=features)

    def compute(
        self, backbone: Backbone, weights: Arrays, rows: Array, positions: Array, features: Array
    ) -> None:
        """Write the features of `rows[positions]` to `features[positions]`.

        If the rows are sharded, each rank computes those that it holds, alone.
        """
        if isinstance(rows, ShardedRows):
            start, stop = rows.bounds[self._ranks.index :][:2]
            if len(own := positions[(start <= positions) & (positions < stop)] - start):
                alone = Featurizer([backbone], self._backend)
                alone._programs = self._programs
                alone.compute(backbone, weights, rows.local, own, local_rows(features))
            return
        known, digests = self._known[backbone.key], _digests(rows, positions)
        if new := {x: at for x, at in zip(digests, positions, strict=True) if x not in known}:
            found = self._features(backbone, weights, rows, np.array([*new.values()]))
            known |= zip(new, found, strict=True)
        for position, digest in zip(positions, digests, strict=True):
            features[position] = known[digest]
        if not self._has_fixed_weights or len(known) * math.prod(backbone.shape) > MAX_KNOWN_VALUES:
            known.clear()
        if not self._has_fixed_weights:
            self._loaded.clear()  # which frees their memory for training

    def _features(
        self, backbone: Backbone, weights: Arrays, rows: Array, positions: Array
    ) -> Array:
        """Ranks take the batches in turn."""
        found = np.zeros((len(positions), *backbone.shape), backbone.dtype)
        with ProgressBar(
            desc=backbone.origin.layer, total=len(positions), unit="row", delay=1
        ) as bar:
            for (size, *shape), indices in self._groups(backbone, rows, positions):
                key = backbone.key, (size, *shape), rows.dtype
                if key not in self._programs:
                    self._programs[key] = inference_program([backbone.features_of(*key[1:])])
                is_set_up = self._has_fixed_weights and self._programs[key] in self._loaded
                for number, start in enumerate(range(0, len(indices), size)):
                    own = indices[start : start + size]
                    if number % self._ranks.count == self._ranks.index:
                        batch = rows[np.resize(positions[own], size), : shape[0]]
                        arrays = {**weights, ROWS_NAME: np.ascontiguousarray(batch)}
                        found[own] = self._run(self._programs[key], arrays, is_set_up)[: len(own)]
                        is_set_up = True
                    self._ranks.check_interrupts()
                    bar.update(len(own))
        self._ranks.all_reduce_sum(found.reshape(-1))
        return found

    def _groups(self, backbone: Backbone, rows: Array, positions: Array) -> Iterator[_Group]:
        def group(shape: Shape, size: int, indices: Array) -> _Group:
            is_few = self._has_lone_rows and 2 * len(indices) <= size
            return _Group((1 if is_few else max(1, min(size, MAX_BATCH_ROWS)), *shape), indices)

        if backbone.input.token_counts(rows[:0]) is None:
            yield group(
                rows.shape[1:], BATCH_VALUES // math.prod(rows.shape[1:]), np.arange(len(positions))
            )
            return
        counts = backbone.input.token_counts(rows[positions])
        assert counts is not None
        length, shorter = MIN_LENGTH, -1
        while shorter < counts.max():
            length = min(length, rows.shape[1])
            indices = np.flatnonzero((shorter < counts) & (counts <= length))
            if length >= counts.max() or len(indices) * length >= MIN_SAVED_TOKENS:
                yield group((length,), BATCH_TOKENS // length, indices)
                shorter = length
            length *= 2

    def _run(self, program: Program, arrays: Arrays, is_set_up: bool) -> Array:
        executable = self._loaded.pop(program, None) or self._backend.compile([program])[0]
        self._loaded[program] = executable
        if len(self._loaded) > (MAX_LOADED * len(self.backbones) if self._has_fixed_weights else 1):
            del self._loaded[next(iter(self._loaded))]
        return run_checked(executable, program, arrays, is_set_up)[0]


def room_for_features(backbone: Backbone, rows: Array, allocate: Allocate) -> Array:
    """Return an array for the features of `rows`, which is sharded if they are."""
    return map_shards(rows, lambda own: allocate((len(own), *backbone.shape), backbone.dtype.type))


def _digests(rows: Array, positions: Array) -> list[bytes]:
    return [
        hashlib.sha256(row).digest()
        for block in blocks(len(positions), rows[0].size)
        for row in rows[positions[block]]
    ]
