"""An array whose rows are divided among ranks, and fetched from them when it is indexed."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from netcli.system.mapped import is_mapped, take_mapped
from netcli.system.ranks import places_by_owner
from netcli.system.remote import Registered, Remote

MIN_SHARDED_BYTES = 2**25  # every rank holds a smaller array whole, and fetches nothing
MIN_CACHED_FRACTION = 0.25  # of a vector's rows; one who asks for more will soon want them all


class ShardedRows(Registered):
    """Stands in for an array, of which rank `i` holds the rows `bounds[i]:bounds[i + 1]`.

    Reading and writing it are remote calls.
    """

    def __init__(self, remote: Remote, local: np.ndarray, bounds: Sequence[int]) -> None:
        super().__init__(remote)
        self.local, self.bounds = local, tuple(bounds)
        self.shape, self.dtype, self.ndim = (bounds[-1], *local.shape[1:]), local.dtype, local.ndim
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @staticmethod
    def of(remote: Remote, local: np.ndarray, bounds: Sequence[int]) -> np.ndarray:
        """Return a new one, typed as the array that it stands in for."""
        return cast(np.ndarray, ShardedRows(remote, local, bounds))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def take(self, rows: np.ndarray, axis: int) -> np.ndarray:
        assert axis == 0
        return self[rows]

    def __getitem__(self, key: Any) -> np.ndarray:
        """The first index is a slice with no step, or integers from 0. Any others are plain."""
        rows, rest = (key[0], key[1:]) if isinstance(key, tuple) else (key, ())
        if self.remote.is_leading and self.ndim == 1:  # a column, which is read again and again
            latest = self.remote.cache
            count = len(range(len(self))[rows]) if isinstance(rows, slice) else np.size(rows)
            wants_most = count >= MIN_CACHED_FRACTION * len(self)
            if wants_most and getattr(latest, "owner", None) is not self:
                latest.owner = latest.values = None
                latest.values, latest.owner = self._fetch(slice(None), ()), self
            if getattr(latest, "owner", None) is self:
                return np.asarray(latest.values[rows])
        return self._fetch(rows, rest)

    def _fetch(self, rows: Any, rest: tuple[Any, ...]) -> np.ndarray:
        parts = self._route(rows)
        found = self.remote.call([partial(_get, self, own, rest) for _, own in parts])
        result = np.empty((sum(map(len, found)), *found[0].shape[1:]), self.dtype)
        for (places, _), answer in zip(parts, found, strict=True):
            result[places] = answer
        return (
            result
            if isinstance(rows, slice)
            else result.reshape(*np.shape(rows), *result.shape[1:])
        )

    def __setitem__(self, key: Any, values: np.ndarray) -> None:
        rows, rest = (key[0], key[1:]) if isinstance(key, tuple) else (key, ())
        self.remote.call(
            [partial(_set, self, own, rest, values[at]) for at, own in self._route(rows)]
        )

    def _route(self, rows: Any) -> list[tuple[Any, Any]]:
        """Return, for each rank, where `rows` name its rows, and their indices among its own."""
        if not isinstance(rows, slice):
            flat = np.ravel(rows)
            assert flat.dtype.kind in "iu" and flat.min(initial=0) >= 0
            places = zip(places_by_owner(flat, self.bounds), self.bounds, strict=False)
            return [(at, flat[at] - start) for at, start in places]
        wanted = range(len(self))[rows]
        assert wanted.step == 1
        cuts = np.clip(self.bounds, wanted.start, max(wanted.start, wanted.stop)).tolist()
        return [
            (
                slice(low - wanted.start, high - wanted.start),
                slice(max(low - start, 0), max(high - start, 0)),
            )
            for (low, high), start in zip(pairwise(cuts), self.bounds, strict=False)
        ]

    def astype(self, dtype: Any, copy: bool = True) -> np.ndarray:
        if dtype == self.dtype and not copy:
            return cast(np.ndarray, self)
        return map_shards(cast(np.ndarray, self), partial(np.array, dtype=dtype))


def local_rows(array: np.ndarray) -> np.ndarray:
    """Return the rows that this rank holds."""
    return array.local if isinstance(array, ShardedRows) else array


def map_shards(array: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply a function that works row by row. If `array` is sharded, so is the result."""
    if not isinstance(array, ShardedRows):
        return function(array)
    call = partial(_map, array, function)
    if not array.remote.is_leading:
        return call()
    return array.remote.call_all(call)[0]


def append_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `array` and then `rows`. If it is sharded, the last rank holds them."""
    if not isinstance(array, ShardedRows):
        return np.concatenate([array, rows])
    ranks, bounds = array.remote.ranks, (*array.bounds[:-1], len(array) + len(rows))
    local = np.concatenate([array.local, rows]) if ranks.index == ranks.count - 1 else array.local
    return ShardedRows.of(array.remote, local, bounds)


def gather_mapped(array: np.ndarray, function: Callable[[np.ndarray], Any]) -> Any:
    """Like `map_shards`, with the whole result on every rank. It may be None on them all."""
    own = function(local_rows(array))
    if own is None or not isinstance(array, ShardedRows):
        return own
    return np.concatenate(array.remote.ranks.all_gather(own))


def _map(array: ShardedRows, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return ShardedRows.of(array.remote, function(array.local), array.bounds)


def _get(array: ShardedRows, rows: Any, rest: tuple[Any, ...]) -> np.ndarray:
    if is_mapped(array.local) and not (rest or isinstance(rows, slice)):
        return take_mapped(array.local, rows)
    return np.asarray(array.local[(rows, *rest)])


def _set(array: ShardedRows, rows: Any, rest: tuple[Any, ...], values: np.ndarray) -> None:
    array.local[(rows, *rest)] = values
