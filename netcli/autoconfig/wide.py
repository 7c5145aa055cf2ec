"""Whether a file to forecast has a column or a row for each series."""

from dataclasses import replace
from itertools import takewhile

from netcli.autoconfig.request import ColumnKey, Request
from netcli.autoconfig.timeline import SECONDS_IN
from netcli.data.sources.config_selector import ConfigSelector
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.tables import open_source
from netcli.encoders.columns.id import counts_rows
from netcli.encoders.dates import holds_dates
from netcli.encoders.numeric import is_all_numbers, is_mostly_numbers
from netcli.errors import InputError, nowhere
from netcli.readers.column import Column
from netcli.readers.wide import Wide, step_numbers
from netcli.spec.sources import FileSource

MIN_STEPS = 8  # in a row


def with_wide_source(request: Request) -> Request:
    """Return the request with its source read as wide, if it is and no column is singled out."""
    source = request.source
    if not isinstance(source, FileSource) or request.targets or request.series is not None:
        return request
    is_series = request.asks_for_series and request.kind in (None, "series")
    if not source.wide and is_series and (found := _detect(request)):
        source = source.model_copy(
            update={"wide": found[0]} | ({"keep": found[1]} if found[1] else {})
        )
    if not source.wide:
        return request
    opened = open_source(source, ConfigSelector(request.data(), nowhere, needs_target=False))
    assert opened.header
    *names, value = opened.header
    if source.wide == "columns":
        return replace(request, source=source, targets=(value,), series=names[-1], kind="series")
    (table,), time = opened.read(range(len(names)), ()), names.pop()
    counts = [len(table.column(at, "", "").factorize()[0]) for at in range(len(names))]
    series = names[counts.index(counts[-1])]  # the first that tells them all apart
    return replace(request, source=source, targets=(value,), series=series, time=time)


def _detect(request: Request) -> tuple[Wide, tuple[ColumnKey, ...]] | None:
    selector = ConfigSelector(request.data(), nowhere, needs_target=False)
    try:
        rows = SourceReader(request.source, selector).read()
    except InputError:  # reading it as it stands will say why
        return None
    if not (rows.layout and rows.columns):
        return None
    columns, header = rows.columns, rows.layout.header
    keys: list[ColumnKey] = [*(header or range(len(columns)))]
    dated = [at for at, each in enumerate(columns) if holds_dates(each)]
    steps = len([*takewhile(_holds_values, reversed(columns))])
    start = len(columns) - steps
    if header and steps > MIN_STEPS and not _are_times(header[start:]):
        start += 1  # a number may name the series
    if len(columns) - start >= MIN_STEPS and request.time is None:
        is_numbered = not header or step_numbers(header[start:])
        is_named = not dated and ((start and not counts_rows(columns[0])) or steps > len(rows))
        if (header and _are_dates_or_numbers(header[start:])) or (is_numbered and is_named):
            return "rows", tuple(keys[:start])
    asked = [at for at, key in enumerate(keys) if request.time in (key, at)]
    time = asked or dated[:1] or [0] * counts_rows(columns[0])
    others = [each for at, each in enumerate(columns) if at not in time]
    is_once = all(len(columns[at].factorize()[0]) == len(rows) for at in time)
    if is_once and len(others) > 1 and all(map(_is_series, others)):
        return "columns", tuple(keys[at] for at in time)
    return None


def _holds_values(column: Column) -> bool:
    return is_mostly_numbers(column) or bool(column.with_na_missing().missing.all())


def _is_series(column: Column) -> bool:
    is_flag = set(column.present_sample.numbers.tolist()) == {0, 1}
    return _holds_values(column) and not is_flag and column.name.lower() not in SECONDS_IN


def _are_dates_or_numbers(names: tuple[str, ...]) -> bool:
    column = Column.from_texts(names)
    return is_all_numbers(column) or (holds_dates(column) and holds_dates(column.take(slice(1))))


def _are_times(names: tuple[str, ...]) -> bool:
    return bool(step_numbers(names)) or _are_dates_or_numbers(names)
