"""What ties a table's rows together, so that a split of random rows would be too easy a test."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from netcli.data.copies import (
    MAX_SAFE_REPEATS,
    chance_of_equal,
    count_distinct,
    number_copies,
    repeat_by_chance,
    with_copies,
)
from netcli.data.drift import TimeIndex, find_drift
from netcli.data.entities import Entity, entity_codes, find_entity
from netcli.data.hashing import input_keys, row_hashes
from netcli.data.naming import Naming
from netcli.data.outcomes import outcomes_of
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.readers.column import Column, sample_indices

ENTITY_REASON = "it names what several rows have in common"
MAX_KEYS, MAX_KEYED_ROWS = 100, 10_000  # enough to judge how often rows are equal by chance


@dataclass(frozen=True)
class Structure:
    """The copies among the rows, the entity that has several, and the dates that they drift by."""

    rows: Rows
    schema: Schema
    images: Collection[str]  # the inputs that hold their paths
    entity: Entity | None = None
    drift: TimeIndex | None = None

    def with_entity_and_drift(self) -> "Structure":
        """Search for both. An entity that is only a name stops being an input."""
        if not self.rows.layout or not self.schema.columns:
            return self
        rows = self.rows
        if self.copies is not None:  # take the first of each
            rows = rows.take(
                np.flatnonzero(np.diff(np.maximum.accumulate(self.copies), prepend=-1))
            )
        outcomes = list(outcomes_of(rows, self.schema.targets))
        inputs = [
            x for x in rows.columns if self._is_input(x.name) and self._kind(x.name) != "image"
        ]
        columns = [*inputs, *rows.ids, *rows.unused]
        entity = find_entity([x for x in columns if self._kind(x.name) != "date"], inputs, outcomes)
        if entity and self._is_to_be_learned(entity, inputs):
            entity = None
        others = [x for x in inputs if not entity or x.name != entity.name]  # ids may count up
        drift = find_drift(columns, self.schema.date_formats, others, outcomes)
        found = replace(self, entity=entity, drift=drift)
        if not entity or not self._is_only_a_name(entity) or len(inputs) == 1:
            return found._sharing_hashes_with(self)
        schema = self.schema.with_id(entity.name, ENTITY_REASON)
        return replace(found, rows=schema.select(self.rows), schema=schema)

    def _sharing_hashes_with(self, other: "Structure") -> "Structure":
        vars(self).update({x: getattr(other, x) for x in ("hashes", "_distinct", "copies")})
        return self

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.rows, self.images)

    @cached_property
    def by_chance(self) -> bool:
        """Whether some rows are equal, and are so by chance."""

        def chance() -> float:
            some = self.rows.take(sample_indices(len(self.rows), MAX_KEYED_ROWS))
            if self.images or any(self._kind(x.name) == "text" for x in some.columns):
                return 0.0
            return math.prod(
                map(chance_of_equal, islice(input_keys(_by_element(some), ()), MAX_KEYS))
            )

        outcomes = outcomes_of(self.rows, self.schema.targets)
        return repeat_by_chance(self.hashes, self._distinct, outcomes, chance)

    @property
    def is_coarse(self) -> bool:
        """Whether so many are equal by chance that new rows will be too. None count as copies."""
        return self._distinct * MAX_SAFE_REPEATS <= len(self.rows) and self.by_chance

    @cached_property
    def _distinct(self) -> int:
        return count_distinct(self.hashes)

    @cached_property
    def copies(self) -> np.ndarray | None:
        """A number for each row, which its copies share; None if there are none."""
        if self._distinct == len(self.rows) or self.is_coarse:
            return None
        return number_copies(self.hashes)

    @cached_property
    def entities(self) -> np.ndarray | None:
        """A number for each row, which its copies and the other rows of its entity share."""
        if not self.entity:
            return self.copies
        return self.with_copies(entity_codes(self.rows.column(self.entity.name)))

    def with_copies(self, groups: np.ndarray) -> np.ndarray:
        is_linked = self.copies is not None and not self.by_chance
        return with_copies(groups, self.copies if is_linked else None)

    def _kind(self, name: str) -> str:
        return found.spec.type.kind if (found := self.schema.columns.get(name)) else ""

    def _is_input(self, name: str) -> bool:
        return name in self.schema.columns and self.schema.columns[name].role == "input"

    def _is_asked(self, name: str) -> bool:
        return self._is_input(name) and self.schema.columns[name].is_asked

    def _is_to_be_learned(self, entity: Entity, inputs: Sequence[Column]) -> bool:
        """Whether the model is meant for the entities that it knows."""
        if not self._is_input(entity.name) or entity.is_content:
            return False
        is_alone = len(inputs) == 1 and not self.images and entity.naming is not Naming.ENTITY
        has_options = self.schema.columns[entity.name].spec.has_options
        return (
            is_alone or has_options or (self._is_asked(entity.name) and not entity.decides_target)
        )

    def _is_only_a_name(self, entity: Entity) -> bool:
        is_name = entity.naming > Naming.NONE or self._kind(entity.name) == "category"
        is_name = is_name and not entity.is_content
        return is_name and self._is_input(entity.name) and not self._is_asked(entity.name)


def _by_element(rows: Rows) -> Rows:
    """Return the rows with each array as columns, one for each of its elements."""

    def columns(array: np.ndarray) -> list[Column]:
        elements = array.reshape(len(array), -1).T
        return [Column.from_array(elements[at]) for at in sample_indices(len(elements), MAX_KEYS)]

    inputs = {name: x if isinstance(x, list) else columns(x) for name, x in rows.inputs.items()}
    return replace(rows, inputs={**inputs})
