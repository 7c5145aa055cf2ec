"""A recurrent network that forecasts a series."""

from collections.abc import Iterator

import numpy as np

from netcli.autoconfig.draft import TEST_FRACTION, Draft, Role, Setting, one_or_all, steps_for
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.autoconfig.timeline import SECONDS_IN, Timeline, calendar_parts
from netcli.encoders.columns.id import counts_rows
from netcli.errors import Place, counted, input_error, listed, quoted

USUAL_LENGTH, MAX_LENGTH = 24, 96
SHORT_SERIES = 600  # rows, of which a tenth would hold too few windows to validate on
BATCH_SIZE = 64
EPOCHS = 10
MIN_STEPS, MAX_STEPS = 1000, 20_000

JOIN = "  - {concat: {}, from: [past, x]}\n"
CHANGE = """\
  - dense: {{units: {horizons}, init: zeros}}
  - expr: _ + past[:, -1, :1]  # it learns the change from the last known value
"""
RECIPE = """\
model:
{start}  - gru: 32
{end}train:
  steps: {steps}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 7e-3, weight_decay: 0.2}}}}
  schedule: cosine
  clip_norm: 1
  ema: 0.99
"""


def draft_for_series(table: TableProfile, timeline: Timeline, request: Request) -> Draft:
    roles = Roles.of(table, request, dict(_series_roles(table, timeline)))
    horizons = sorted(set(request.horizons)) or [1]
    fraction = 0.2 if timeline.longest < SHORT_SERIES else 0.1
    keys = {"time": timeline.time, "series": timeline.series}
    window = {
        "length": _length(table, timeline, fraction, max(horizons)),
        "horizon": one_or_all(horizons),
        **{key: table.keys[name] for key, name in keys.items() if name},
    }
    data = [*roles.settings(), Setting("window", window, "the rows to read, and how far to look")]
    start, end = "", "  - head\n"
    if [target.task for target in table.targets.values()] == ["regression"]:
        data.append(Setting("inputs", {"past": table.written([*table.targets])}))
        start, end = JOIN * bool(roles.inputs()), CHANGE.format(horizons=len(horizons))
    data += [Setting("validation", fraction)] * (timeline.longest < SHORT_SERIES)
    data.append(Setting("test", TEST_FRACTION, "the latest rows, held out for the final score"))
    steps = steps_for(table.row_count, EPOCHS, BATCH_SIZE, MIN_STEPS, MAX_STEPS)
    return Draft(
        kind="series",
        title=f"Forecasts {listed(map(quoted, table.targets))} from the rows before.",
        data=data,
        recipe=RECIPE.format(start=start, end=end, steps=steps, batch_size=BATCH_SIZE),
        notes=[*roles.notes(), *_notes(table, timeline, request)],
        columns=roles.columns,
    )


def _series_roles(
    table: TableProfile, timeline: Timeline
) -> Iterator[tuple[str, tuple[Role, str]]]:
    """Yield the roles that differ in a series. A column that only tells the time misleads."""
    parts = calendar_parts(table)
    years = np.ptp(timeline.moments) / SECONDS_IN["year"]
    useless = [parts.get("year"), parts.get("day"), parts.get("month") if years < 2 else None]
    useless += [name for name in table.of_type("number") if counts_rows(table.columns[name])]
    for name in [*filter(None, useless), *table.of_type("date")]:
        yield name, ("ignore", "it only tells the time")
    for name in table.of_type("image"):
        yield name, ("ignore", "a window cannot hold images")
    if timeline.time:
        yield timeline.time, ("time", "it orders the rows")
    if timeline.series:
        yield timeline.series, ("series", "each of its values has a series of its own")


def _length(table: TableProfile, timeline: Timeline, fraction: float, lead: int) -> int:
    """Return a window length that leaves half the validation rows as targets."""
    room = (int(fraction * timeline.longest) - lead) // 2
    if room < 1:
        raise input_error(
            f"a series of {counted(timeline.longest, 'row')} is too short to forecast "
            f"{counted(lead, 'row')} ahead, and to check that on held-out rows",
            Place(table.file),
            help="give more rows or a shorter --horizon, or read it with --kind table",
        )
    return min(max(USUAL_LENGTH, 2 * lead), MAX_LENGTH, room)


def _notes(table: TableProfile, timeline: Timeline, request: Request) -> Iterator[str]:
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
        yield "It forecasts one row ahead. For more, add --horizon."
