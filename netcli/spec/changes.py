"""How a resolved config differs from an earlier one, in words."""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from netcli.documents.document import Location, as_yaml

LONGEST_SHOWN = 60


def differences(old: Any, new: Any, at: Location = ()) -> Iterator[tuple[Location, Any, Any]]:
    """Of a list, only the first: an item that is put in moves all the rest."""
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
        if not math.isclose(old, new, rel_tol=1e-9):  # another processor may round a mean apart
            yield at, old, new
    elif old != new:
        yield at, old, new


def dotted(location: Location) -> str:
    return ".".join(map(str, location))


def shown(value: Any) -> str:
    if value is None:
        return "not set"
    text = " ".join(as_yaml([value], is_flow=True).split())[1:-1]
    return f"`{text[:LONGEST_SHOWN]}{'...' * (len(text) > LONGEST_SHOWN)}`"
