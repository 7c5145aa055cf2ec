"""An index that was out of range as a program ran, as an error that names its layer."""

from collections.abc import Iterator
from contextlib import contextmanager

from netcli.errors import input_error, listed
from netcli.graph import Program, topological
from netcli.graph.traversal import sources_of
from netcli.ops.gathering import IndexFault, gather_rows


@contextmanager
def reporting_bad_indices(program: Program) -> Iterator[None]:
    try:
        yield
    except IndexFault:
        nodes = topological(program.results, sources_of)
        suspects = {x.origin: None for x in nodes if x.op is gather_rows and x.origin.place}
        names = listed((origin.layer for origin in suspects), "or", most=5) or "the model"
        raise input_error(
            f"an index in {names} lies outside its axis",
            next((origin.place for origin in suspects), None),
            help="indices run from 0 to below the `vocabulary`, the classes or the axis's length",
        ) from None
