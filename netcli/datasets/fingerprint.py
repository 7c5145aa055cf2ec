"""Digests by which a run knows its data again."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.dataset import Split
from netcli.datasets.encoding import MAIN_INPUT, CategoryInput, Encoding

MAX_ONE_HOT = 1_000  # the most categories that a checkpoint of format 1 can have
COLUMNS_PREFIX = "columns:"  # without it, a table's digest is of the text of all its cells


@dataclass(frozen=True)
class Fingerprint:
    """As text: `DIGEST [validation=DIGEST] [test=DIGEST] [images=DIGEST]`."""

    train: str  # of the parsed training source
    # Of the encoded rows of each split with its own file, and of the images that a table lists.
    others: dict[str, str]

    @staticmethod
    def parse(text: str) -> "Fingerprint":
        train, *others = text.split(" ")
        parts = (other.partition("=") for other in others)
        return Fingerprint(train, {name: value for name, _, value in parts})

    def __str__(self) -> str:
        return " ".join([self.train, *(f"{name}={value}" for name, value in self.others.items())])


def digest(*parts: bytes | memoryview) -> str:
    return digest_parts(parts)


def digest_parts(parts: Iterable[bytes | memoryview]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()


def digest_columns(columns: Sequence[Column], names: Sequence[Column]) -> str:
    """Of a table's values, however it was saved. Among `names`, `07` differs from `7`."""

    def parts() -> Iterator[bytes | memoryview]:
        for column in columns:
            yield zlib.crc32(column.numbers.data).to_bytes(4)  # several times as fast
            yield from _spelling(column.take(words := column.words))
            yield words.astype(np.int64).data
        for column in names:
            yield from _spelling(column)

    return COLUMNS_PREFIX + digest_parts(parts())


def _spelling(column: Column) -> Iterator[bytes | memoryview]:
    texts, codes = column.coded()
    order = sorted(range(len(texts)), key=texts.__getitem__)
    yield json.dumps([texts[index] for index in order]).encode()
    yield np.argsort(order).astype(np.int32)[codes].data


def digest_arrays(first: np.ndarray, *others: np.ndarray) -> str:
    form = " ".join([first.dtype.str, str(first.shape), *(other.dtype.str for other in others)])
    rest = (np.ascontiguousarray(other).reshape(-1).view(np.uint8).data for other in others)
    return digest(form.encode(), np.ascontiguousarray(first).data, *rest)


def digest_split(split: Split, encoding: Encoding) -> str:
    """Of the rows as the model sees them, so that an unused column makes no difference."""
    arrays = [field.values for field in (*split.inputs.values(), *split.targets.values())]
    if encoding.window:
        return digest_arrays(*arrays, split.positions)
    main = encoding.inputs.get(MAIN_INPUT)
    if isinstance(main, CategoryInput) and (width := len(main.column.categories)) <= MAX_ONE_HOT:
        arrays[0] = np.eye(width + 1, width, dtype=np.float32)[arrays[0]]  # as format 1 took it
    return digest_arrays(*arrays)
