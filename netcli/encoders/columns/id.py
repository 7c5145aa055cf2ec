"""Ids, which only tell rows apart. They pass through to predictions, and are not learned from."""

import re
from typing import Self

import numpy as np

from netcli.encoders.codes import has_codes
from netcli.encoders.encoder import ColumnOptions, Encoder, encoder
from netcli.encoders.numeric import is_all_numbers, is_mostly_numbers
from netcli.readers.column import Column

MIN_ROWS = 20  # in fewer, all values may differ, or two columns agree, by chance
MIN_DISTINCT_FRACTION = 0.95  # of a numbered id's cells; an export may repeat a few rows
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key)s?)$|[a-z]I[dD]$|^(?i:id[\W_])")
_INDEX_NAME = re.compile(  # what pandas and R call a row's label
    r"(?i)row(?:[\W_]?(?:names?|no|nr|num|number))?|index|idx|level_0|unnamed: 0[.0-9]*|column 0"
)
_COUNTER_NAME = re.compile(
    r"(?i)#|(?:(?:s|sl|sr|serial|case|record|sample)[\W_]*)?(?:no|nr|num|number)\.?|row\w*|obs|record"
)


@encoder("id", samples=[])
class IdEncoder(Encoder):
    """Gives no features."""

    priority = 35
    is_feature = False

    @classmethod
    def detect(cls, column: Column) -> bool:
        if is_all_numbers(column):
            return _is_numbered_id(column) or (has_codes(column) and seldom_repeats(column))
        return (has_codes(column) or not is_mostly_numbers(column)) and seldom_repeats(column)

    @classmethod
    def fit(cls, column: Column, options: ColumnOptions) -> Self:
        return cls()

    @property
    def features(self) -> tuple[str, ...]:
        return ()

    def transform(self, column: Column) -> np.ndarray:
        return np.zeros((len(column), 0), np.float32)

    @property
    def method(self) -> str:
        return "not an input; passed through to predictions"


def seldom_repeats(column: Column) -> bool:
    """Whether the column has more than half as many different values as it has cells."""
    if len(some := column.present_sample) < MIN_ROWS:
        return False
    # A sample of many categories has few repeats too, so the whole column has the last word.
    if len(some.factorize()[0]) <= len(some) / 2:
        return False
    distinct = sum(map(bool, column.factorize()[0]))
    return distinct > len(column) / 2 or distinct >= MIN_DISTINCT_FRACTION * (~column.missing).sum()


def counts_rows(column: Column) -> bool:
    """Whether each cell is one more than the last."""
    parts = (column.take(slice(MIN_ROWS)), column)
    return len(column) >= MIN_ROWS and all((np.diff(part.numbers) == 1).all() for part in parts)


def _is_numbered_id(column: Column) -> bool:
    """Measurements may all differ too, or even count up, so the name must agree."""
    if _COUNTER_NAME.fullmatch(column.name) and counts_rows(column):
        return True
    is_named = _ID_NAME.search(column.name) or _INDEX_NAME.fullmatch(column.name)
    if not is_named or ((numbers := column.numbers) % 1 != 0).any():
        return False
    enough = max(MIN_ROWS, MIN_DISTINCT_FRACTION * len(column))
    return len(column.factorize()[0] if column.has_spelling else np.unique(numbers)) >= enough
