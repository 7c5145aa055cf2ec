"""Target and count encoding, as stored: a table of features for each column or pair of columns.

`netcli.data.target_encoding` chooses the columns, fills the tables and cross-fits training rows.
"""

import base64
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from netcli import ops
from netcli.encoders.stored import Stored, are_distinct
from netcli.graph import Node, constant
from netcli.interchange.onnx_export.operators import concat, operator
from netcli.ops.gather_scatter import gather

MAX_KEYS = 2**16 - 1  # of a column, so that two indices fit in 32 bits
MAX_KEY = 2**53  # float64 holds every whole number up to this
MAX_DENSE_CELLS = 2**16  # up to which cells are found by indexing, rather than by searching


def pack(array: np.ndarray, dtype: str) -> str:
    """Return an array as base64, which is far smaller and faster in JSON than a list."""
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


# Not a cached property, since pydantic would then compare the arrays when it compares models.
@lru_cache(maxsize=256)
def unpack(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype)


def find(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the index from 1 of each of `wanted` in the sorted `known`, or 0 if it is absent."""
    at = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.asarray((at + 1) * (known[at] == wanted))


class KeyedColumn(Stored):
    """The values of a column that statistics are kept for, as its encoder's `cell_keys`."""

    column: NonNegativeInt  # its index in the input
    packed_keys: str

    @property
    def known(self) -> np.ndarray:
        return unpack(self.packed_keys, "<f8")

    def indices(self, keys: np.ndarray) -> np.ndarray:
        """Return each key's index from 1, or 0 for an unseen one."""
        return find(self.known, keys)

    def indices_to_graph(self, keys: Node) -> Node:
        is_whole = (ops.floor(keys) == keys) & (ops.abs(keys) <= MAX_KEY)
        whole = ops.astype(ops.where(is_whole, keys, 2.0 * MAX_KEY), np.int64)
        return _find_graph(self.known, whole)


class Statistic(Stored):
    """The features of each cell, which is a value of one column or a pair of values of two.

    A cell's features are its smoothed mean of each outcome and its log count, less `means` and
    divided by `stds`.
    """

    members: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=2)]  # in `keyed`
    smoothing: PositiveFloat  # how many rows the prior counts for
    means: tuple[float, ...]
    stds: tuple[PositiveFloat, ...]
    min_count: PositiveInt = 1  # a rarer cell counts as unseen, which bounds the table
    packed_cells: str = ""
    packed_table: str = ""

    @property
    def known(self) -> np.ndarray:
        return unpack(self.packed_cells, "<u4")

    @property
    def feature_table(self) -> np.ndarray:
        """The features of an unseen cell, and then those of each of the `known` ones."""
        return unpack(self.packed_table, "<f4").reshape(-1, len(self.means))


class TargetStatistics(Stored):
    """The last values of a stored row: each statistic's features, then each `keyed` column's index.

    The model does not read the indices. They let encoded rows be cross-fitted again.
    """

    keyed: tuple[KeyedColumn, ...]
    statistics: tuple[Statistic, ...]
    outcomes: tuple[NonNegativeInt, ...]  # the first target's classes, or positions in its row
    priors: tuple[float, ...]  # the mean of each
    is_log_odds: bool
    is_frozen: bool = False  # those of an earlier run's rows, so these need no cross-fitting

    @property
    def feature_count(self) -> int:
        return len(self.statistics) * (len(self.outcomes) + 1)

    @property
    def width(self) -> int:
        return self.feature_count + len(self.keyed)

    def span(self, number: int) -> slice:
        """Return where the features of one of the `statistics` lie."""
        size = len(self.outcomes) + 1
        return slice(number * size, (number + 1) * size)

    def columns_of(self, statistic: Statistic) -> list[int]:
        return [self.keyed[member].column for member in statistic.members]

    def feature_names(self, columns: Sequence[str]) -> list[str]:
        parts = [*(f"target mean {outcome}" for outcome in self.outcomes), "count"]
        return [
            f"{part} by {' and '.join(columns[at] for at in self.columns_of(each))}"
            for each in self.statistics
            for part in parts
        ]

    def cells(self, members: Sequence[int], indices: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's cell, or 0 if one of its values is unseen."""
        if len(members) == 1:
            return indices[members[0]]
        first, second = (indices[member] for member in members)
        return np.asarray((first * self._base(members[1]) + second) * (first * second > 0))

    def table_rows(self, statistic: Statistic, indices: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's place in the statistic's `feature_table`."""
        cells, known = self.cells(statistic.members, indices), statistic.known.astype(np.int64)
        if (size := int(max(known[-1], cells.max(initial=0))) + 1) > MAX_DENSE_CELLS:
            return find(known, cells)
        places = np.zeros(size, np.intp)
        places[known] = np.arange(1, len(known) + 1)
        return np.asarray(places[cells])

    def transform(self, indices: Sequence[np.ndarray]) -> np.ndarray:
        """Return `width` values for each row, given the `indices` of each of the `keyed`."""
        parts = [x.feature_table.take(self.table_rows(x, indices), 0) for x in self.statistics]
        return np.column_stack([*parts, *(each.astype(np.float32) for each in indices)])

    def to_graph(self, indices: Sequence[Node]) -> Node:
        parts = []
        for statistic in self.statistics:
            cells, *others = (indices[member] for member in statistic.members)
            if others:  # with an unseen value, this gives no known cell
                cells = cells * self._base(statistic.members[1]) + others[0]
            rows = ops.astype(_find_graph(statistic.known, cells), np.int32)
            parts.append(gather("columns", constant(statistic.feature_table), rows))
        return concat([*parts, *(ops.astype(x, np.float32)[..., None] for x in indices)], -1)

    def is_consistent(self) -> bool:
        """Whether the fields agree with each other. In a damaged checkpoint they may not."""
        size = len(self.outcomes) + 1
        try:
            return (
                len(self.priors) == len(self.outcomes) > 0
                and not (self.is_log_odds and not all(0 < x < 1 for x in self.priors))
                and are_distinct([each.column for each in self.keyed])
                and all(_are_keys(x.known) and len(x.known) <= MAX_KEYS for x in self.keyed)
                and bool(self.statistics)
                and all(
                    max(each.members) < len(self.keyed)
                    and len(each.means) == len(each.stds) == size
                    and _are_keys(each.known)
                    and len(each.feature_table) == len(each.known) + 1
                    and np.isfinite(each.feature_table).all()
                    for each in self.statistics
                )
            )
        except ValueError:  # not base64, or not a whole number of rows
            return False

    def _base(self, member: int) -> int:
        return len(self.keyed[member].known) + 1


def _are_keys(keys: np.ndarray) -> bool:
    return bool(
        len(keys) and (np.abs(keys) <= float(MAX_KEY)).all() and (keys[1:] > keys[:-1]).all()
    )


def _find_graph(known: np.ndarray, wanted: Node) -> Node:
    settings = {
        "keys_int64s": known.astype(np.int64).tolist(),
        "values_int64s": list(range(1, len(known) + 1)),
        "default_int64": 0,
    }
    return operator("LabelEncoder", [wanted], wanted.shape, np.int64, **settings)
