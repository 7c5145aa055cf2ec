"""Choosing the hundred years to which a column's two-digit years belong."""

import re
from datetime import date

import numpy as np

from netcli.encoders.names import name_words

MIN_GAP = 4  # years with no date, where the oldest may follow the latest
MAX_AGE = 130  # of the oldest year
# How many years after this one a column may reach, by its name.
_YEARS_AHEAD = {
    re.compile(r"birth|\bborn|\bdob\b|bday|death|\bdied|founded|built|geburt|naiss|naci|nasc"): 0,
    re.compile(r"\bexp(ir|\b)|matur|\bdue\b|deadline|until|\bend\b|renew|retire"): 60,
    re.compile(""): 20,
}


def this_year() -> int:
    return date.today().year


def infer_first_year(years: np.ndarray, name: str) -> int | None:
    """Return the start of the century that suits the last two digits of `years`.

    Round the circle of a hundred years, the dates start after a gap: the one that this year falls
    in, unless another stands out. With no gap the century is in doubt, and this returns None.
    """
    now, limit = this_year(), _latest_year(name)
    past = np.unique(now - (now - years) % 100)
    # Each year may be the last, and the next round the circle is then the first.
    gaps = np.diff(past, append=past[0] + 100)
    lasts = np.where(past + 100 <= limit, past + 100, past)
    is_possible = lasts - (100 - gaps) >= now - MAX_AGE
    widest = int(np.where(is_possible, gaps, 0).argmax())
    stands_out = (2 * gaps > gaps[widest]).sum() == 1
    chosen = widest if stands_out or gaps[-1] < MIN_GAP else -1
    if gaps[chosen] < MIN_GAP:
        return None
    return first_year_around(int(lasts[chosen] - 100 + gaps[chosen]), int(lasts[chosen]), name)


def first_year_around(first: int, last: int, name: str) -> int:
    """Return the start of a century that holds these years, with room for new ones either side."""
    return max(min((first + last) // 2 - 49, _latest_year(name) - 99), last - 99, 1)


def _latest_year(name: str) -> int:
    words = name_words(name)
    return this_year() + next(x for pattern, x in _YEARS_AHEAD.items() if pattern.search(words))
