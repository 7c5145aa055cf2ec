"""What was made of the data, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from netcli.datasets.column import Column
from netcli.datasets.columns import categories, dates, numbers, words
from netcli.datasets.columns.booleans import are_truths
from netcli.datasets.columns.cautions import count_gaps
from netcli.datasets.dataset import Split
from netcli.datasets.encoding import (
    MAIN_INPUT,
    CategoryColumn,
    CategoryInput,
    ClassTarget,
    ColumnEncoding,
    ColumnsInput,
    DateColumn,
    Encoding,
    FlaggedColumn,
    Input,
    LabelsTarget,
    NumberColumn,
    NumberTarget,
    SequenceInput,
    Target,
    TensorInput,
    TextColumn,
    TextEncoding,
    Window,
)
from netcli.datasets.images.stored import ImageInput
from netcli.datasets.inputs import fitted_columns
from netcli.datasets.reading.layout import column_name
from netcli.datasets.reading.rows import Rows
from netcli.datasets.splits import is_by_time
from netcli.errors import counted, listed
from netcli.spec.data import DataSpec, Fold

MAX_CLASSES_SHOWN = 10
PLURALS = {"number": "", "category": "categories", "boolean": "", "date": "", "text": ""}
MANNERS = {"boolean": "0 or 1", "date": "calendar features", "text": "hashed words"}
PASSED = "not an input; passed through to predictions"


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
        ("fold", _fold(rows, data)),
        ("window", _window(rows, encoding.window) if encoding.window else ""),
        *(("target", _target(target)) for target in encoding.targets),
        *(("inputs", _named_input(name, encoding)) for name in encoding.inputs),
        ("ids", listed(_ids(encoding), most=5) if rows.lines.any() else ""),
        (
            "weight",
            f"each row counts by {rows.keys['weight'].name}" if "weight" in rows.keys else "",
        ),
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


def describe_columns(encoding: Encoding) -> list[tuple[str, str, str, str]]:
    """The name, type, missing share and encoding of each column that is an input or an id."""
    described = [
        (column, kind, _share(missing), how + (f"; in {name}" if name != MAIN_INPUT else ""))
        for name in encoding.inputs
        for column, kind, missing, how in _columns_of(name, encoding)
    ]
    shown = {column for column, *_ in described}
    return [(name, "id", "", PASSED) for name in _ids(encoding) if name not in shown] + described


def _columns_of(name: str, encoding: Encoding) -> Iterator[tuple[str, str, float | None, str]]:
    fitted, layout = encoding.inputs[name], encoding.layout
    if isinstance(fitted, SequenceInput):
        yield fitted.name, "text", fitted.missing_share, _input(fitted)
    elif isinstance(fitted, ImageInput) and layout:
        yield column_name(layout.header, layout.inputs[name][0]), "image", 0, fitted.description
    elif isinstance(fitted, ColumnsInput | CategoryInput):
        known = fitted.known if isinstance(fitted, ColumnsInput) else ()
        for index, column in enumerate(fitted.columns):
            how = _column(column, fitted.is_category)
            how += ", flagged where missing" if _is_flagged(column) else ""
            how += "; also at the horizon" if index in known else ""
            is_boolean = isinstance(column, CategoryColumn) and are_truths(column.categories)
            yield column.name, "boolean" if is_boolean else column.kind, column.missing_share, how


def _ids(encoding: Encoding) -> list[str]:
    layout = encoding.layout
    return [column_name(layout.header, position) for position in layout.ids] if layout else []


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


def _fold(rows: Rows, data: DataSpec) -> str:
    if not isinstance(fold := data.validation, Fold):
        return ""
    is_chained = is_by_time(rows, data) and "group" not in rows.keys
    return f"{fold.fold} of {fold.of}" + (", trained on the rows before it" if is_chained else "")


def _window(rows: Rows, window: Window) -> str:
    parts = [counted(window.length, "row")]
    if window.horizons:
        unit = "row" if window.horizons == (1,) else "rows"
        parts.append(f"to predict {listed(map(str, window.horizons), most=6)} {unit} ahead")
    if window.stride > 1:
        parts.append(f"starting every {window.stride:,} rows")
    if series := rows.keys.get("series"):
        parts.append(f"in {len(series.coded()[0]):,} series by {series.name}")
    return ", ".join(parts)


def _target(target: Target) -> str:
    if isinstance(target, NumberTarget):
        what = "a number" if target.shape == (1,) else f"{_size(target.shape)} numbers"
        moments = numbers.describe_moments(target.mean, target.std)
        return f"{target.name}, {what} (regression): {moments}"
    if isinstance(target, LabelsTarget):
        what = f"{counted(len(target.classes), 'label')} (multilabel)"
    else:
        what = f"{len(target.classes):,} classes{' (as probabilities)' if target.dense else ''}"
    return f"{target.name}, {what}: {_classes(target)}"


def _classes(target: ClassTarget | LabelsTarget) -> str:
    """Commonest first. Shares that print alike keep the classes' own order."""
    percents = [round(100 * share) if share >= 0.01 else 0 for share in target.frequencies]
    if len(set(percents)) == 1:
        return f"{listed(target.classes, most=MAX_CLASSES_SHOWN)} ({_percent(percents[0])} each)"
    ranked = sorted(zip(target.classes, percents, strict=True), key=lambda pair: -pair[1])
    shown = [f"{label} {_percent(percent)}" for label, percent in ranked[:MAX_CLASSES_SHOWN]]
    if len(ranked) > len(shown):
        shown.append(f"and {len(ranked) - len(shown):,} more")
    return ", ".join(shown)


