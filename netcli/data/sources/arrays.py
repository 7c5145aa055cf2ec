"""Arrays as `Rows`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from netcli.data.fingerprint import digest_arrays
from netcli.data.layout import ARRAY_TARGET, MAIN_INPUT, Layout
from netcli.data.rows import Rows
from netcli.encoders import Values
from netcli.errors import Locate, Place, counted, input_error, listed, quoted
from netcli.readers.arrays import checked_inputs, checked_targets
from netcli.readers.column import Column
from netcli.readers.table import column_name
from netcli.spec.sources import RandomRows


def paired_rows(
    inputs: np.ndarray, targets: np.ndarray | None, file: str, targets_file: str
) -> Rows:
    """Return the rows of one input, and perhaps of one target from the file `targets_file`."""
    inputs = checked_inputs(inputs, file)
    lines = np.zeros(len(inputs), dtype=np.int64)
    rows = Rows(file, lines, {MAIN_INPUT: inputs}, {}, partial(digest_arrays, inputs))
    if targets is None:
        return rows
    targets = checked_targets(targets, len(inputs), targets_file)
    return replace(
        rows,
        targets={ARRAY_TARGET: _target_values({ARRAY_TARGET: targets}, targets_file)},
        digest=partial(digest_arrays, inputs, targets),
    )


def matrix_rows(matrix: np.ndarray, layout: Layout, file: str) -> Rows:
    inputs = {name: matrix[:, positions] for name, positions in layout.inputs.items()}
    return _rows_by_layout(inputs, lambda position: matrix[:, position], layout, file)


def archive_rows(arrays: Mapping[str, np.ndarray], layout: Layout, file: str) -> Rows:
    def array_at(position: int) -> np.ndarray:
        return arrays[column_name(layout.header, position)]

    if len({array.shape[:1] for array in arrays.values()}) > 1:
        shapes = (f"{quoted(name)} {array.shape}" for name, array in arrays.items())
        raise input_error(
            f"these arrays differ in their number of rows: {listed(shapes)}",
            Place(file),
            help="leave out those that are not rows with `ignore`",
        )
    inputs = {
        name: _side_by_side([checked_inputs(array_at(at), file) for at in positions])
        for name, positions in layout.inputs.items()
    }
    return _rows_by_layout(inputs, array_at, layout, file)


def random_rows(spec: RandomRows, seed: tuple[int, int], locate: Locate) -> Rows:
    if spec.classes and spec.classes > spec.rows:
        raise input_error(
            f"{spec.classes:,} classes do not fit in {counted(spec.rows, 'row')}",
            locate("random", "rows"),
        )
    generator = np.random.default_rng(seed)
    try:
        inputs = generator.standard_normal((spec.rows, *spec.shape), dtype=np.float32)
    except (MemoryError, ValueError):
        raise input_error(
            f"{spec.rows * math.prod(spec.shape):,} random numbers do not fit in memory",
            locate("random"),
        ) from None
    targets: np.ndarray
    if spec.classes:  # taken in turn, so that every class occurs
        targets = generator.permutation(spec.rows) % spec.classes
    else:
        targets = generator.standard_normal(spec.rows)
    return paired_rows(inputs, targets, "random", "random")


def _rows_by_layout(
    inputs: dict[str, np.ndarray], array_at: Callable[[int], np.ndarray], layout: Layout, file: str
) -> Rows:
    count = len(next(iter(inputs.values())))
    names = {
        position: column_name(layout.header, position)
        for positions in (*layout.targets.values(), layout.keys.values(), layout.ids)
        for position in positions
    }
    others = {position: checked_targets(array_at(position), count, file) for position in names}
    for role, position in [*layout.keys.items(), *(("id", at) for at in layout.ids)]:
        if others[position].ndim > 1:
            message = f"{quoted(names[position])} must hold one value a row, to be its {role}"
            raise input_error(message, Place(file))
    return Rows(
        file=file,
        lines=np.zeros(count, dtype=np.int64),
        inputs={**inputs},
        targets={
            name: _target_values({names[at]: others[at] for at in positions}, file)
            for name, positions in layout.targets.items()
        },
        keys={
            role: Column.from_array(others[at], names[at], file) for role, at in layout.keys.items()
        },
        ids=[Column.from_array(others[at], names[at], file) for at in layout.ids],
        layout=layout,
        digest=partial(digest_arrays, *inputs.values(), *others.values()),
    )


def _target_values(arrays: Mapping[str, np.ndarray], file: str) -> Values:
    if all(array.ndim == 1 for array in arrays.values()):
        return [Column.from_array(array, name, file) for name, array in arrays.items()]
    return _side_by_side([checked_inputs(array, file) for array in arrays.values()])


def _side_by_side(arrays: Sequence[np.ndarray]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0]
    return np.hstack([array.reshape(len(array), -1) for array in arrays])
