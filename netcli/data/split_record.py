"""What a checkpoint stores of how its rows were split."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from netcli.data.seen import Seen

Parts = dict[str, np.ndarray]  # row indices, by split

# A fold is scored as `validation`, so other rows, `stopping`, choose the best epoch.
PART_NAMES = ("train", "validation", "test", "stopping", "unused")
WHOLE = "whole"  # what `make_splits` calls `Dataset.whole`

MAX_RUN = 1024
REHEARSAL = "rehearsal/"
_NONE = np.zeros(0, np.uint64)
_FORMS = {  # each array's dtype and number of axes
    "parts": ("uint8", 1),
    "groups": ("int32", 1),
    "inherited": ("bool", 1),
    "reason": ("str", 0),
    "is_by_time": ("bool", 0),
    "trained": ("uint64", 1),
    "validated": ("uint64", 1),
    "run": ("int64", 0),
    "entity": ("str", 0),
    "entities": ("uint64", 1),
    "chance": ("float64", 0),
    "by_position": ("bool", 0),
    "is_inherited": ("bool", 0),
    "held_out": ("uint64", 1),
    "held_out_entities": ("uint64", 1),
}


@dataclass(frozen=True, eq=False)
class SplitRecord:
    """With no `parts`, the config and the seed alone give the split."""

    parts: np.ndarray | None = None  # each row's index in `PART_NAMES`
    groups: np.ndarray | None = None  # rows that share a number are not independent
    reason: str = ""  # how the rows were split, and why
    seen: Seen | None = None
    is_by_time: bool = False  # if so, `groups` are periods
    inherited: np.ndarray | None = None  # whether an earlier run learned each row, if it did any
    rehearsal: Mapping[str, np.ndarray] = field(default_factory=dict)  # more rows to train on

    @property
    def rehearsed_rows(self) -> int:
        return max(map(len, self.rehearsal.values()), default=0)

    def to_arrays(self) -> dict[str, np.ndarray]:
        named = {"parts": self.parts, "groups": self.groups, "reason": self.reason or None}
        named |= {
            "is_by_time": np.array(True) if self.is_by_time else None,
            "inherited": self.inherited,
        }
        named |= vars(self.seen) if self.seen else {}
        arrays = {
            name: np.asarray(x, _FORMS[name][0]) for name, x in named.items() if x is not None
        }
        arrays |= {REHEARSAL + name: array for name, array in self.rehearsal.items()}
        return {name: array for name, array in arrays.items() if array.size}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "SplitRecord":
        """Raise `ValueError` or `LookupError` if the arrays are damaged."""
        rehearsal = {}
        for name, array in arrays.items():
            if name.startswith(REHEARSAL) and array.ndim and array.dtype.kind in "if":
                rehearsal[name.removeprefix(REHEARSAL)] = array
                continue
            dtype, axes = _FORMS[name]
            if not np.issubdtype(array.dtype, dtype) or array.ndim != axes:
                raise ValueError(name)
        seen = None
        if "run" in arrays:
            own = (
                arrays.get(x.name, _NONE) if _FORMS[x.name][1] else arrays[x.name]
                for x in fields(Seen)
            )
            values: list[Any] = [array if array.ndim else array.item() for array in own]
            seen = Seen(*values)
            if not (0 < seen.run <= MAX_RUN and 0 <= seen.chance <= 1):
                raise ValueError(seen)
        reason = str(arrays.get("reason", ""))
        is_by_time = bool(arrays.get("is_by_time", False))
        parts, groups, inherited = map(arrays.get, ("parts", "groups", "inherited"))
        return SplitRecord(parts, groups, reason, seen, is_by_time, inherited, rehearsal)


def in_source_order(part: np.ndarray) -> np.ndarray:
    """Return a part's row indices, sorted in linear time."""
    is_member = np.zeros(part.max(initial=0) + 1, bool)
    is_member[part] = True
    return np.flatnonzero(is_member)


def parts_to_codes(parts: Parts, count: int) -> np.ndarray:
    codes = np.full(count, PART_NAMES.index("unused"), np.uint8)
    for name, part in parts.items():
        codes[part] = PART_NAMES.index(name)
    return codes


def codes_to_parts(codes: np.ndarray) -> Parts:
    parts = {name: np.flatnonzero(codes == code) for code, name in enumerate(PART_NAMES[:-1])}
    return {name: part for name, part in parts.items() if len(part)}
