"""The rows that a model has seen, as hashes by which they are known in any other source."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from netcli.data.copies import MAX_SAFE_REPEATS, is_among, sorted_distinct
from netcli.data.hashing import cell_keys, mix_into, run_hashes
from netcli.data.rows import Rows
from netcli.readers.column import Column

MIN_FOUND_FRACTION = 0.9  # of the rows that are known by their position
MIN_Z = 4
MIN_CHANGES = 0.25  # of the steps in a run; a steadier one may well occur by chance
STARTS_A_RUN = 8  # runs are stored at so many offsets within their length

_NONE = np.zeros(0, np.uint64)


class Found(NamedTuple):
    """Whether each row was trained on, validated on, and held out for any purpose."""

    trained: np.ndarray
    validated: np.ndarray
    held_out: np.ndarray

    def barred_from(self, split: str) -> np.ndarray:
        """Whether each row would make the split's score flatter."""
        return self.trained | self.validated if split == "test" else self.trained


@dataclass(frozen=True, eq=False)
class Seen:
    """Sorted hashes of the rows that a model learned from, and of those that chose its epoch."""

    trained: np.ndarray = field(default_factory=_NONE.copy)
    validated: np.ndarray = field(default_factory=_NONE.copy)
    run: int = 1  # the consecutive rows in a hash; one token, or one step of a series, says little
    entity: str = ""  # a column that decides the target, so that its values count as seen too
    entities: np.ndarray = field(default_factory=_NONE.copy)  # the hashes of those values
    chance: float = 0.0  # that a new row equals a seen one; a source must have many more to count
    # Where most rows repeat by chance, a hash covers the row's position too. Then only a source
    # with nearly all of them in their places is taken to hold them.
    by_position: bool = False
    is_inherited: bool = False  # whether it includes the rows of an earlier model
    # Like `trained` and `entities`, for the held-out fractions, which a refit learns from too.
    held_out: np.ndarray = field(default_factory=_NONE.copy)
    held_out_entities: np.ndarray = field(default_factory=_NONE.copy)

    def adding(
        self, rows: Rows, hashes: np.ndarray, trained: np.ndarray, validated: np.ndarray
    ) -> "Seen":
        """Add the rows at these indices. `hashes` are those of all `rows`."""

        keys = self._keys(rows, hashes)

        def union(old: np.ndarray, part: np.ndarray) -> np.ndarray:
            new = self._telling_runs(keys[part]) if self.run > 1 else keys[part]
            return sorted_distinct(np.append(old, new))

        return replace(
            self, trained=union(self.trained, trained), validated=union(self.validated, validated)
        )

    def after_refit(self) -> "Seen":
        trained = sorted_distinct(np.append(self.trained, self.held_out))
        entities = sorted_distinct(np.append(self.entities, self.held_out_entities))
        return replace(self, trained=trained, entities=entities)

    def including(self, earlier: "Seen") -> "Seen":
        """Add what an earlier model has seen, if that was hashed in the same way."""
        if earlier.run != self.run or earlier.by_position or self.by_position:
            return self
        trained = sorted_distinct(np.append(self.trained, earlier.trained))
        validated = sorted_distinct(np.append(self.validated, earlier.validated))
        return replace(self, trained=trained, validated=validated, is_inherited=True)

    def with_entities(self, column: Column) -> "Seen":
        keys = cell_keys(column)[~column.with_na_missing().missing]
        return replace(self, entity=column.name, entities=sorted_distinct(keys))

    def find(self, rows: Rows, hashes: np.ndarray) -> Found:
        keys = self._keys(rows, hashes)
        is_trained = self._find(keys, self.trained)
        for column in rows.named(self.entity):
            is_trained |= is_among(cell_keys(column), self.entities)
        return Found(is_trained, self._find(keys, self.validated), self._find(keys, self.held_out))

    def _find(self, keys: np.ndarray, known: np.ndarray) -> np.ndarray:
        if self.run > 1:
            starts = np.cumsum(is_among(run_hashes(keys, self.run), known))
            return np.asarray(starts > np.append(np.zeros(self.run, int), starts)[: len(starts)])
        is_found, expected = is_among(keys, known), self.chance * len(keys)
        needed = expected + MIN_Z * math.sqrt(expected * (1 - self.chance))
        if self.by_position:
            needed = MIN_FOUND_FRACTION * len(known)
        return np.asarray(is_found & (is_found.sum() >= needed))

    def _keys(self, rows: Rows, hashes: np.ndarray) -> np.ndarray:
        return mix_into(hashes.copy(), rows.source_indices) if self.by_position else hashes

    def _telling_runs(self, hashes: np.ndarray) -> np.ndarray:
        """Return hashes of runs of these rows, without those that could occur by chance."""
        if (last := len(hashes) - self.run) < 0:
            return _NONE
        starts = np.append(np.arange(0, last, -(-self.run // STARTS_A_RUN)), last)
        changes = np.append(0, np.cumsum(hashes[1:] != hashes[:-1]))
        starts = starts[changes[starts + self.run - 1] - changes[starts] >= MIN_CHANGES * self.run]
        runs = run_hashes(hashes, self.run)
        ordered, chosen = np.sort(runs), runs[starts]
        counts = ordered.searchsorted(chosen, "right") - ordered.searchsorted(chosen)
        return np.asarray(chosen[counts <= MAX_SAFE_REPEATS])
