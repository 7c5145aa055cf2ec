"""The model as a list of its layers, with branches beside it as in a version-control log.

So it is never wider than a phone, and a deep model flows into columns on a wide page.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from netcli.errors import listed
from netcli.graph import Shape
from netcli.model.diagram import Outline
from netcli.report.markup import label, tag

ROW = 26  # pixels, as in the style sheet
LANE, WIDEST_LANES = 12, 84
SHORTEST_PIECE, LONGEST_PIECE = 3, 12  # rows that stay in one column
LONGEST_COLUMN = 24


@dataclass(frozen=True)
class _Stop:
    name: str
    style: str
    remark: str = ""  # such as its kind, where its name does not say it
    shape: Shape = ()
    parameters: int = 0


@dataclass(frozen=True)
class _Wire:
    source: int  # a row
    reader: int
    lane: int  # 0 runs through the dots

    @property
    def crossed(self) -> range:
        """The rows whose upper edges it passes."""
        return range(min(self.source, self.reader) + 1, max(self.source, self.reader) + 1)


def wiring(outline: Outline) -> Element:
    stops = list(_stops(outline))
    rows = {stop.name: row for row, stop in enumerate(stops)}
    wires = _wires([(rows[x], rows[reader]) for x, reader in outline.edges if x in rows])
    lanes = max((wire.lane for wire in wires), default=0)
    gap = min(LANE, WIDEST_LANES / max(lanes, 1))
    spine = 6 + lanes * gap
    sources = defaultdict(list)
    for source, reader in outline.edges:
        sources[reader].append(source)
    crossing: list[list[_Wire]] = [[] for _ in stops]
    for wire in wires:
        for row in wire.crossed:
            crossing[row].append(wire)
    pieces = []
    for piece in _pieces(crossing):
        seen = dict.fromkeys(x for own in crossing[piece.start : piece.stop + 1] for x in own)
        width, height = spine + 10, ROW * len(piece)
        gutter = tag(
            "svg",
            (_path(wire, spine, spine - gap * wire.lane) for wire in seen),
            (tag(f"circle.{stops[row].style}", cx=spine, cy=_middle(row), r=4) for row in piece),
            viewBox=f"0 {ROW * piece.start} {width} {height}",
            width=width,
            height=height,
            aria_hidden="true",
        )
        lines = (_line(stops[row], sources[stops[row].name]) for row in piece)
        pieces.append(tag("div", gutter, tag("ul", lines)))
    return tag("div.wiring.long" if len(stops) > LONGEST_COLUMN else "div.wiring", pieces)


def _stops(outline: Outline) -> Iterator[_Stop]:
    """A target that only a loss reads is named there, so that a plain model has no branch."""
    yield from (_Stop(name, "data", "input", shape) for name, shape in outline.inputs.items())
    read = {source for source, reader in outline.edges if reader not in outline.losses}
    yield from (_Stop(name, "data", "", x) for name, x in outline.targets.items() if name in read)
    for layer in outline.layers:
        kind, style = layer.kind * layer.item.is_named, "learned" if layer.weights else "plain"
        yield _Stop(layer.name, style, kind, layer.shape, layer.parameters)
    for loss in outline.losses:
        aims = [name for name in outline.targets if (name, loss) in outline.edges]
        against = listed(name.removeprefix("target ") for name in aims)
        yield _Stop(loss, "loss", against and f"against {against}")


def _wires(edges: list[tuple[int, int]]) -> list[_Wire]:
    """Short branches lie innermost, and those that leave one layer the same way share a lane."""
    wires = [_Wire(source, reader, 0) for source, reader in edges if reader == source + 1]
    bundles = defaultdict(list)
    for source, reader in edges:
        if reader != source + 1:
            bundles[source, reader > source].append(reader)
    spans = {key: range(min(key[0], *ends), max(key[0], *ends)) for key, ends in bundles.items()}
    taken: dict[int, set[int]] = defaultdict(set)
    for key in sorted(spans, key=lambda key: len(spans[key])):
        lane = next(n for n in range(1, len(spans) + 1) if taken[n].isdisjoint(spans[key]))
        taken[lane].update(spans[key])
        wires += [_Wire(key[0], reader, lane) for reader in bundles[key]]
    return wires


def _pieces(crossing: list[list[_Wire]]) -> Iterator[range]:
    """Cut where no branch is cut, if that can be."""
    start = 0
    for row in range(1, len(crossing)):
        is_clear = not any(wire.lane for wire in crossing[row])
        if row - start >= (SHORTEST_PIECE if is_clear else LONGEST_PIECE):
            yield range(start, start := row)
    yield range(start, len(crossing))


def _middle(row: int) -> int:
    return ROW * row + ROW // 2


def _path(wire: _Wire, spine: float, lane: float) -> Element:
    start, end = _middle(wire.source), _middle(wire.reader)
    if not wire.lane:
        return tag("path", d=f"M{spine} {start}V{end}")
    bend = ROW // 2 if end > start else -ROW // 2
    away = f"M{spine} {start}Q{lane} {start + bend / 2} {lane} {start + 1.5 * bend}"
    back = f"V{end - bend / 2}Q{lane} {end} {min(lane + 6, spine - 5)} {end}H{spine - 5}"
    return tag("path.branch", d=f"{away}{back}m-3.5 -3l3.5 3l-3.5 3")


def _line(stop: _Stop, sources: list[str]) -> Element:
    owners, _, own = ("", "", stop.name) if stop.style == "data" else stop.name.rpartition(".")
    name = tag(
        "span.name",
        tag("small.owners", f"{owners}.") if owners else None,
        tag("span", label(own), tag("small", f" {stop.remark}") if stop.remark else None),
    )
    shape = tag("small", "\N{MULTIPLICATION SIGN}".join(map(str, stop.shape)))
    count = tag("span.amount", f"{stop.parameters:,}" if stop.parameters else "")
    reads = f" reads {', '.join(sources)}" if sources else ""
    return tag("li", name, shape, count, title=stop.name + reads)
