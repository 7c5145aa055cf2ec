"""Warnings about data that can be used, but may not be what the user meant."""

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
from netcli.errors import counted, listed

LEAST_ROWS_FOR_AN_ID = 20  # in fewer rows, all values may differ by chance


def about_unlabelled(rows: Rows, labelled: np.ndarray) -> Iterator[str]:
    if count := len(rows) - len(labelled):
        lines = np.delete(rows.target.lines, labelled)
        where = f" (line {listed(map(str, lines), most=5)})" if lines.any() else ""
        yield f"{Path(rows.file).name}: left out {counted(count, 'row')} with no target{where}"


def about_training(rows: Rows, training: np.ndarray, encoding: Encoding) -> Iterator[str]:
    if not isinstance(encoding.inputs, ColumnInputs) or not isinstance(rows.inputs, list):
        return
    constant = []
    for column, fitted in zip(rows.inputs, encoding.inputs.columns, strict=True):
        if _is_constant(column.take(training), fitted):
            constant.append(quoted(column.name))
        elif isinstance(fitted, CategoryColumn):
            yield from _about_categories(column.take(training), fitted)
        elif len(column) >= LEAST_ROWS_FOR_AN_ID and (np.diff(column.numbers) == 1).all():
            yield f"{quoted(column.name)} counts the rows; if it is an id, add it to `ignore`"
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
    yield from _about_case(target.name, target.classes)


def about_guessed_regression(target: Column) -> Iterator[str]:
    values = np.unique(target.numbers)
    first = int(values[0])
    if first in (0, 1) and np.array_equal(values, first + np.arange(len(values))):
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


def _is_constant(column: Column, fitted: ColumnEncoding) -> bool:
    if isinstance(fitted, CategoryColumn):
        return fitted.width == 1
    return bool(np.isnan(column.numbers).all() or (column.numbers == fitted.mean).all())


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
    yield from _about_case(column.name, fitted.categories)


def _about_case(name: str, values: Sequence[str]) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for value in values:
        if (first := spellings.setdefault(value.casefold(), value)) != value:
            yield f"{quoted(name)} has both {quoted(first)} and {quoted(value)}, kept apart"
            return
