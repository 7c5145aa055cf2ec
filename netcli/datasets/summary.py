"""What was made of the data, in words."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.dataset import Split
from netcli.datasets.encoding import (
    MAIN_INPUT,
    CategoryInput,
    ClassTarget,
    ColumnEncoding,
    ColumnsInput,
    Encoding,
    Input,
    LabelsTarget,
    NumberColumn,
    NumberTarget,
    Target,
    TextEncoding,
    Window,
)
from netcli.datasets.inputs import fitted_columns
from netcli.datasets.reading.rows import Rows
from netcli.datasets.splits import is_by_time
from netcli.errors import counted, listed
from netcli.spec.data import DataSpec

MOST_CLASSES_SHOWN = 10


def summarise(
    rows: Rows,
    splits: Mapping[str, Split],
    files: Mapping[str, str],
    encoding: Encoding,
    data: DataSpec,
) -> list[tuple[str, str]]:
    """The lines that head a run. `files` names the splits that have a source of their own."""
    size = counted(len(rows), "row") + (" cut into windows" if encoding.window else "")
    lines = [
        ("data", _sources(rows.file, size, splits, files)),
        ("split", _split(rows, data) if len(splits) > len(files) + 1 else ""),
        ("window", _window(rows, encoding.window) if encoding.window else ""),
        *(("target", _target(target)) for target in encoding.targets),
        *(("inputs", _named_input(name, encoding)) for name in encoding.inputs),
        ("missing", _missing(fitted_columns(rows, encoding), rows.carried)),
    ]
    return [(heading, text) for heading, text in lines if text]


def summarise_text(
    file: str, count: int, splits: Mapping[str, Split], files: Mapping[str, str], text: TextEncoding
) -> list[tuple[str, str]]:
    unit = "character" if text.unit == "characters" else "token"
    kinds = "characters" if text.unit == "characters" else "words and marks, one for all unknown"
    return [
        ("data", _sources(file, f"{counted(count, unit)} cut into samples", splits, files)),
        ("target", f"the next token, among {len(text.vocabulary):,} {kinds}"),
        ("inputs", f"{counted(text.context, unit)} of context"),
    ]


def describe_columns(encoding: Encoding) -> list[tuple[str, str, str]]:
    """Each input column's name, type and encoding."""
    described = []
    for name, fitted in encoding.inputs.items():
        if isinstance(fitted, ColumnsInput | CategoryInput):
            known = fitted.known if isinstance(fitted, ColumnsInput) else ()
            for index, column in enumerate(fitted.columns):
                how = _column(column, fitted.is_category)
                how += "; also at the horizon" if index in known else ""
                how += f"; in {name}" if name != MAIN_INPUT else ""
                described.append((column.name, str(column.kind), how))
    return described


def _sources(file: str, size: str, splits: Mapping[str, Split], files: Mapping[str, str]) -> str:
    shares = [f"{len(split):,} {name}" for name, split in splits.items() if name not in files]
    others = [f"{Path(own).name}: {len(splits[name]):,} {name}" for name, own in files.items()]
    return "; ".join([f"{Path(file).name}, {size}: {', '.join(shares)}", *others])


def _split(rows: Rows, data: DataSpec) -> str:
    if "group" in rows.keys:
        return f"rows with the same {rows.keys['group'].name} stay together"
    if "time" in rows.keys:
        return f"the latest rows by {rows.keys['time'].name} are held out"
    each = " of each series" if "series" in rows.keys else ""
    return f"the last rows{each} are held out" if is_by_time(rows, data) else ""


def _window(rows: Rows, window: Window) -> str:
    parts = [counted(window.length, "row")]
    if window.horizons:
        unit = "row" if window.horizons == (1,) else "rows"
        parts.append(f"to predict {listed(map(str, window.horizons), most=6)} {unit} ahead")
    if window.stride > 1:
        parts.append(f"starting every {window.stride:,} rows")
    if series := rows.keys.get("series"):
        parts.append(f"in {len(set(series.texts())):,} series by {series.name}")
    return ", ".join(parts)


def _target(target: Target) -> str:
    if isinstance(target, NumberTarget):
        what = "a number" if target.shape == (1,) else f"{_size(target.shape)} numbers"
        return f"{target.name}, {what} (regression): {_moments(target)}"
    if isinstance(target, LabelsTarget):
        what = f"{counted(len(target.classes), 'label')} (multilabel)"
    else:
        what = f"{len(target.classes):,} classes{' (as probabilities)' if target.dense else ''}"
    return f"{target.name}, {what}: {_classes(target)}"


def _classes(target: ClassTarget | LabelsTarget) -> str:
    """Commonest first. Shares that print alike keep the classes' own order."""
    percents = [round(100 * share) if share >= 0.01 else 0 for share in target.frequencies]
    if len(set(percents)) == 1:
        return f"{listed(target.classes, most=MOST_CLASSES_SHOWN)} ({_percent(percents[0])} each)"
    ranked = sorted(zip(target.classes, percents, strict=True), key=lambda pair: -pair[1])
    shown = [f"{label} {_percent(percent)}" for label, percent in ranked[:MOST_CLASSES_SHOWN]]
    if len(ranked) > len(shown):
        shown.append(f"and {len(ranked) - len(shown):,} more")
    return ", ".join(shown)


def _named_input(name: str, encoding: Encoding) -> str:
    described = _input(encoding.inputs[name])
    return described if list(encoding.inputs) == [MAIN_INPUT] else f"{name}: {described}"


def _input(fitted: Input) -> str:
    if isinstance(fitted, CategoryInput):
        return f"1 category of {counted(len(fitted.column.categories), 'value')}"
    if not isinstance(fitted, ColumnsInput):
        scaling = "as they are" if fitted.divisor == 1 else f"divided by {fitted.divisor:g}"
        return f"{_size(fitted.shape)} numbers, {scaling}"
    numbers = sum(isinstance(column, NumberColumn) for column in fitted.columns)
    categories = len(fitted.columns) - numbers
    parts = {
        f"{counted(numbers, 'number')} (standardised)": numbers,
        f"{counted(categories, 'category', 'categories')} (one-hot)": categories,
        f"{len(fitted.known):,} of them also at the horizon": len(fitted.known),
    }
    return ", ".join(part for part, count in parts.items() if count)


def _missing(columns: Sequence[tuple[Column, ColumnEncoding]], carried: int) -> str:
    flagged = unflagged = 0
    categories = []
    for column, fitted in columns:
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
    forward = [f"{counted(carried, 'past value')} carried forward"] if carried else []
    return "; ".join(forward + numbers + categories)


def _column(column: ColumnEncoding, is_lone: bool) -> str:
    if isinstance(column, NumberColumn):
        flag = ", flagged where missing" if column.flagged else ""
        return f"standardised ({_moments(column)}){flag}"
    names = (quoted(category, most=20) if category else "missing" for category in column.categories)
    return f"{'one-hot or embedded' if is_lone else 'one-hot'}: {listed(names, most=4)}"


def _moments(fitted: NumberColumn | NumberTarget) -> str:
    mean, std = (
        f"{v:,.0f}" if 1e3 <= abs(v) < 1e12 else f"{v:.4g}" for v in (fitted.mean, fitted.std)
    )
    return f"mean {mean}, standard deviation {std}"


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _percent(percent: int) -> str:
    return f"{percent}%" if percent else "<1%"
