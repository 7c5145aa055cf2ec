"""Booleans: 0 or 1, with a flag where they are missing."""

from collections.abc import Iterable

import numpy as np

from netcli.datasets.column import Column, canonical, quoted
from netcli.datasets.encoding import BooleanColumn
from netcli.datasets.numeric import without_gaps
from netcli.errors import input_error

TRUTHS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "n": 0, "y": 1}
SPELLINGS = "0 or 1, true or false, or yes or no"


def fit(column: Column, training: np.ndarray) -> BooleanColumn:
    share = float(np.isnan(_read(column)[training]).mean())
    return BooleanColumn(name=column.name, missing_share=share, flagged=share > 0)


def encode(column: Column, fitted: BooleanColumn, into: np.ndarray) -> None:
    truths = _read(column)
    into[:, 0] = truths == 1
    if fitted.flagged:
        into[:, 1] = np.isnan(truths)


def are_truths(texts: Iterable[str]) -> bool:
    """Whether all that are not empty spell a truth value, and some do so in words."""
    filled = {canonical(text).lower() for text in texts if text}
    return filled <= TRUTHS.keys() and not filled <= {"0", "1"}


def read_truths(column: Column, noun: str, cure: str) -> np.ndarray:
    """0 and 1 as float32, with NaN where missing. Any other text is an error."""
    texts, codes = column.coded()
    truths = np.array([TRUTHS.get(canonical(t).lower(), -1) if t else np.nan for t in texts])
    if (is_stray := (truths < 0)[codes]).any():
        row = int(is_stray.argmax())
        raise input_error(
            f"the {noun} {quoted(column.name)} must be {SPELLINGS}, but is "
            f"{quoted(texts[codes[row]])}",
            column.place(row),
            help=f"correct the cell, or {cure}",
        )
    return np.asarray(truths.astype(np.float32)[codes])


def _read(column: Column) -> np.ndarray:
    return read_truths(without_gaps(column), "boolean", "list it under `missing`")
