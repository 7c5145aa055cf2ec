"""Finds and formats the differences between two resolved configs."""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from netcli.documents.document import Location, as_yaml

MAX_SHOWN_LENGTH = 60


def differences(old: Any, new: Any, at: Location = ()) -> Iterator[tuple[Location, Any, Any]]:
    """Yield the location, old value and new value of each difference.

    Only the first differing item of a list is reported, since an insertion shifts all the rest.
    """
    if old in (None, []) and new in (None, []):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        if len(old) == len(new) == 1 and old.keys() != new.keys():  # another layer or optimizer
            yield at, next(iter(old)), next(iter(new))
            return
        for key in old | new:
            yield from differences(old.get(key), new.get(key), (*at, key))
    elif isinstance(old, list) and isinstance(new, list):
        for number, pair in enumerate(zip_longest(old, new)):
            if found := list(differences(*pair, (*at, number))):
                yield from found
                return
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=1e-9):  # a mean may round differently on another CPU
            yield at, old, new
    elif old != new:
        yield at, old, new


def dotted(location: Location) -> str:
    return ".".join(map(str, location))


def format_value(value: Any) -> str:
    """Format a value as one short line of YAML, for a message."""
    if value is None:
        return "not set"
    text = " ".join(as_yaml([value], is_flow=True).split())[1:-1]
    return f"`{text[:MAX_SHOWN_LENGTH]}{'...' * (len(text) > MAX_SHOWN_LENGTH)}`"
