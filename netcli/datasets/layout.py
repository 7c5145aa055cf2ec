"""Which of a table's columns are the inputs, and which is the target."""

import unicodedata
from collections.abc import Callable

from netcli.datasets.column import quoted
from netcli.datasets.encoding import Layout
from netcli.errors import InputError, Place, Problem, counted, did_you_mean, input_error, listed
from netcli.spec.data import DataSpec

Locate = Callable[..., Place | None]  # where a key of `data` is written: locate("ignore", 0)
Header = tuple[str, ...] | None


def nowhere(*location: str | int) -> None:
    """The `Locate` for when no config is at hand."""


def column_name(header: Header, position: int) -> str:
    return header[position] if header else f"column {position}"


def choose_layout(data: DataSpec, locate: Locate, file: str, header: Header, width: int) -> Layout:
    """Resolve `target`, `features` and `ignore` against the training table."""
    if data.target is None:
        example = f"`target: {header[-1]}`, or " if header else ""
        raise input_error(
            f"`data` needs a `target`, to say which column of {file} to predict",
            locate(),
            help=f"add {example}`target: -1` for the last column",
        )
    problems = []

    def find(column: int | str, *location: str | int) -> int | None:
        if isinstance(column, int) and -width <= column < width:
            return column % width
        if header and isinstance(column, str):
            name = unicodedata.normalize("NFC", column)
            if name in header:
                return header.index(name)
        problems.append(_unknown_column(column, locate(*location), file, header, width))
        return None

    target = find(data.target, "target")
    features = [find(column, "features", i) for i, column in enumerate(data.features or ())]
    ignored = [find(column, "ignore", i) for i, column in enumerate(data.ignore)]
    if target is not None and target in features:
        place = locate("features", features.index(target))
        problems.append(Problem("the target cannot be a feature too", place, help="remove it here"))
    if target is None or problems:
        raise InputError(*problems)

    left_out = {target, *ignored}
    candidates = range(width) if data.features is None else dict.fromkeys(features)
    inputs = tuple(p for p in candidates if p is not None and p not in left_out)
    if not inputs:
        key = "ignore" if data.features is None else "features"
        raise input_error(f"no column of {file} is left as an input", locate(key))
    return Layout(header=header, width=width, inputs=inputs, target=target)


def match_layout(trained: Layout | None, file: str, header: Header, width: int) -> Layout:
    """Find the training table's columns in another: by name if both have names, else by place."""
    if trained is None:
        raise input_error(
            "the training data were arrays, so nothing says which column here is the target",
            Place(file),
            help="give these rows as an .npz, or as `{inputs: FILE, targets: FILE}`",
        )
    if header is None or trained.header is None:
        if width != trained.width:
            raise input_error(
                f"this table has {counted(width, 'column')}, but the training data had "
                f"{trained.width:,}",
                Place(file),
                help="unless both files have a header, their columns must be in the same places",
            )
        return trained
    names = [trained.header[position] for position in (*trained.inputs, trained.target)]
    if absent := [name for name in names if name not in header]:
        raise input_error(
            f"this table lacks {listed(map(quoted, absent))}, which the training data had",
            Place(file),
            help=f"its columns are {listed(map(quoted, header))}",
        )
    *inputs, target = (header.index(name) for name in names)
    return Layout(header=header, width=width, inputs=tuple(inputs), target=target)


def _unknown_column(
    column: int | str, place: Place | None, file: str, header: Header, width: int
) -> Problem:
    positions = f"positions run from 0 to {width - 1}, and -1 is the last"
    if isinstance(column, int):
        is_name = header and str(column) in header
        cure = f'to mean the column of that name, write "{column}"' if is_name else positions
        return Problem(f"{file} has no column at position {column}", place, help=cure)
    message = f"{file} has no column {quoted(column)}"
    if header is None:
        cure = f"give a position ({positions}), or read it as `{{path: FILE, header: true}}`"
        return Problem(message, place, "it has no header", cure)
    columns = f"its columns are {listed(map(quoted, header))}"
    return Problem(message, place, columns, did_you_mean(column, header))
