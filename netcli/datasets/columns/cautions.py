"""Warnings about input columns that can be used, but may not be what the user meant."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.columns import categories
from netcli.datasets.columns.choosing import given_specs, has_few_repeats, lookalikes
from netcli.datasets.columns.sampling import SAMPLE
from netcli.datasets.encoding import (
    CategoryColumn,
    ColumnEncoding,
    Encoding,
    FlaggedColumn,
    IdColumn,
    NumberColumn,
    RobustScaling,
)
from netcli.datasets.inputs import fitted_columns
from netcli.datasets.numeric import without_gaps
from netcli.datasets.profiles import (
    MAX_SPELLED_COLUMNS,
    copies,
    counts_rows,
    is_numbered_id,
    padded_code,
)
from netcli.datasets.reading.rows import Rows
from netcli.datasets.tally import Tally
from netcli.errors import listed
from netcli.spec.data import DataSpec

_DOTTED_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def about_columns(
    rows: Rows, training: np.ndarray, encoding: Encoding, data: DataSpec
) -> Iterator[str]:
    given = given_specs(rows, data)
    targets = [c for cells in rows.targets.values() if isinstance(cells, list) for c in cells]
    constant, skewed = [], []
    is_narrow = rows.layout is not None and rows.layout.width <= MAX_SPELLED_COLUMNS
    for column, fitted in fitted_columns(rows, encoding):
        name = quoted(column.name)
        if isinstance(fitted, IdColumn):
            yield (
                f"{name} is taken for an id, so it is not an input; list it under `id` to confirm "
                "that, or give it a type under `columns`"
            )
            continue
        is_untyped = column.name not in given and column.name not in rows.targets
        if is_narrow and is_untyped and isinstance(fitted, NumberColumn):
            yield from _about_codes(column)
        if _is_constant(column, training, fitted):
            constant.append(name)
            continue
        if isinstance(fitted, NumberColumn) and column.name not in rows.targets:
            yield from about_thousands(column)
            yield from () if column.name in given else _about_numbered_ids(column)
        if isinstance(fitted, CategoryColumn):
            yield from () if column.name in given else _about_categories(column, training, fitted)
            yield from about_lookalikes(column.name, fitted.categories)
        scaling = fitted.scaling if isinstance(fitted, NumberColumn) else None
        if isinstance(scaling, RobustScaling) and not scaling.is_asked:
            skewed.append(name)
        if encoding.window is None:  # a window reads the past, where the target is no secret
            yield from _about_copies(column, targets)
    if constant:
        verb = "is" if len(constant) == 1 else "are"
        yield f"{listed(constant, most=10)} {verb} the same in every training row, and of no use"
    if skewed:
        yield (
            f"outliers or a long tail would crush the usual values of {listed(skewed, most=10)}, "
            "so robust scaling takes the place of standardising; to choose, set `scaling`"
        )


def about_new_cells(column: Column, fitted: ColumnEncoding) -> Iterator[Tally]:
    """How a column from another source differs from the one in training."""
    subject = f"{Path(column.file).name}: {quoted(column.name)}"
    if isinstance(fitted, CategoryColumn):
        unseen = column.take(np.flatnonzero(categories.indices(column, fitted) < 0))
        if values := [quoted(text) if text else "empty" for text in unseen.coded()[0]]:
            topic = f"{subject} has a value that training never saw in"
            yield Tally(topic, len(unseen), "row", f" ({listed(values, most=3)})")
    if isinstance(fitted, FlaggedColumn) and not fitted.flagged and (gaps := count_gaps(column)):
        yield Tally(f"{subject} is filled with {fitted.filling} in", gaps, "row")


def about_clipping(rows: Rows, encoding: Encoding) -> Iterator[Tally]:
    found = (_clipped_cells(*pair) for pair in fitted_columns(rows, encoding))
    if clipped := [cells for cells in found if cells is not None]:
        first = clipped[0].take(np.arange(1))
        yield Tally(
            f"{Path(rows.file).name}: clipped",
            sum(map(len, clipped)),
            "value",
            f" of {listed((quoted(cells.name) for cells in clipped), most=5)} far beyond those in "
            f"training, such as {quoted(first.texts()[0])} on line {first.lines[0]}",
        )


def count_gaps(column: Column) -> int:
    return int(without_gaps(column).missing.sum())


def about_thousands(column: Column) -> Iterator[str]:
    """Beside a plain `850`, a column of `1.200` and `12.345` may be counting thousands."""
    first = column.take(np.arange(min(len(column), SAMPLE)))
    sizes = np.abs(first.numbers)
    has_plain_hundreds = ((sizes % 1 == 0) & (sizes >= 100)).any()
    if not first.lines.any() or not has_plain_hundreds or (sizes >= 1000).any():
        return
    decimals = first.take(np.flatnonzero(sizes % 1 > 0))
    texts = decimals.texts()
    if texts and all(map(_DOTTED_THOUSANDS.fullmatch, texts)):
        yield (
            f"{quoted(texts[0])} in {quoted(column.name)} (line {decimals.lines[0]}) is read as a "
            "decimal; if its dot marks thousands, remove such dots"
        )


def about_lookalikes(name: str, values: Sequence[str]) -> Iterator[str]:
    if pair := lookalikes(values):
        yield f"{quoted(name)} has both {quoted(pair[0])} and {quoted(pair[1])}, kept apart"


def _is_constant(column: Column, training: np.ndarray, fitted: ColumnEncoding) -> bool:
    if isinstance(fitted, CategoryColumn):
        return len(fitted.categories) == 1
    if not isinstance(fitted, NumberColumn):
        return len(column.take(training).coded()[0]) == 1
    if fitted.std != 1:  # which stands in where there is no spread
        return False
    return fitted.missing_share == 1 or bool((column.numbers[training] == fitted.mean).all())


def _about_codes(column: Column) -> Iterator[str]:
    if code := padded_code(column):
        yield (
            f"{quoted(column.name)} has leading zeros, as in {quoted(code)}, but is read as a "
            "number; under `columns`, give it the type `category`, or `number` to confirm that"
        )


def _about_numbered_ids(column: Column) -> Iterator[str]:
    if (is_counter := counts_rows(column)) or is_numbered_id(column):
        sign = "counts the rows" if is_counter else "differs from row to row"
        yield f"{quoted(column.name)} {sign}; if it is an id, list it under `id`"


def _about_categories(
    column: Column, training: np.ndarray, fitted: CategoryColumn
) -> Iterator[str]:
    name, count = quoted(column.name), len(fitted.categories)
    if has_few_repeats(count, len(training)):
        yield (
            f"{name} has {count:,} different values in {len(training):,} training rows; "
            "if it holds ids, list it under `id`"
        )
    elif not np.isnan(column.numbers[training]).all():
        word = quoted(next(iter(column.spell(column.words[:1])), ""))
        yield f"{name} mixes numbers with text such as {word}, and is read as categories"


def _clipped_cells(column: Column, fitted: ColumnEncoding) -> Column | None:
    if not isinstance(fitted, NumberColumn) or fitted.limit is None:
        return None
    numbers, reach = column.numbers, fitted.limit * fitted.std
    rows = np.flatnonzero((numbers < fitted.mean - reach) | (numbers > fitted.mean + reach))
    return column.take(rows) if len(rows) else None


def _about_copies(column: Column, targets: Sequence[Column]) -> Iterator[str]:
    for target in targets:
        if copies(column, target):
            yield (
                f"{quoted(column.name)} copies the target {quoted(target.name)}, so the scores "
                "will flatter the model; leave it out with `ignore`"
            )
