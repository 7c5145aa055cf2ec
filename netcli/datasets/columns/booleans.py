"""Booleans: 0 or 1, with a flag where they are missing."""

from collections.abc import Iterable, Sequence

import numpy as np

from netcli.datasets.column import Column, canonical, quoted
from netcli.datasets.encoding import BooleanColumn
from netcli.datasets.numeric import GAP_MARKERS, StrayCellError, without_gaps
from netcli.errors import Problem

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


def in_trained_case(texts: list[str], trained: Sequence[str]) -> list[str]:
    """`texts` spelled as in `trained`, if those are truth words, whose case a re-save changes."""
    if not are_truths(label for label in trained if label.lower() not in GAP_MARKERS):
        return texts
    spellings = {label.lower(): label for label in trained}
    return [text if text in trained else spellings.get(text.lower(), text) for text in texts]


def read_truths(column: Column, noun: str, hint: str) -> np.ndarray:
    """0 and 1 as float32, with NaN where missing. Any other text is an error."""
    texts, codes = column.coded()
    truths = np.array([TRUTHS.get(canonical(t).lower(), -1) if t else np.nan for t in texts])
    if (is_stray := (truths < 0)[codes]).any():
        row = int(is_stray.argmax())
        message = (
            f"the {noun} {quoted(column.name)} must be {SPELLINGS}, but is "
            f"{quoted(texts[codes[row]])}"
        )
        raise StrayCellError(
            Problem(message, column.place(row), help=f"correct the cell, or {hint}")
        )
    return np.asarray(truths.astype(np.float32)[codes])


def _read(column: Column) -> np.ndarray:
    return read_truths(without_gaps(column), "boolean", "list it under `missing`")
