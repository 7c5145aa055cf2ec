"""A config that forecasts a series: numbers by an ensemble, and classes by a recurrent network."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from netcli.autoconfig.draft import TEST_FRACTION, Draft, Role, Setting, one_or_all, steps_for
from netcli.autoconfig.forecasts import held_out_fractions, is_past, recipe, too_short_error
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.autoconfig.timeline import SECONDS_IN, Timeline, calendar_parts
from netcli.data.leaks import comparable_values
from netcli.data.preprocessor import Window
from netcli.data.training_source import NO_PRECEDENT, TrainingSource
from netcli.encoders import NumberTarget
from netcli.encoders.columns.id import counts_rows
from netcli.errors import InputError, listed, quoted

USUAL_LENGTH, MAX_LENGTH = 24, 96
SHORT_SERIES = 600  # rows, of which a tenth would hold too few windows to validate on
BATCH_SIZE = 64
EPOCHS = 10
MIN_STEPS, MAX_STEPS = 1000, 20_000

RECURRENT = """\
model:
  - gru: 32
  - head
train:
  steps: {steps}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 7e-3, weight_decay: 0.2}}}}
  schedule: cosine
  clip_norm: 1
  ema: 0.99
"""


def draft_for_series(table: TableProfile, timeline: Timeline, request: Request) -> Draft:
    is_numeric = all(type(x) is NumberTarget and not x.notation for x in table.targets.values())
    horizons = sorted(set(request.horizons)) or [1]
    known = table.known or (_known_columns(table, timeline, horizons[-1]) if is_numeric else [])
    roles = Roles.of(table, request, dict(_series_roles(table, timeline, known)))
    data = [*roles.settings()]
    is_range = len(horizons) > 2 and horizons[-1] - horizons[0] == len(horizons) - 1
    keys = {"time": timeline.time, "series": timeline.series}
    window: dict[str, Any] = {
        "horizon": f"{horizons[0]}..{horizons[-1]}" if is_range else one_or_all(horizons),
        **{key: table.keys[name] for key, name in keys.items() if name},
    }
    if is_numeric and timeline.time and timeline.has_calendar(table):
        known = [*dict.fromkeys([timeline.time, *known])]
    window |= {"known": table.written(known)} if known else {}
    if is_numeric:
        test, validation = held_out_fractions(table, timeline, horizons)
        held_out = {"validation": validation, "test": test}
        found = _fitted_window(request, window=window, **held_out, **{x.key: x.value for x in data})
        window = ({"length": found.length, "season": found.season} if found else {}) | window
        written = recipe(table, found.long_season if found else None)
    else:
        fraction = 0.2 if timeline.longest < SHORT_SERIES else 0.1
        window = {"length": _length(table, timeline, fraction, horizons[-1])} | window
        held_out = {"validation": fraction, "test": TEST_FRACTION}
        steps = steps_for(table.row_count, EPOCHS, BATCH_SIZE, MIN_STEPS, MAX_STEPS)
        written = RECURRENT.format(steps=steps, batch_size=BATCH_SIZE)
    data += [
        Setting("window", window, "the rows to read, and how far to look"),
        Setting("validation", held_out["validation"]),
        Setting("test", held_out["test"], "the latest rows, held out for the final score"),
    ]
    return Draft(
        kind="series",
        title=f"Forecasts {listed(map(quoted, table.targets))} from the rows before.",
        data=data,
        recipe=written,
        notes=[*roles.notes(), *_notes(roles, timeline)],
        columns=roles.columns,
    )


def _fitted_window(request: Request, **keys: Any) -> Window | None:
    """Return the window, with its look-back and seasons, that training would find."""
    with suppress(InputError):  # loading the config reports it
        source = TrainingSource(request.data(**keys), 0)
        rows = source.read_training(needs_target=True)
        return source.fit(rows, NO_PRECEDENT).preprocessor.window
    return None


def _known_columns(table: TableProfile, timeline: Timeline, lead: int) -> list[str]:
    """Name the columns that change, and that go on for `lead` rows after most series' targets."""
    past = is_past(table, timeline)
    before, after = (np.bincount(timeline.groups, x) for x in (past, ~past))
    if 2 * ((before > 0) & (after >= lead)).sum() <= (before > 0).sum():
        return []
    future, useless = ~past & (before > 0)[timeline.groups], _time_tellers(table, timeline)
    return [
        name
        for name in table.of_type("number", "boolean", "category")
        if not table.schemas[name].spec.type.missing(table.columns[name])[future].any()
        and _changes(table, timeline, name)
        and name not in useless
    ]


def _changes(table: TableProfile, timeline: Timeline, name: str) -> bool:
    earlier, later = comparable_values(table.columns[name])[np.array(timeline.pairs)]
    return bool((earlier != later).any())


def _time_tellers(table: TableProfile, timeline: Timeline) -> list[str]:
    parts = calendar_parts(table)
    years = np.ptp(timeline.moments) / SECONDS_IN["year"]
    useless = [parts.get("year"), parts.get("day"), parts.get("month") if years < 2 else None]
    useless += [name for name in table.of_type("number") if counts_rows(table.columns[name])]
    return [*filter(None, [*useless, timeline.time]), *table.of_type("date")]


def _series_roles(
    table: TableProfile, timeline: Timeline, known: list[str]
) -> Iterator[tuple[str, tuple[Role, str]]]:
    """Yield the roles that differ in a series. A column that only tells the time misleads."""
    for name in _time_tellers(table, timeline):
        yield name, ("ignore", "it only tells the time")
    for name in table.of_type("image"):
        yield name, ("ignore", "a window cannot hold images")
    count = len(np.unique(timeline.groups))
    for name in table.of_type("category") if count > 1 else ():
        if table.count_distinct(name) == count and not _changes(table, timeline, name):
            yield name, ("ignore", "it only names the series")
    for name in known:
        yield name, ("input", "known ahead")
    if timeline.time:
        yield timeline.time, ("time", "it orders the rows")
    if timeline.series:
        yield timeline.series, ("series", "each of its values has a series of its own")


def _length(table: TableProfile, timeline: Timeline, fraction: float, lead: int) -> int:
    """Return a window length that leaves half the validation rows as targets."""
    room = (int(fraction * timeline.longest) - lead) // 2
    if room < 1:
        raise too_short_error(table, timeline.longest, lead)
    return min(max(USUAL_LENGTH, 2 * lead), MAX_LENGTH, room)


def _notes(roles: Roles, timeline: Timeline) -> Iterator[str]:
    table, request = roles.table, roles.request
    if wide := getattr(request.source, "wide", None):
        yield f"Each of the file's {wide} is read as a series." + (
            " To forecast one from the others, name it with --target." * (wide == "columns")
        )
    if not request.asks_for_series:
        target = next(iter(table.targets))
        strength = timeline.autocorrelation(table.columns[target].numbers)
        yield (
            "Read as a series: the rows are in time order by "
            f"{listed(map(quoted, timeline.columns))}, and {quoted(target)} follows its last value "
            f"(autocorrelation {strength:.2f})."
        )
        yield "To predict each row from its own columns instead, add --kind table."
    elif not timeline.time:
        yield "The rows are taken to run oldest first. To sort them by a column, add --time."
    if not request.horizons:
        yield "It forecasts one row ahead. For more, add --horizon, as in `--horizon 1..12`."
    inputs = (each.name for each in roles.columns if each.role == "input" and not each.reason)
    if past := [quoted(name) for name in inputs if _changes(table, timeline, name)]:
        yield f"Only the past of {listed(past, most=3)} is read. If known ahead, add --known."
