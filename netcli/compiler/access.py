"""Traces an element through views to the memory that it is loaded from."""

from collections.abc import Iterable, Iterator

from netcli.compiler.fusion import Stage, storage
from netcli.graph import Node, ShapeError, uniform
from netcli.graph.forms import Read, Source, View, Within
from netcli.graph.index import Index, Lookup, ravel, unravel

Element = tuple[Node, Index]  # a node, and a row-major position in it


def source_of(view: Node, position: Index) -> Source:
    """Return where the element of `view` at `position` comes from."""
    assert isinstance(view.op.form, View)
    return view.op.form.source(unravel(position, view.shape), *view.inputs, **view.attributes)


def element_of(read: Read) -> Element:
    """Return the buffer and the flat position that `read` refers to."""
    if not all(map(Index.within, read.coordinates, read.node.shape)):
        raise ShapeError(f"a view may read outside {read.node}")  # and kernels check no bounds
    return storage(read.node), ravel(read.coordinates, read.node.shape)


def lookups_of(read: Read) -> list[Index]:
    """Return the data-dependent indices of `read`.

    They need a bounds check even if the node that is read is a uniform constant.
    """
    terms = (term for coordinate in read.coordinates for term in coordinate.terms)
    return [Index.of(term) for term in terms if isinstance(term, Lookup)]


def _parts(source: Source) -> Iterator[Element | Index]:
    match source:
        case Read():
            yield element_of(source)
            yield from lookups_of(source)
        case Within(index, _, inside, outside):
            yield index
            yield from _parts(inside)
            yield from _parts(outside)
        case _:
            yield source


def trace(stage: Stage, elements: Iterable[Element]) -> tuple[list[Element], list[Index]]:
    """Return what `stage` loads to compute `elements`, and every index used on the way.

    The trace stops at the stage's anchor.
    """
    loads: list[Element] = []
    indices: list[Index] = []
    seen: set[Element | Index] = set()
    stack: list[Element | Index] = [(storage(node), position) for node, position in elements]
    while stack:
        if (item := stack.pop()) in seen:
            continue
        seen.add(item)
        if isinstance(item, Index):
            indices.append(item)
            stack += [(storage(t.node), t.index) for t in item.all_terms if isinstance(t, Lookup)]
            continue
        node, position = item
        if node is stage.anchor or node.op is uniform:
            continue
        if node not in stage.computed:
            loads.append(item)
            stack.append(position)
        elif isinstance(node.op.form, View):
            stack += _parts(source_of(node, position))
        else:
            stack += [(storage(x), position) for x in node.inputs]
    return loads, indices
