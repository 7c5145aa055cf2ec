"""How much each row counts in the training loss."""

import numpy as np

from netcli.encoders.numeric import read_numbers
from netcli.errors import InputError, input_error, quoted
from netcli.readers.column import Column
from netcli.readers.places import listed_lines, place_of


def row_weights(column: Column, training: np.ndarray) -> np.ndarray:
    """Return a float32 for each row, scaled to a mean of 1 over the `training` rows."""
    weights = read_numbers(column)
    for is_invalid, cause in ((np.isnan(weights), "has no value"), (weights < 0, "is negative")):
        if is_invalid.any():
            raise _invalid_weights_error(column.take(np.flatnonzero(is_invalid)), cause)
    if not (mean := weights[training].mean()):
        raise input_error(
            f"{quoted(column.name)} gives each row's weight, but is 0 in every training row",
            place_of(column.file, column.lines[training].min()),
            help="check that `weight` names the right column",
        )
    with np.errstate(over="ignore"):  # only a row outside training can be so far above the mean
        return np.asarray(weights / mean, np.float32)


def _invalid_weights_error(invalid: Column, cause: str) -> InputError:
    others = listed_lines(invalid.file, invalid.lines[1:])
    return input_error(
        f"{quoted(invalid.name)} gives each row's weight, but {cause} here"
        + (f" and on line {others}" if others else ""),
        invalid.place(0),
        help="give every row a weight of 0 or more",
    )