def _named_input(name: str, encoding: Encoding) -> str:
    described = _input(encoding.inputs[name])
    return described if list(encoding.inputs) == [MAIN_INPUT] else f"{name}: {described}"


def _input(fitted: Input) -> str:
    if isinstance(fitted, CategoryInput):
        return f"1 category of {counted(len(fitted.column.categories), 'value')}"
    if isinstance(fitted, ImageInput):
        return fitted.description
    if isinstance(fitted, SequenceInput):
        return f"up to {fitted.shape[0]:,} {fitted.unit}, as indices among {fitted.vocabulary:,}"
    if not isinstance(fitted, ColumnsInput):
        steps = [f"divided by {fitted.divisor:g}"] if fitted.divisor != 1 else []
        if isinstance(fitted, TensorInput) and fitted.std:
            steps.append("standardised by channel")
        return f"{_size(fitted.shape)} numbers, {listed(steps) or 'as they are'}"
    counts = Counter((column.kind, _manner(column)) for column in fitted.columns)
    parts = [
        f"{counted(count, kind, plural)} ({manner})"
        for wanted, plural in PLURALS.items()
        for (kind, manner), count in counts.items()
        if kind == wanted
    ]
    if fitted.known:
        parts.append(f"{len(fitted.known):,} of them also at the horizon")
    return ", ".join(parts)


def _manner(column: ColumnEncoding) -> str:
    if isinstance(column, NumberColumn):
        scaling = f"{column.scaling.kind} scaling" if column.scaling else "standardised"
        return scaling + (", with bins" if column.edges else "")
    if isinstance(column, CategoryColumn):
        return "embedded" if column.units else "one-hot"
    return MANNERS.get(column.kind, "")


def _missing(columns: Sequence[tuple[Column, ColumnEncoding]], carried: int) -> str:
    filled: Counter[tuple[str, str]] = Counter()
    others = []
    for column, fitted in columns:
        if isinstance(fitted, FlaggedColumn):
            how = fitted.filling + (" and flagged" if fitted.flagged else "")
            filled[fitted.kind, how] += count_gaps(column)
        elif isinstance(fitted, CategoryColumn) and (gaps := int(column.missing.sum())):
            own = "its own" if gaps == 1 else "their own"
            fate = f"given {own if '' in fitted.categories else 'no'} category"
            others.append(f"{counted(gaps, 'value')} of {column.name} {fate}")
        elif isinstance(fitted, TextColumn) and (gaps := int(column.missing.sum())):
            others.append(f"{counted(gaps, 'value')} of {column.name} read as no words")
    forward = [f"{counted(carried, 'past value')} carried forward"] if carried else []
    fills = [f"{counted(gaps, kind)} filled with {how}" for (kind, how), gaps in (+filled).items()]
    return "; ".join(forward + fills + others)


def _column(column: ColumnEncoding, is_lone: bool) -> str:
    match column:
        case NumberColumn():
            return numbers.describe(column)
        case CategoryColumn():
            return categories.describe(column, is_lone)
        case DateColumn():
            return dates.describe(column)
        case TextColumn():
            return words.describe(column)
    return MANNERS.get(column.kind, PASSED)


def _is_flagged(column: ColumnEncoding) -> bool:
    return isinstance(column, FlaggedColumn) and column.flagged


def _share(share: float | None) -> str:
    """Only none and all are written as 0% and 100%."""
    if share is None:
        return ""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else f"{min(share, 0.999):.1%}"


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _percent(percent: int) -> str:
    return f"{percent}%" if percent else "<1%"
