"""Warnings about data that can be used, but may not be what the user meant."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.encoding import (
    CategoryColumn,
    ClassTarget,
    ColumnEncoding,
    ColumnInputs,
    Encoding,
    TensorInputs,
)
from netcli.datasets.features import category_indices
from netcli.datasets.numeric import GAP_MARKERS
from netcli.datasets.sources import Rows
from netcli.datasets.tensors import blurred_columns
from netcli.errors import counted, listed

LEAST_ROWS_FOR_AN_ID = 20  # in fewer rows, all values may differ by chance
MOST_CHANNELS = 4  # red, green, blue and alpha

_DOTTED_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def about_unlabelled(rows: Rows, labelled: np.ndarray) -> Iterator[str]:
    if count := len(rows) - len(labelled):
        lines = np.delete(rows.target.lines, labelled)
        where = f" (line {listed(map(str, lines), most=5)})" if lines.any() else ""
        yield f"{Path(rows.file).name}: left out {counted(count, 'row')} with no target{where}"


def about_training(rows: Rows, training: np.ndarray, encoding: Encoding) -> Iterator[str]:
    if not isinstance(encoding.inputs, ColumnInputs) or not isinstance(rows.inputs, list):
        yield from _about_rounding(rows)
        yield from _about_channels(rows, encoding.shape)
        return
    constant = []
    for column, fitted in zip(rows.inputs, encoding.inputs.columns, strict=True):
        if _is_constant(column.take(training), fitted):
            constant.append(quoted(column.name))
        elif isinstance(fitted, CategoryColumn):
            yield from _about_categories(column.take(training), fitted)
        else:
            yield from _about_numbers(column)
    if constant:
        verb = "is" if len(constant) == 1 else "are"
        yield f"{listed(constant, most=10)} {verb} the same in every training row, and of no use"


def about_classes(target: ClassTarget, indices: np.ndarray) -> Iterator[str]:
    sizes = np.bincount(indices)
    if lone := [quoted(target.classes[index]) for index in np.flatnonzero(sizes == 1)]:
        subject = "class {} has" if len(lone) == 1 else "classes {} each have"
        yield f"the {subject.format(listed(lone, most=5))} only one row, which is kept for training"
    for label in target.classes:
        if label.lower() in GAP_MARKERS - {"none"}:
            yield f"{quoted(label)} is read as a class; if it is a gap, list it under `missing`"
    yield from _about_lookalikes(target.name, target.classes)


def about_regression(target: Column, is_guessed: bool) -> Iterator[str]:
    others, last = target.numbers[:-1], target.numbers[-1]
    if target.lines.any() and len(others) > 3 and last and math.isclose(others.sum(), last):
        yield f"line {target.lines[-1]} holds the sum of those above; remove it if it is a total"
    yield from _about_thousands(target)
    values = np.unique(target.numbers)
    first = int(values[0])
    if is_guessed and first in (0, 1) and np.array_equal(values, first + np.arange(len(values))):
        yield (
            f"the target {quoted(target.name)} takes each whole value from {first} to "
            f"{values[-1]:.0f} and is read as a number; for classes, set `task: classification`"
        )


def about_new_rows(rows: Rows, encoding: Encoding) -> Iterator[str]:
    """How rows from another source differ from the training rows."""
    file = Path(rows.file).name
    if isinstance(rows.inputs, np.ndarray):
        was_bytes = encoding.inputs == TensorInputs(dtype="uint8")
        if (rows.inputs.dtype == np.uint8) != was_bytes:
            yield (
                f"{file} holds {rows.inputs.dtype.name}, unlike the training data; "
                "check that both are on the same scale"
            )
    elif isinstance(encoding.inputs, ColumnInputs):
        for column, fitted in zip(rows.inputs, encoding.inputs.columns, strict=True):
            name = quoted(column.name)
            if isinstance(fitted, CategoryColumn):
                unseen = column.spell(np.flatnonzero(category_indices(column, fitted) < 0))
                if unseen:
                    values = (quoted(text) if text else "empty" for text in dict.fromkeys(unseen))
                    yield (
                        f"{file}: {name} has a value that training never saw in "
                        f"{counted(len(unseen), 'row')} ({listed(values, most=3)})"
                    )
            elif not fitted.flagged and (gaps := int(np.isnan(column.numbers).sum())):
                yield f"{file}: {name} is filled with the training mean in {counted(gaps, 'row')}"


def about_reused_rows(split: str, rows: Rows) -> str:
    return (
        f"{Path(rows.file).name} holds the training rows, so the {split} scores say nothing about "
        f"new data; hold rows out with a fraction, as in `{split}: 0.2`"
    )


def about_changed_rows(split: str, rows: Rows) -> str:
    return (
        f"{Path(rows.file).name} has changed since training, so these are not the {split} rows "
        "that the run scored"
    )


def _about_rounding(rows: Rows) -> Iterator[str]:
    cure = "subtract the mean and divide by the deviation before saving"
    if isinstance(rows.inputs, list):
        names = [quoted(c.name) for c in rows.inputs if blurred_columns(c.numbers[:, np.newaxis])]
        cure += ", or remove `shape` to have that done for you"
    elif rows.layout:
        names = [f"column {rows.layout.inputs[i]}" for i in blurred_columns(rows.inputs)]
    else:
        names = [f"`x[..., {i}]`" for i in blurred_columns(rows.inputs)]
    if names:
        yield (
            f"{Path(rows.file).name}: tensors are stored as float32, which rounds away variation "
            f"in {listed(names, most=3)}; {cure}"
        )


def _about_channels(rows: Rows, shape: tuple[int, ...]) -> Iterator[str]:
    if len(shape) != 3 or not shape[0] <= MOST_CHANNELS < min(shape[1:]):
        return
    channels, height, width = shape
    if channels == 1:
        cure = f"set `shape: [{height}, {width}, 1]`"
    else:
        cure = "reorder them before saving, as with `x.transpose(0, 2, 3, 1)`"
    yield (
        f"{Path(rows.file).name}: netcli reads images as height, width, channels, so rows of shape "
        f"{list(shape)} have {width:,} channels; if their channels come first, {cure}"
    )


def _is_constant(column: Column, fitted: ColumnEncoding) -> bool:
    if isinstance(fitted, CategoryColumn):
        return fitted.width == 1
    return bool(np.isnan(column.numbers).all() or (column.numbers == fitted.mean).all())


def _about_numbers(column: Column) -> Iterator[str]:
    if len(column) >= LEAST_ROWS_FOR_AN_ID and (np.diff(column.numbers) == 1).all():
        yield f"{quoted(column.name)} counts the rows; if it is an id, leave it out with `ignore`"
    yield from _about_thousands(column)


def _about_thousands(column: Column) -> Iterator[str]:
    """Beside a plain `850`, a column of `1.200` and `12.345` may be counting thousands."""
    sizes = np.abs(column.numbers)
    has_plain_hundreds = ((sizes % 1 == 0) & (sizes >= 100)).any()
    if not column.lines.any() or not has_plain_hundreds or (sizes >= 1000).any():
        return
    decimals = column.take(np.flatnonzero(sizes % 1 > 0))
    texts = decimals.texts()
    if texts and all(map(_DOTTED_THOUSANDS.fullmatch, texts)):
        yield (
            f"{quoted(texts[0])} in {quoted(column.name)} (line {decimals.lines[0]}) is read as a "
            "decimal; if its dot marks thousands, remove such dots"
        )


def _about_categories(column: Column, fitted: CategoryColumn) -> Iterator[str]:
    name = quoted(column.name)
    if len(column) >= LEAST_ROWS_FOR_AN_ID and fitted.width > len(column) / 2:
        yield (
            f"{name} has {fitted.width:,} different values in {len(column):,} training rows; "
            "if it holds ids, dates or free text, leave it out with `ignore`"
        )
    elif not np.isnan(column.numbers).all():
        word = quoted(next(iter(column.spell(column.words[:1])), ""))
        yield f"{name} mixes numbers with text such as {word}, and is read as categories"
    yield from _about_lookalikes(column.name, fitted.categories)


def _about_lookalikes(name: str, values: Sequence[str]) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for value in values:
        likeness = " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())
        if (first := spellings.setdefault(likeness, value)) != value:
            yield f"{quoted(name)} has both {quoted(first)} and {quoted(value)}, kept apart"
            return
