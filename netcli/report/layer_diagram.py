"""Draw the model as a list of layers, with branches beside it as in `git log --graph`.

This layout fits a phone's width, and lets a deep model flow into columns on a wide page.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from netcli.errors import listed
from netcli.graph import Shape
from netcli.model.diagram import Outline
from netcli.report.markup import label, tag

ROW_HEIGHT = 26  # pixels, as in the style sheet
LANE_WIDTH, MAX_GUTTER_WIDTH = 12, 84
MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 3, 12  # rows that stay in one column
MAX_COLUMN_ROWS = 24


@dataclass(frozen=True)
class _Row:
    name: str
    style: str
    remark: str = ""  # such as its kind, where its name does not say it
    shape: Shape = ()
    parameters: int = 0


@dataclass(frozen=True)
class _Edge:
    source: int  # a row index, as is `consumer`
    consumer: int
    lane: int  # 0 is the main line, through the dots

    @property
    def crossed_rows(self) -> range:
        """The rows whose top borders this edge crosses."""
        return range(min(self.source, self.consumer) + 1, max(self.source, self.consumer) + 1)


def layer_diagram(outline: Outline) -> Element:
    rows = list(_rows(outline))
    row_indices = {row.name: index for index, row in enumerate(rows)}
    routed = _assign_lanes(
        [
            (row_indices[x], row_indices[consumer])
            for x, consumer in outline.edges
            if x in row_indices
        ]
    )
    lanes = max((edge.lane for edge in routed), default=0)
    gap = min(LANE_WIDTH, MAX_GUTTER_WIDTH / max(lanes, 1))
    dot_x = 6 + lanes * gap
    sources = defaultdict(list)
    for source, consumer in outline.edges:
        sources[consumer].append(source)
    crossing: list[list[_Edge]] = [[] for _ in rows]
    for edge in routed:
        for row in edge.crossed_rows:
            crossing[row].append(edge)
    chunks = []
    for chunk in _chunks(crossing):
        seen = dict.fromkeys(
            x for row_edges in crossing[chunk.start : chunk.stop + 1] for x in row_edges
        )
        width, height = dot_x + 10, ROW_HEIGHT * len(chunk)
        gutter = tag(
            "svg",
            (_path(edge, dot_x, dot_x - gap * edge.lane) for edge in seen),
            (tag(f"circle.{rows[row].style}", cx=dot_x, cy=_row_centre(row), r=4) for row in chunk),
            viewBox=f"0 {ROW_HEIGHT * chunk.start} {width} {height}",
            width=width,
            height=height,
            aria_hidden="true",
        )
        lines = (_line(rows[row], sources[rows[row].name]) for row in chunk)
        chunks.append(tag("div", gutter, tag("ul", lines)))
    return tag("div.wiring.long" if len(rows) > MAX_COLUMN_ROWS else "div.wiring", chunks)


def _rows(outline: Outline) -> Iterator[_Row]:
    """Yield a row for each input, layer and loss, and for each target that a layer reads.

    A target that only a loss reads is named in the loss's row, so a sequential model has no branch.
    """
    yield from (_Row(name, "data", "input", shape) for name, shape in outline.inputs.items())
    read = {source for source, consumer in outline.edges if consumer not in outline.losses}
    yield from (_Row(name, "data", "", x) for name, x in outline.targets.items() if name in read)
    for layer in outline.layers:
        kind, style = layer.kind * layer.item.is_named, "learned" if layer.weights else "plain"
        yield _Row(layer.name, style, kind, layer.shape, layer.parameters)
    for loss in outline.losses:
        targets = [name for name in outline.targets if (name, loss) in outline.edges]
        against = listed(name.removeprefix("target ") for name in targets)
        yield _Row(loss, "loss", against and f"against {against}")


def _assign_lanes(edges: list[tuple[int, int]]) -> list[_Edge]:
    """Give each edge a lane, with the shortest branches innermost.

    Branches that leave the same layer in the same direction share a lane.
    """
    routed = [_Edge(source, consumer, 0) for source, consumer in edges if consumer == source + 1]
    bundles = defaultdict(list)
    for source, consumer in edges:
        if consumer != source + 1:
            bundles[source, consumer > source].append(consumer)
    spans = {key: range(min(key[0], *ends), max(key[0], *ends)) for key, ends in bundles.items()}
    taken: dict[int, set[int]] = defaultdict(set)
    for key in sorted(spans, key=lambda key: len(spans[key])):
        lane = next(n for n in range(1, len(spans) + 1) if taken[n].isdisjoint(spans[key]))
        taken[lane].update(spans[key])
        routed += [_Edge(key[0], consumer, lane) for consumer in bundles[key]]
    return routed


def _chunks(crossing: list[list[_Edge]]) -> Iterator[range]:
    """Split the rows into chunks that each stay in one column, avoiding cuts across branches."""
    start = 0
    for row in range(1, len(crossing)):
        is_clear = not any(edge.lane for edge in crossing[row])
        if row - start >= (MIN_CHUNK_ROWS if is_clear else MAX_CHUNK_ROWS):
            yield range(start, start := row)
    yield range(start, len(crossing))


def _row_centre(row: int) -> int:
    return ROW_HEIGHT * row + ROW_HEIGHT // 2


def _path(edge: _Edge, dot_x: float, lane: float) -> Element:
    start, end = _row_centre(edge.source), _row_centre(edge.consumer)
    if not edge.lane:
        return tag("path", d=f"M{dot_x} {start}V{end}")
    bend = ROW_HEIGHT // 2 if end > start else -ROW_HEIGHT // 2
    away = f"M{dot_x} {start}Q{lane} {start + bend / 2} {lane} {start + 1.5 * bend}"
    back = f"V{end - bend / 2}Q{lane} {end} {min(lane + 6, dot_x - 5)} {end}H{dot_x - 5}"
    return tag("path.branch", d=f"{away}{back}m-3.5 -3l3.5 3l-3.5 3")


def _line(row: _Row, sources: list[str]) -> Element:
    prefix, _, short_name = ("", "", row.name) if row.style == "data" else row.name.rpartition(".")
    name = tag(
        "span.name",
        tag("small.owners", f"{prefix}.") if prefix else None,
        tag("span", label(short_name), tag("small", f" {row.remark}") if row.remark else None),
    )
    shape = tag("small", "\N{MULTIPLICATION SIGN}".join(map(str, row.shape)))
    count = tag("span.amount", f"{row.parameters:,}" if row.parameters else "")
    reads = f" reads {', '.join(sources)}" if sources else ""
    return tag("li", name, shape, count, title=row.name + reads)
