"""Finding a column that names an entity, such as a patient, whose rows are alike.

A model that has seen some of those rows can recognise the others, so they must share a split.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from netcli.data.hashing import mix_into
from netcli.data.outcomes import name_words, standard_scores
from netcli.encoders.numeric import is_mostly_numbers
from netcli.readers.column import SAMPLE_SIZE, Column

MAX_SAMPLED_ROWS = 30_000
MAX_ROWS_FOR_FRACTIONS = 100_000  # in more, a column of fractions is not searched for repeats
MAX_FEATURES = 10
# Unless its name says otherwise, a column is a category if the average row shares its value with
# more rows than this, or if one value has more than this fraction of them.
MAX_SIZE, MAX_FRACTION = 25, 0.1
# The intraclass correlations at which an entity matters more than all else, and decides the target.
MIN_OWN_TARGET, DECISIVE = 0.5, 0.9

_ID = "id|ids|key|no|nr|num|number|code|uuid|guid|ref|name|nbr|#"
_ENTITY = re.compile(
    rf"(?:.* )?(?:(?:{_ID}) )?(?:patient|subject|subj|participant|respondent|person|individual|"
    r"household|hh|family|customer|cust|client|user|account|member|employee|student|child|mother|"
    r"donor|speaker|author|writer|player|driver|borrower|policyholder|owner|visitor|guest|animal|"
    rf"device|machine|vehicle|session|lesion|specimen|pid|uid|mrn)(?: ?(?:{_ID}))?"
)
_CATEGORY = re.compile(
    r"\b(?:zip|post(?:al|code)?|zipcode|city|town|county|state|country|region|district|area|"
    r"neighbou?rhood|dep(?:t|artment)|store|shop|branch|brand|model|species|breed|genre|category|type|class|role)\b"
)
_ITEM = re.compile(rf"(?:item|product|movie|film|song|track|book|sku|article)(?: ?(?:{_ID}))?")


class Naming(IntEnum):
    """How strongly a column's name says that it names an entity."""

    NONE = 0
    ID = 1
    ENTITY = 2

    @staticmethod
    def of(name: str) -> "Naming":
        words = " ".join(name_words(name))
        if words == "id" or _ENTITY.fullmatch(words):
            return Naming.ENTITY
        return Naming.ID if re.search(r"(?:\bid|\bkey|uid)\b|^id", words) else Naming.NONE


# By naming: the fewest entities, the least intraclass correlation, and its least z-score.
_NEEDS = {Naming.ENTITY: (8, 0.05, 2), Naming.ID: (20, 0.25, 3), Naming.NONE: (30, 0.5, 5)}


@dataclass(frozen=True)
class Entity:
    name: str
    naming: Naming
    likeness: float  # the intraclass correlation of the target
    mean_size: float

    @property
    def decides_target(self) -> bool:
        return self.likeness >= DECISIVE


def find_entity(
    candidates: Sequence[Column], inputs: Sequence[Column], outcomes: Sequence[np.ndarray]
) -> Entity | None:
    """Return the likeliest of `candidates`. The rows must hold no copies, as those are alike."""
    found = [x for column in candidates if (x := _as_entity(column, inputs, outcomes))]
    if any(_ITEM.fullmatch(" ".join(name_words(column.name))) for column in candidates):
        # Ratings or purchases: the model is for the users and the items that it knows.
        found = [entity for entity in found if entity.likeness >= MIN_OWN_TARGET]

    def rank(entity: Entity) -> tuple[float, ...]:
        """A household outranks the people in it, and they outrank what merely describes them."""
        likeness = 0 if entity.naming is Naming.ENTITY else round(entity.likeness, 1)
        return entity.naming, likeness, entity.mean_size

    return max(found, key=rank, default=None)


def entity_codes(column: Column) -> np.ndarray:
    """Number the entities from 0. A row that names none is its own."""
    keys = np.where(column.with_na_missing().missing, np.nan, _keys(column))
    return np.asarray(np.unique(keys, return_inverse=True, equal_nan=False)[1])


