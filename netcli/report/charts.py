"""SVG charts. They stretch with the page, while stroke widths and text keep their size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from netcli.graph import Array
from netcli.report.markup import Content, tag

VIEWBOX_SIZE = 1000  # the side of the square in which marks are drawn
MAX_POINTS = 600  # on a line
LOG_SCALE_RATIO = 50  # above this max/min ratio, a loss gets a logarithmic axis
MAX_MAGNITUDE = 1e300  # larger values could overflow when an axis is computed


@dataclass(frozen=True)
class Axis:
    """The limits, ticks and scale of a chart axis."""

    low: float
    high: float
    ticks: list[float]
    is_logarithmic: bool = False
    labels: Sequence[str] = ()  # of the ticks, in place of their numbers

    @staticmethod
    def fit(values: Array, may_be_logarithmic: bool = False, is_integer: bool = False) -> "Axis":
        """Return an axis that covers the finite `values`, with a margin and round ticks."""
        values = values[np.abs(values) < MAX_MAGNITUDE]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        if may_be_logarithmic and 1 / MAX_MAGNITUDE < low < high / LOG_SCALE_RATIO:
            powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
            factors = (1, 3) if len(powers) < 3 else (1,)
            ticks = [
                k * 10.0**n
                for n in [powers[0] - 1, *powers[:: len(powers) // 6 + 1]]
                for k in factors
            ]
            return Axis(low / 1.2, high * 1.2, [x for x in ticks if low <= x <= high], True)
        is_flat = high - low <= max(1e-9 * abs(high), 1 / MAX_MAGNITUDE)
        margin = (1 if is_integer else abs(high) / 10 or 1) if is_flat else (high - low) / 25
        low, high = low - margin, high + margin
        power = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(k * power for k in (1, 2, 5, 10) if (high - low) / (k * power) <= 5.5)
        step = max(step, 1) if is_integer else step
        counts = range(math.ceil(low / step), math.floor(high / step) + 1)
        return Axis(low, high, [count * step for count in counts])

    def fraction(self, values: Array | float) -> Array:
        """Return each value's position along the axis, from 0 to 1."""
        scale = np.log if self.is_logarithmic else np.asarray
        return np.asarray((scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low)))

    def tick_labels(self) -> list[tuple[float, str]]:
        numbers = (f"{x:,.0f}" if 1e3 <= abs(x) < 1e7 else f"{x:.6g}" for x in self.ticks)
        texts = self.labels or numbers
        return [(float(self.fraction(x)), text) for x, text in zip(self.ticks, texts, strict=True)]


@dataclass(frozen=True)
class Plot:
    """A pair of axes on which marks are drawn."""

    x_axis: Axis
    y_axis: Axis

    def line(self, x: Array, y: Array, style: str) -> Element:
        """Draw a line, with gaps at non-finite values and a dot for each isolated point."""
        if len(x) > MAX_POINTS:  # keep each bucket's minimum and maximum, so no spike is lost
            parts = np.array_split(np.arange(len(x)), MAX_POINTS // 2)
            kept = np.unique([(at[y[at].argmin()], at[y[at].argmax()]) for at in parts])
            x, y = x[kept], y[kept]
        points = ["", *self._points(x, y), ""]
        joined, isolated = [], []
        for before, point, after in zip(points, points[1:], points[2:], strict=False):
            if point and (before or after):
                joined.append(("L" if before else "M") + point)
            elif point:
                isolated.append(f"M{point}h0")
        dots = tag("path.dot", d="".join(isolated)) if isolated else None
        return tag(f"g.{style}", tag("path.line", d="".join(joined)), dots)

    def dots(self, x: Array, y: Array, style: str) -> Element:
        points = filter(None, self._points(x, y))
        return tag(f"g.{style}", (tag("path.dot", d=f"M{point}h0") for point in points))

    def band(self, x: Array, lower: Array, upper: Array, style: str) -> Element:
        corners = filter(None, self._points(np.append(x, x[::-1]), np.append(lower, upper[::-1])))
        return tag(f"g.{style}", tag("path.band", d="M" + "L".join(corners) + "Z"))

    def histogram(self, edges: Array, counts: Array) -> Element:
        corners = self._points(edges.repeat(2), np.pad(counts.repeat(2), 1))
        return tag("path.area", d="M" + "L".join(corners))

    def render(self, marks: Iterable[Element], x_label: str, description: str) -> Element:
        """Return the complete chart: `marks`, grid lines and labels."""
        grid, y_ticks = [], self.y_axis.tick_labels()
        for fraction, text in y_ticks:
            y = f"{1 - fraction:.2%}"
            grid.append(tag("line.rule", x1=0, x2="100%", y1=y, y2=y))
            grid.append(tag("text.up", text, x=-8, y=y))
        for fraction, text in self.x_axis.tick_labels():
            grid.append(tag("text", text, x=f"{fraction:.2%}", y="100%", dy=16))
        grid.append(tag("text", x_label, x="50%", y="100%", dy=34))
        square = tag(
            "svg", marks, viewBox=f"0 0 {VIEWBOX_SIZE} {VIEWBOX_SIZE}", preserveAspectRatio="none"
        )
        margin = 10 + 7 * max((len(text) for _, text in y_ticks), default=0)
        chart = tag("svg", grid, square, role="img", aria_label=description)
        return tag("div.plot", chart, style=f"padding-left:{margin}px")

    def _points(self, x: Array, y: Array) -> list[str]:
        pairs = VIEWBOX_SIZE * np.column_stack(
            [self.x_axis.fraction(x), 1 - self.y_axis.fraction(y)]
        )
        return [f"{a:.0f} {b:.0f}" if abs(a) + abs(b) < 3 * VIEWBOX_SIZE else "" for a, b in pairs]


def legend(entries: Iterable[tuple[str, Content]]) -> Element:
    """Return a legend. Each entry is a CSS class and its label."""
    return tag("ul.legend", (tag("li", tag(f"i.key.{style}"), name) for style, name in entries))


def bars(rows: Sequence[tuple[Content, float, Content]]) -> Element:
    """Return a bar chart of `(name, amount, text)` rows. A negative amount has no bar."""
    largest = max((amount for _, amount, _ in rows if 0 < amount < math.inf), default=1)
    cells = []
    for name, amount, text in rows:
        width = min(amount / largest, 1) if amount > 0 else 0
        bar = tag("span.track", tag("i", style=f"width:{width:.1%}"))
        cells.append(tag("li", tag("span", name), bar, tag("span.amount", text)))
    return tag("ul.bars", cells)


def signed_bars(rows: Sequence[tuple[Content, float, Content]]) -> Element:
    """Like `bars`, with negative amounts to the left of zero."""
    amounts = np.nan_to_num([0.0, *(amount for _, amount, _ in rows)], posinf=0, neginf=0)
    low, span, cells = amounts.min(), np.ptp(amounts) or 1, []
    for (name, _, text), amount in zip(rows, amounts[1:], strict=True):
        style = f"margin-left:{(min(amount, 0) - low) / span:.1%};width:{abs(amount) / span:.1%}"
        bar = tag("span.track", tag("i.raises" if amount > 0 else "i.lowers", style=style))
        cells.append(tag("li", tag("span", name), bar, tag("span.amount", text)))
    return tag("ul.bars", cells)
