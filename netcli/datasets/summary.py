"""What was made of the data, in words."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.dataset import Split
from netcli.datasets.encoding import (
    ClassTarget,
    ColumnEncoding,
    ColumnInputs,
    Encoding,
    NumberColumn,
    NumberTarget,
)
from netcli.datasets.sources import Rows
from netcli.errors import counted, listed

MOST_CLASSES_SHOWN = 10


def summarise(
    rows: Rows, splits: Mapping[str, Split], files: Mapping[str, str], encoding: Encoding
) -> list[tuple[str, str]]:
    """The lines that head a run. `files` names the splits that have a source of their own."""
    shares = [f"{len(split):,} {name}" for name, split in splits.items() if name not in files]
    sources = [f"{Path(rows.file).name}, {counted(len(rows), 'row')}: {', '.join(shares)}"]
    sources += [f"{Path(file).name}: {len(splits[name]):,} {name}" for name, file in files.items()]
    lines = [
        ("data", "; ".join(sources)),
        ("target", _target(encoding.target)),
        ("inputs", _inputs(encoding)),
    ]
    if (
        isinstance(encoding.inputs, ColumnInputs)
        and isinstance(rows.inputs, list)
        and (missing := _missing(rows.inputs, encoding.inputs))
    ):
        lines.append(("missing", missing))
    return lines


def describe_columns(encoding: Encoding) -> list[tuple[str, str, str]]:
    """Each input column's name, type and encoding."""
    if not isinstance(encoding.inputs, ColumnInputs):
        return []
    return [(column.name, column.kind, _column(column)) for column in encoding.inputs.columns]


def _target(target: ClassTarget | NumberTarget) -> str:
    if isinstance(target, NumberTarget):
        return f"{target.name}, a number (regression): {_moments(target)}"
    return f"{target.name}, {len(target.classes):,} classes: {_classes(target)}"


def _classes(target: ClassTarget) -> str:
    """Commonest first. Shares that print alike keep the classes' own order."""
    percents = [round(100 * share) if share >= 0.01 else 0 for share in target.frequencies]
    if len(set(percents)) == 1:
        return f"{listed(target.classes, most=MOST_CLASSES_SHOWN)} ({_percent(percents[0])} each)"
    ranked = sorted(zip(target.classes, percents, strict=True), key=lambda pair: -pair[1])
    shown = [f"{label} {_percent(percent)}" for label, percent in ranked[:MOST_CLASSES_SHOWN]]
    if len(ranked) > len(shown):
        shown.append(f"and {len(ranked) - len(shown):,} more")
    return ", ".join(shown)


def _inputs(encoding: Encoding) -> str:
    if not isinstance(encoding.inputs, ColumnInputs):
        scaling = "as they are" if encoding.divisor == 1 else f"divided by {encoding.divisor:g}"
        return f"{' x '.join(map(str, encoding.shape))} numbers, {scaling}"
    numbers = sum(isinstance(column, NumberColumn) for column in encoding.inputs.columns)
    categories = len(encoding.inputs.columns) - numbers
    parts = {
        f"{counted(numbers, 'number')} (standardised)": numbers,
        f"{counted(categories, 'category', 'categories')} (one-hot)": categories,
    }
    return ", ".join(part for part, count in parts.items() if count)


def _missing(columns: Sequence[Column], inputs: ColumnInputs) -> str:
    flagged = unflagged = 0
    categories = []
    for column, fitted in zip(columns, inputs.columns, strict=True):
        if isinstance(fitted, NumberColumn):
            gaps = int(np.isnan(column.numbers).sum())
            flagged += gaps if fitted.flagged else 0
            unflagged += 0 if fitted.flagged else gaps
        elif gaps := int(column.missing.sum()):
            own = "its own" if gaps == 1 else "their own"
            fate = f"given {own if '' in fitted.categories else 'no'} category"
            categories.append(f"{counted(gaps, 'value')} of {column.name} {fate}")
    numbers = [
        f"{counted(gaps, 'number')} filled with the training mean{how}"
        for gaps, how in ((flagged, " and flagged"), (unflagged, ""))
        if gaps
    ]
    return "; ".join(numbers + categories)


def _column(column: ColumnEncoding) -> str:
    if isinstance(column, NumberColumn):
        flag = ", flagged where missing" if column.flagged else ""
        return f"standardised ({_moments(column)}){flag}"
    names = (quoted(category, most=20) if category else "missing" for category in column.categories)
    return f"one-hot: {listed(names, most=4)}"


def _moments(fitted: NumberColumn | NumberTarget) -> str:
    mean, std = (
        f"{v:,.0f}" if 1e3 <= abs(v) < 1e12 else f"{v:.4g}" for v in (fitted.mean, fitted.std)
    )
    return f"mean {mean}, standard deviation {std}"


def _percent(percent: int) -> str:
    return f"{percent}%" if percent else "<1%"
