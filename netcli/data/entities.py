"""Finding a column that names an entity, such as a patient, whose rows are alike.

A model that has seen some of those rows can recognise the others, so they must share a split.
Likeness is the intraclass correlation: 1 if the rows of an entity agree, and 0 if they are no more
alike than any others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netcli.data.naming import Naming, names_items
from netcli.data.outcomes import standard_scores
from netcli.encoders.numeric import is_mostly_numbers
from netcli.encoders.words import mean_words
from netcli.readers.column import SAMPLE_SIZE, Column, sample_indices

MAX_SAMPLED_ROWS = 30_000
MAX_ROWS_FOR_FRACTIONS = 100_000  # in more, a column of fractions is not searched for repeats
MAX_INPUTS = 20
MIN_SENTENCE_WORDS = 5
MIN_NAMED, MIN_FEW, MIN_MANY = 5, 8, 20  # entities
MAX_SMALL = 25  # rows that share the average row's value; with more, it may well be a category
MAX_FRACTION = 0.1  # of the rows in one entity, unless all are about as large
SLIGHT, SOME, STRONG, DECISIVE = 0.05, 0.25, 0.5, 0.9  # likeness
MIN_Z = {Naming.ENTITY: 2, Naming.ID: 3, Naming.NONE: 5, Naming.CATEGORY: 5}


@dataclass(frozen=True)
class Entity:
    name: str
    naming: Naming
    likeness: float  # in the target
    size: float
    is_content: bool  # whether its values are sentences, which a model can learn from

    @property
    def decides_target(self) -> bool:
        return self.likeness >= DECISIVE


def find_entity(
    candidates: Sequence[Column], inputs: Sequence[Column], outcomes: Sequence[np.ndarray]
) -> Entity | None:
    """Return the likeliest of `candidates`. The rows must hold no copies, as those are alike."""
    found = [x for column in candidates if (x := _as_entity(column, inputs, outcomes))]
    if any(names_items(column.name) for column in candidates):
        # Ratings or purchases: the model is for the users and the items that it knows.
        found = [entity for entity in found if entity.likeness >= STRONG]

    def rank(entity: Entity) -> tuple[float, ...]:
        """A household outranks the people in it, and they outrank what merely describes them."""
        likeness = 0 if entity.naming is Naming.ENTITY else round(entity.likeness, 1)
        return entity.naming, likeness, entity.size

    return max(found, key=rank, default=None)


def entity_codes(column: Column) -> np.ndarray:
    """Number the entities from 0. A row that names none is its own."""
    return np.asarray(np.unique(_keys(column), return_inverse=True, equal_nan=False)[1])


@dataclass(frozen=True)
class _Runs:
    """Some rows, ordered so that those with one key are neighbours."""

    rows: np.ndarray
    is_same: np.ndarray  # whether each has the key of the next
    scale: float  # how many of a key's rows each stands for
    is_quantity: bool  # if so, neighbouring keys are alike as well, and only the excess counts

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(np.flatnonzero(~self.is_same), prepend=-1, append=len(self.is_same))

    @property
    def evidence(self) -> int:
        """How many pairs of rows a likeness rests on."""
        pairs = int(self.is_same.sum())
        return min(pairs, len(self.sizes)) if self.is_quantity else pairs

    def likeness(self, values: np.ndarray) -> float:
        if values.dtype.kind == "f":
            scores = standard_scores(values)
            near = scores.var() - np.diff(scores) ** 2 / 2
        elif unequal := 1 - np.square(np.bincount(values) / len(values)).sum():
            near = 1 - (np.diff(values) != 0) / unequal
        else:
            return 0.0
        others = near[~self.is_same].mean() if self.is_quantity else 0
        return float(near[self.is_same].mean() - max(others, 0))


def _as_entity(
    column: Column, inputs: Sequence[Column], outcomes: Sequence[np.ndarray]
) -> Entity | None:
    some = column.sample()
    is_content = not _holds_numbers(some) and mean_words(some.factorize()[0]) >= MIN_SENTENCE_WORDS
    naming = Naming.ENTITY if is_content else Naming.of(column.name)
    if not (runs := _sample_runs(column, some, naming)) or len(runs.sizes) < MIN_NAMED:
        return None
    sizes, chance = runs.sizes, MIN_Z[naming] / math.sqrt(runs.evidence)
    own = max((runs.likeness(outcome[runs.rows]) for outcome in outcomes), default=0)
    size = runs.scale * (sizes @ sizes) / len(runs.rows)

    def in_inputs() -> list[float]:
        others = [x.take(runs.rows) for x in inputs[:MAX_INPUTS] if x.name != column.name]
        values = (x.numbers if _holds_numbers(x) else x.factorize()[1] for x in others)
        return sorted(map(runs.likeness, values)) or [0.0]

    if naming is Naming.ENTITY:
        needed = max(SLIGHT, chance)
        is_entity = own >= needed or (not is_content and np.mean(in_inputs()) >= needed)
    elif len(sizes) < MIN_FEW or sizes.max() > max(MAX_FRACTION * sizes.sum(), 3 * sizes.mean()):
        is_entity = False
    else:
        alone, recognised = _needed_likeness(naming, len(sizes) >= MIN_MANY, size <= MAX_SMALL)
        chance = min(chance, DECISIVE) if runs.is_same.sum() > 100 else chance
        is_entity = own >= max(alone, chance) or (
            own >= max(recognised, chance) and np.mean(in_inputs()[-2:]) >= STRONG
        )
    return Entity(column.name, naming, own, size, is_content) if is_entity else None


def _needed_likeness(naming: Naming, are_many: bool, are_small: bool) -> tuple[float, float]:
    """Return the likeness in the target that makes an entity: alone, and with alike inputs."""
    if naming is Naming.CATEGORY or not are_many:
        return math.inf, math.inf if naming is Naming.CATEGORY and not are_many else DECISIVE
    if naming is Naming.ID:
        return (SOME, SOME) if are_small else (DECISIVE, STRONG)
    return (DECISIVE, STRONG) if are_small else (math.inf, DECISIVE)


def _sample_runs(column: Column, some: Column, naming: Naming) -> _Runs | None:
    """Sample rows, or else whole entities if those are many. Return None if no key repeats."""
    is_quantity = naming <= Naming.NONE and _holds_numbers(some)
    if is_quantity and len(column) > MAX_ROWS_FOR_FRACTIONS and (some.numbers % 1 > 0).any():
        return None
    if len(np.unique(_keys(some))) < len(some) / 4:
        rows = sample_indices(len(column), MAX_SAMPLED_ROWS // 3)
        keys, scale = _keys(column.take(rows)), len(column) / len(rows)
    else:
        keys, scale = _keys(column), 1.0
        keys = keys[rows := _rows_of_some_keys(keys)]
    present = np.flatnonzero(~np.isnan(keys))
    # In the file's order, rows with one key would be alike wherever the file is sorted.
    shuffled = np.random.default_rng(0).bit_generator.random_raw(len(present))
    order = present[np.lexsort((shuffled, keys[present]))]
    is_same = np.diff(keys[order]) == 0
    return _Runs(rows[order], is_same, scale, is_quantity) if is_same.any() else None


def _rows_of_some_keys(keys: np.ndarray) -> np.ndarray:
    """Return the rows whose keys lie in three ranges."""
    if len(keys) <= MAX_SAMPLED_ROWS:
        return np.arange(len(keys))
    starts, width = np.array([0.1, 0.4, 0.7]), MAX_SAMPLED_ROWS / len(keys) / 3
    some = keys[sample_indices(len(keys), SAMPLE_SIZE)]
    bounds = np.nanquantile(some, [starts, np.minimum(starts + width, 1)], method="lower")
    return np.flatnonzero(np.any([(keys >= low) & (keys <= high) for low, high in bounds.T], 0))


def _holds_numbers(column: Column) -> bool:
    return not column.cells.has_words or is_mostly_numbers(column.sample())


def _keys(column: Column) -> np.ndarray:
    """Return numbers as they are, unless they would lose digits, or else codes. NaN is missing."""
    if _holds_numbers(column) and not (column.has_spelling and (column.numbers > 2**53).any()):
        return column.numbers
    return np.where(column.with_na_missing().missing, np.nan, column.factorize()[1])
