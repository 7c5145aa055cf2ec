"""ISO dates, read and placed in the calendar by the exported graph."""

import math

import numpy as np

from netcli import ops
from netcli.datasets.columns.dates import THURSDAY
from netcli.datasets.encoding import Cycle
from netcli.datasets.reading.steps import DAY
from netcli.export.strings import fields, joined, provided, text
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import cast, elementwise_operator

FORM = "YYYY-MM-DD, perhaps with HH:MM or HH:MM:SS"
EPOCH = "1970-01-01"

_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?"
_PATTERN = rf"[0-9]{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])([T ]{_CLOCK})?"
_DAYS_BEFORE_EPOCH = 719_468  # from the first of March of the year 0


class Dates:
    """Every number is a float64."""

    def __init__(self, texts: Node, refusal: str) -> None:
        is_shaped = elementwise_operator("RegexFullMatch", texts, dtype=bool, pattern=_PATTERN)
        before, after = fields(
            elementwise_operator("Where", is_shaped, texts, text(EPOCH)), "T", 2, "0"
        )
        date, clock = fields(joined(joined(before, text(" ")), after), " ", 2, "0")
        self.year, self.month, day = (cast(x, np.float64) for x in fields(date, "-", 3, "1"))
        hours, minutes, seconds = (cast(x, np.float64) for x in fields(clock, ":", 3, "0"))
        self.midnight = _start(self.year, self.month) + (day - 1) * DAY
        exists = is_shaped & (self.midnight < _start(self.year, self.month + 1))
        self.seconds = provided(
            exists, self.midnight + hours * 3600 + minutes * 60 + seconds, refusal
        )

    def features(self, cycle: Cycle) -> list[Node]:
        match cycle:
            case "week":
                weekday = (ops.astype(self.midnight / DAY, np.int64) + THURSDAY) % 7
                return [ops.astype(weekday == day, np.float64) for day in range(7)]
            case "year":
                january = ops.ones_like(self.month)
                start, end = _start(self.year, january), _start(self.year + 1, january)
            case "month":
                start, end = _start(self.year, self.month), _start(self.year, self.month + 1)
            case "day":
                start, end = self.midnight, self.midnight + DAY
        angles = 2 * math.pi * (self.seconds - start) / (end - start)
        return [ops.sin(angles), ops.cos(angles)]


def _start(year: Node, month: Node) -> Node:
    """Of a month up to the 13th, in seconds. Years count from March, to end on their leap day."""
    year, month = ops.where(month < 3, year - 1, year), ops.where(month < 3, month + 9, month - 3)
    leaps = ops.floor(year / 4) - ops.floor(year / 100) + ops.floor(year / 400)
    return (365 * year + leaps + ops.floor((153 * month + 2) / 5) - _DAYS_BEFORE_EPOCH) * DAY
