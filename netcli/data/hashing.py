"""A 64-bit hash of each row's inputs, which does not depend on how its file was saved.

Checkpoints store these hashes, so they must never change.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from netcli.data.rows import Rows
from netcli.readers.column import Column, TextCells
from netcli.readers.folders import image_paths
from netcli.system.threads import MAX_THREADS, thread_map

TILE_ROWS = 2**16  # so that the mixing stays in the processor's cache
ODD = 0x9E3779B97F4A7C15  # multiplying by it can be undone, so no bits are lost


def row_hashes(rows: Rows, images: Collection[str]) -> np.ndarray:
    """`images` names the inputs that hold paths. If there are any, the images alone count."""
    if images:
        rows = replace(rows, inputs={name: rows.inputs[name] for name in images})
    hashes = np.zeros(len(rows), np.uint64)

    def hash_tile(start: int) -> None:
        tile = slice(start, start + TILE_ROWS)
        own = rows.take(tile)
        for keys in input_keys(own, images):
            mix_into(hashes[tile], keys)

    thread_map(hash_tile, range(0, len(rows), TILE_ROWS), 1 if images else MAX_THREADS)
    return hashes


def input_keys(rows: Rows, images: Collection[str]) -> Iterator[np.ndarray]:
    """Yield, for each column or array, integers that are equal where its rows are."""
    for name, values in rows.inputs.items():
        if isinstance(values, np.ndarray):
            yield hash_bytes(np.ascontiguousarray(values).reshape(len(values), -1))
        else:
            yield from map(_image_keys if name in images else cell_keys, values)


def cell_keys(column: Column) -> np.ndarray:
    """Numbers count by their value, and words without their case, spacing or final stop."""
    column = column.with_na_missing()
    if isinstance(cells := column.cells, TextCells) and len(cells.texts) < len(column) / 2:
        texts, codes = column.factorize()
        return np.asarray(cell_keys(Column.from_texts(texts))[codes])
    numbers = column.numbers + 0.0  # a copy, with no negative zero
    keys = numbers.view(np.uint64)
    if (is_other := np.isnan(numbers)).any():
        texts, codes = column.take(others := np.flatnonzero(is_other)).factorize()
        plain = (_plain(text).encode(errors="replace") for text in texts)
        keys[others] = hash_bytes(plain)[codes]
    return np.asarray(keys)


def mix_into(hashes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Make `hashes` depend on `keys` too, in place, and return them."""
    hashes += keys.astype(np.uint64, copy=False)
    hashes ^= hashes >> 32
    hashes *= ODD
    hashes ^= hashes >> 29
    return hashes


def run_hashes(hashes: np.ndarray, length: int) -> np.ndarray:
    """Return a hash of the `length` rows that start at each row, or of as many as there are."""
    padded = np.append(hashes, np.zeros(length, np.uint64))
    # A polynomial hash, as in Rabin-Karp: the difference of two prefix sums, shifted back.
    powers, inverses = (np.full(len(padded), x, np.uint64).cumprod() for x in (ODD, _INVERSE))
    sums = np.append(np.uint64(0), (padded * powers).cumsum())
    return np.asarray((sums[length:] - sums[:-length])[: len(hashes)] * inverses[: len(hashes)])


_INVERSE = pow(ODD, -1, 2**64)


def hash_bytes(items: Iterable[bytes] | np.ndarray) -> np.ndarray:
    return np.fromiter((zlib.crc32(x) << 32 | zlib.adler32(x) for x in items), np.uint64)


def _plain(text: str) -> str:
    return " ".join(text.lower().split()).rstrip(".!? ") or text.strip()


def _image_keys(column: Column) -> np.ndarray:
    from netcli.readers.images import content_digest, try_each  # Pillow is slow to import

    texts, codes = column.factorize()
    paths = image_paths(column.file, texts)
    found = try_each(lambda at: content_digest(paths[at]), len(paths))
    # Encoding the images will name any that cannot be read.
    digests = (
        x if isinstance(x, bytes) else text.encode() for x, text in zip(found, texts, strict=True)
    )
    return np.asarray(hash_bytes(digests)[codes])
