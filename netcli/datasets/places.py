"""Where each of the user's columns lies among the encoded inputs."""

from collections import defaultdict
from collections.abc import Iterator

from netcli.datasets.encoding import Encoding
from netcli.datasets.reading.layout import column_name

Features = tuple[str, slice]  # an input, and a stretch of its last axis


def columns_of(encoding: Encoding, name: str) -> list[str]:
    """Those that the input `name` is read from. Arrays and texts have none."""
    layout = encoding.layout
    if layout is None:
        return []
    return [column_name(layout.header, at) for at in layout.inputs.get(name, ())]


def features_by_column(encoding: Encoding) -> dict[str, list[Features]]:
    """A column may be in several inputs, and comes twice where it is known ahead."""
    found = defaultdict(list)
    for name in encoding.inputs:
        for column, stretch in _stretches(encoding, name):
            found[column].append((name, stretch))
    return dict(found)


def _stretches(encoding: Encoding, name: str) -> Iterator[tuple[str, slice]]:
    fitted, columns = encoding.inputs[name], columns_of(encoding, name)
    if fitted.kind == "columns":
        end = 0
        for column in (*fitted.columns, *(fitted.columns[index] for index in fitted.known)):
            if column.width:
                yield column.name, slice(end, end := end + column.width)
    elif len(columns) == 1:
        yield columns[0], slice(None)
    elif fitted.shape == (len(columns),):  # but not the pixels of an image
        yield from ((column, slice(at, at + 1)) for at, column in enumerate(columns))
