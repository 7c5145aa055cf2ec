"""How much each row counts in the training loss."""

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.numeric import read_numbers
from netcli.datasets.reading.rows import Rows
from netcli.errors import InputError, Place, input_error, listed


def row_weights(rows: Rows, training: np.ndarray) -> np.ndarray | None:
    """A float32 for each of `rows`, with mean 1 over the `training` rows; None without `weight`."""
    if (column := rows.keys.get("weight")) is None:
        return None
    weights = read_numbers(column)
    for is_faulty, fault in ((np.isnan(weights), "has no value"), (weights < 0, "is negative")):
        if is_faulty.any():
            raise _faulty_rows(column.take(np.flatnonzero(is_faulty)), fault)
    if not (mean := weights[training].mean()):
        raise input_error(
            f"{quoted(column.name)} gives each row's weight, but is 0 in every training row",
            Place(column.file, int(column.lines[training].min())),
            help="check that `weight` names the right column",
        )
    with np.errstate(over="ignore"):  # only a row outside training can be so far above the mean
        return np.asarray(weights / mean, dtype=np.float32)


def _faulty_rows(faulty: Column, fault: str) -> InputError:
    others = listed((str(line) for line in faulty.lines[1:] if line), most=5)
    return input_error(
        f"{quoted(faulty.name)} gives each row's weight, but {fault} here"
        + (f" and on line {others}" if others else ""),
        faulty.place(0),
        help="give every row a weight of 0 or more",
    )