def _as_entity(
    column: Column, inputs: Sequence[Column], outcomes: Sequence[np.ndarray]
) -> Entity | None:
    naming = Naming.of(column.name)
    if not _may_be_entity(column, naming):
        return None
    min_count, min_likeness, min_z = _NEEDS[naming]
    rows, keys = _sorted_sample(column)
    is_same = keys[1:] == keys[:-1]
    pairs, count = int(is_same.sum()), len(rows) - int(is_same.sum())
    if not pairs or count < min_count * len(rows) / len(column):
        return None
    sizes = np.diff(np.flatnonzero(~is_same), prepend=-1, append=len(is_same))
    if naming is not Naming.ENTITY and sizes @ sizes / len(rows) > MAX_SIZE:
        if naming is Naming.NONE or sizes.max() > MAX_FRACTION * len(column):
            return None
        min_likeness = DECISIVE
    # Neighbouring values of a quantity are alike as well. Those of a code are not.
    is_quantity = naming is Naming.NONE and _holds_numbers(column)

    def likeness(values: np.ndarray) -> float:
        near = _correlations(values)
        others = near[~is_same].mean() if is_quantity and count > 1 else 0
        return float(near[is_same].mean() - max(others, 0))

    own = evidence = max((likeness(outcome[rows]) for outcome in outcomes), default=0)
    if naming is Naming.ENTITY and (features := list(_numbers(inputs, column, rows))):
        evidence = max(own, float(np.mean(list(map(likeness, features)))))
    is_alike = evidence >= max(
        min_likeness, min_z / math.sqrt(min(pairs, count) if is_quantity else pairs)
    )
    return Entity(column.name, naming, own, len(rows) / count) if is_alike else None


def _may_be_entity(column: Column, naming: Naming) -> bool:
    """Rule out most columns by their name and a few of their cells."""
    if naming is Naming.ENTITY:
        return True
    if _CATEGORY.search(" ".join(name_words(column.name))):
        return False
    if naming is Naming.ID:
        return True
    some = column.sample()
    if len(column) > MAX_ROWS_FOR_FRACTIONS and (some.numbers % 1 > 0).any():
        return False
    distinct, fewest = len(np.unique(_keys(some))), len(column) / MAX_SIZE
    if distinct == len(column):
        return False
    return distinct >= 0.7 * fewest * -math.expm1(-len(some) / fewest)  # as many would show


def _holds_numbers(column: Column) -> bool:
    return not column.cells.has_words or is_mostly_numbers(column.sample())


def _keys(column: Column) -> np.ndarray:
    """Return numbers as they are, unless they would lose digits; and otherwise codes."""
    if not _holds_numbers(column):
        return column.factorize()[1]
    numbers = column.numbers
    return column.factorize()[1] if column.has_spelling and (numbers > 2**53).any() else numbers


def _sorted_sample(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return all the rows of some entities, with their keys, in order of those."""
    keys = _keys(column)
    is_taken = ~np.isnan(keys) & ~column.with_na_missing().missing
    if len(keys) > MAX_SAMPLED_ROWS and is_taken.any():
        starts, width = np.array([0.1, 0.4, 0.7]), MAX_SAMPLED_ROWS / len(keys) / 3
        some = keys[is_taken][:: len(keys) // SAMPLE_SIZE]
        bounds = np.quantile(some, [starts, np.minimum(starts + width, 1)], method="lower")
        is_taken &= np.any([(keys >= low) & (keys <= high) for low, high in bounds.T], axis=0)
    rows = np.flatnonzero(is_taken)
    # In the file's order, rows with one key would be alike wherever the file is sorted.
    rows = rows[np.lexsort((mix_into(np.zeros(len(rows), np.uint64), rows), keys[rows]))]
    return rows, keys[rows]


def _correlations(values: np.ndarray) -> np.ndarray:
    """Return 1 where a value equals the next, and 0 on average where the two are unrelated."""
    if values.dtype.kind == "f":
        scores = standard_scores(values)
        return np.asarray(scores.var() - np.diff(scores) ** 2 / 2)
    unequal = 1 - np.square(np.bincount(values) / len(values)).sum()
    return np.asarray(1 - (np.diff(values) != 0) / unequal if unequal else 0 * values[1:])


def _numbers(inputs: Sequence[Column], other: Column, rows: np.ndarray) -> Iterator[np.ndarray]:
    for column in [x for x in inputs if x.name != other.name and _holds_numbers(x)][:MAX_FEATURES]:
        yield column.take(rows).numbers
