"""What a column seems to hold, before any config has a say."""

import re
from dataclasses import dataclass

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.columns.booleans import are_truths
from netcli.datasets.columns.sampling import SAMPLE, sample
from netcli.datasets.columns.words import mean_words
from netcli.datasets.images.fitting import looks_like_images
from netcli.datasets.numeric import is_all_numbers, is_meant_as_numbers, without_gaps
from netcli.datasets.reading.times import looks_like_dates
from netcli.spec.columns import ColumnType

MIN_ROWS = 20  # in fewer, all values may differ, or two columns agree, by chance
MIN_ID_SHARE = 0.95  # of the cells, that differ; an export may repeat a few rows
MIN_TEXT_SHARE = 0.5
MIN_WORDS = 2.5  # in a cell of free text, on average; a person's name has fewer
MAX_RESIDUAL = 1e-3  # of a copy that was rounded, in deviations
MAX_CLOCK_VALUE = 60  # of a month, a day, an hour or a minute, which two digits may spell
MAX_SPELLED_COLUMNS = 100  # a number's text is slow to read, so wider tables skip `padded_code`

_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key)s?)$|[a-z]I[dD]$|^(?i:id[\W_])")
_COUNTER_NAME = re.compile(
    r"#|no|nr|num|number|row\w*|index|idx|unnamed: 0|column 0", re.IGNORECASE
)


@dataclass(frozen=True)
class Profile:
    type: ColumnType
    missing_share: float
    distinct: int  # values, apart from the missing
    is_constant: bool  # one value in every row, or none in any


def profile(column: Column, may_be_codes: bool = True) -> Profile:
    guess = guess_type(column)
    # Only here, since a config that names no type must go on reading codes as numbers.
    is_codes = may_be_codes and guess == "number" and bool(padded_code(column))
    if is_codes:
        guess = "id" if _mostly_differ(column) else "category"
    if guess in ("number", "boolean", "date"):
        column = without_gaps(column)
    missing = column.missing
    distinct = len(np.unique((column.coded()[1] if is_codes else _values(column))[~missing]))
    return Profile(guess, float(missing.mean()), distinct, distinct + bool(missing.any()) < 2)


def guess_type(column: Column) -> ColumnType:
    """The type that suits the cells. A config that names none may get another: see `choosing`."""
    if is_all_numbers(column):
        return "id" if is_numbered_id(column) else "number"
    filled = column.take(np.flatnonzero(~without_gaps(column).missing))
    some = filled.take(sample(len(filled)))
    texts, _ = some.coded()
    if are_truths(texts) and are_truths(filled.coded()[0]):
        return "boolean"
    if looks_like_dates(some):
        return "date"
    if looks_like_images(some):
        return "image"
    if is_meant_as_numbers(some if np.isnan(filled.numbers).all() else column):
        return "number"
    if len(texts) > MIN_TEXT_SHARE * len(some) and mean_words(texts) >= MIN_WORDS:
        return "text" if len(some) >= MIN_ROWS else "category"
    # A sample of many categories has few repeats too, so the whole column has the last word.
    return "id" if _mostly_differ(some) and _mostly_differ(filled) else "category"


def padded_code(column: Column) -> str:
    """A cell such as `007`, if leading zeros show that these whole numbers are codes."""
    start = np.arange(min(len(column), SAMPLE))
    if (column.take(start).numbers % 1 > 0).any() or not is_all_numbers(column):
        return ""
    if np.isnan(numbers := column.numbers).all():
        return ""
    # Among codes of one width, the least is the likeliest to start with a zero.
    some = without_gaps(column).take(np.union1d(start, [np.nanargmin(numbers)]))
    texts = list(filter(None, some.coded()[0]))
    if not all(text.isdigit() for text in texts):
        return ""
    is_clock = np.nanmax(numbers) <= MAX_CLOCK_VALUE and all(len(text) == 2 for text in texts)
    return "" if is_clock else next((text for text in texts if text[0] == "0" and text[1:]), "")


def counts_rows(column: Column) -> bool:
    if len(column) < MIN_ROWS:
        return False
    start = column.take(np.arange(MIN_ROWS))
    return all((np.diff(part.numbers) == 1).all() for part in (start, column))


def copies(column: Column, target: Column) -> bool:
    """Whether `column` gives `target` away: it is the same, renamed one to one, or rescaled."""
    first = np.arange(min(len(column), SAMPLE))
    # The first rows are cheap to read, and clear almost every column.
    start = _pairs(column.take(first), target.take(first))
    if not _is_one_to_one(*start) and not _is_rescaled(*start):
        return False
    ours, theirs = _pairs(column, target)
    if len(ours) < max(MIN_ROWS, len(column) / 2):
        return False
    # Any two columns whose values all differ are one to one.
    return _is_rescaled(ours, theirs) or (
        1 < len(np.unique(ours)) <= len(ours) / 2 and _is_one_to_one(ours, theirs)
    )


def is_numbered_id(column: Column) -> bool:
    """Measurements may all differ too, or even count up, so the name must agree."""
    if _COUNTER_NAME.fullmatch(column.name):
        return counts_rows(column)
    if not _ID_NAME.search(column.name):
        return False
    return not (column.numbers % 1 != 0).any() and _mostly_differ(column)


def _mostly_differ(column: Column) -> bool:
    enough = max(MIN_ROWS, MIN_ID_SHARE * len(column))
    return len(np.unique(column.numbers)) >= enough or len(column.coded()[0]) >= enough


def _values(column: Column) -> np.ndarray:
    """Numbers that are equal where the cells are."""
    return column.numbers if is_all_numbers(column) else column.coded()[1]


def _pairs(column: Column, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """The values of the rows that have both."""
    is_filled = ~without_gaps(column).missing & ~without_gaps(target).missing
    return _values(column)[is_filled], _values(target)[is_filled]


def _is_rescaled(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if not ours.dtype.kind == theirs.dtype.kind == "f" or len(ours) < 2:
        return False
    with np.errstate(all="ignore"):  # a constant has no correlation
        return bool(1 - np.corrcoef(ours, theirs)[0, 1] ** 2 < MAX_RESIDUAL**2)


def _is_one_to_one(ours: np.ndarray, theirs: np.ndarray) -> bool:
    count = len(np.unique(ours))
    return count == len(np.unique(theirs)) and count == len(np.unique(ours + 1j * theirs))
