"""Choosing each column's `Cleaning` from its cells."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from netcli.data.cleaning import AMBIGUOUS, Cleaning
from netcli.data.markers import (
    find_class_markers,
    find_placeholders,
    find_sentinels,
    is_out_of_range,
)
from netcli.data.tasks import holds_numbers, is_discrete
from netcli.encoders.amounts import count_words, decimal_marks, is_formatted, shared_unit
from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.encoder import detect_type
from netcli.encoders.numeric import is_mostly_numbers
from netcli.readers.column import Column, parse_number
from netcli.spec.data import DataSpec

MAX_TYPO_FRACTION = 0.02  # more cells than this such as `1,5` are a notation, which must be read
MAX_GROWTH = 10
MAX_CLASS_MARKER = -99  # `-1` and `99` may be classes


def infer_cleanings(
    inputs: Sequence[Column], targets: Sequence[Column], data: DataSpec
) -> dict[str, Cleaning]:
    """Return those that change some cell, by name. `inputs` are those with no given type."""
    finds_markers = data.missing != ()
    numeric = [x for x in targets if _is_numeric(x, data)]
    quantities = [x for x in numeric if _is_quantity(x, data)]
    cleanings = {x.name: _for_input(x, finds_markers) for x in inputs}
    for column in targets:
        is_numeric, is_quantity = column in numeric, column in quantities
        cleanings[column.name] = _for_target(column, is_numeric, is_quantity, finds_markers)
    names = {x.name for x in targets}
    measured = [*(x for x in inputs if x.name not in names), *quantities]
    # A marker of several columns is the table's, even where it is rare or is yet to occur.
    uses = Counter(marker for x in measured for marker in cleanings[x.name].missing)
    for marker in (x for x in uses if uses[x] > 1 and not math.isnan(parse_number(x))):
        for column in measured:
            own = cleanings[column.name]
            if marker not in own.missing and is_out_of_range(marker, column):
                cleanings[column.name] = own.replace(missing=(*own.missing, marker))
    return {name: x for name, x in cleanings.items() if x.missing or x.unit is not None}


def _for_input(column: Column, finds_markers: bool) -> Cleaning:
    is_numeric = is_mostly_numbers(column)
    cleaning = Cleaning(missing=find_sentinels(column) if finds_markers and is_numeric else ())
    if not is_numeric or not (words := count_words(column)):
        return cleaning
    formatted = sum(count for word, count in words.items() if is_formatted(word))
    if formatted > MAX_TYPO_FRACTION * len(column) or detect_type(column) is not NumberEncoder:
        return cleaning
    # `1,200` is left to be asked about, unless it would be a wild value as thousands.
    largest = np.fmax.reduce(np.abs(column.numbers))
    typos = [
        word
        for word in filter(AMBIGUOUS.fullmatch, words)
        if abs(float(word.replace(",", ""))) > MAX_GROWTH * largest
    ]
    return Cleaning(
        missing=(*cleaning.missing, *typos),
        unit=shared_unit(column, words),
        decimal=decimal_marks(words),
        words="all",
    )


def _for_target(
    column: Column, is_numeric: bool, is_quantity: bool, finds_markers: bool
) -> Cleaning:
    """A target's cell is missing or is read exactly. Any other is left to be refused."""
    if not is_numeric:
        return Cleaning(missing=find_class_markers(column) if finds_markers else ())
    sentinels = [x for x in find_sentinels(column) if is_quantity or float(x) <= MAX_CLASS_MARKER]
    markers = (*sentinels, *find_placeholders(column)) if finds_markers else ()
    words = count_words(column.with_missing(markers))
    unit = shared_unit(column, words) if words else None
    return Cleaning(missing=markers, unit=unit, decimal=decimal_marks(words))


def _is_numeric(target: Column, data: DataSpec) -> bool:
    task = data.task_of(target.name)
    return task == "regression" or (task is None and holds_numbers(target))


def _is_quantity(target: Column, data: DataSpec) -> bool:
    return bool(data.task_of(target.name) or data.window or not is_discrete(target.numbers))
