"""Column names: making them distinct, and matching those that a person would call the same."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

LEVEL_SEPARATOR = " / "  # between the parts of a name from a header of several rows

_SPACING = re.compile(r"[\s_./|:()\[\]-]+")
# Between digits, spacing matters: `1.5` is not `15`. So does the sign of a leading number.
_DIGIT_SPACING = re.compile(rf"(?<=\d){_SPACING.pattern}(?=\d)|^-(?=\d)")


def fold(name: str) -> str:
    """Return a name without its case and spacing, so that `First Name` equals `first_name`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return _SPACING.sub("", _DIGIT_SPACING.sub("\0", name)) or name


def match_names(
    wanted: Iterable[str], header: Sequence[str], reserved: Collection[str] = ()
) -> dict[str, int]:
    """Return the position in `header` of each of the `wanted` names that has just one match.

    An exact match wins. Then case and spacing are ignored, and then `Size / width` matches `width`.
    No column serves two names, and a column with one of the `reserved` names matches only exactly.
    """
    exact = {name: position for position, name in reversed([*enumerate(header)])}
    composed = {name: unicodedata.normalize("NFC", name) for name in wanted}
    found = {name: exact[own] for name, own in composed.items() if own in exact}
    for wanted_keys, header_keys in ((_whole, _whole), (_whole, _parts), (_parts, _whole)):
        if len(found) == len(composed):
            break
        taken, by_key = set(found.values()), dict[str, set[int]]()
        for position, name in enumerate(header):
            for key in () if position in taken or name in reserved else header_keys(name):
                by_key.setdefault(key, set()).add(position)
        claims: dict[int, list[str]] = {}
        for name in composed.keys() - found.keys():
            matches = set[int]().union(*(by_key.get(key, ()) for key in wanted_keys(name)))
            if len(matches) == 1:
                claims.setdefault(matches.pop(), []).append(name)
        found |= {names[0]: position for position, names in claims.items() if len(names) == 1}
    return found


def numbered_repeats(names: Sequence[str]) -> tuple[str, ...]:
    """Return `x`, `x.1`, `x.2` for a name that repeats, as pandas does."""
    taken, counts, distinct = set(names), dict[str, int](), []
    for name in names:
        own = name
        while name in counts and own in taken:
            counts[name] += 1
            own = f"{name}.{counts[name]}"
        counts.setdefault(name, 0)
        taken.add(own)
        distinct.append(own)
    return tuple(distinct)


def spellings(names: Iterable[str]) -> set[str]:
    """Return every folded name that could match one of `names`."""
    return {key for name in names for key in (*_whole(name), *_parts(name))}


def _whole(name: str) -> list[str]:
    return [fold(name)]


def _parts(name: str) -> list[str]:
    return list(map(fold, name.split(LEVEL_SEPARATOR))) if LEVEL_SEPARATOR in name else []
