"""Digests by which a run knows its data again."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from netcli.readers.column import Column
from netcli.readers.packed_texts import argsort_texts
from netcli.system.mapped import byte_blocks

COLUMNS_PREFIX = "columns:"
TEXTS_AT_ONCE = 1000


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


def digest(parts: Iterable[bytes | memoryview]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()


def digest_columns(columns: Sequence[Column], labels: Sequence[Column]) -> str:
    """Digest a table's values, however it was saved. Among `labels`, `07` differs from `7`."""

    def parts() -> Iterator[bytes | memoryview]:
        for column in columns:
            # CRC-32 is several times as fast as SHA-256.
            yield zlib.crc32(np.ascontiguousarray(column.numbers).data).to_bytes(4)
            yield from _spelling(column.take(words := column.word_rows))
            yield words.astype(np.int64).data
        for column in labels:
            yield from _spelling(column)

    return COLUMNS_PREFIX + digest(parts())


def digest_arrays(first: np.ndarray, *others: np.ndarray) -> str:
    form = " ".join([first.dtype.str, str(first.shape), *(other.dtype.str for other in others)])
    return digest(chain([form.encode()], *map(byte_blocks, (first, *others))))


def digest_files(folder: Path, names: Sequence[str]) -> str:
    def content(path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError:  # decoding will name it
            return b""

    return digest(os.fsencode(name) + content(folder / name) for name in names)


def _spelling(column: Column) -> Iterator[bytes | memoryview]:
    texts, codes = column.factorize() if len(column) else ([], np.zeros(0, np.intp))
    order = argsort_texts(texts)
    yield b"["  # one JSON list, written a few texts at a time
    for start in range(0, len(order), TEXTS_AT_ONCE):
        some = json.dumps([texts[index] for index in order[start : start + TEXTS_AT_ONCE]])
        yield (", " * bool(start) + some[1:-1]).encode()
    yield b"]"
    yield np.argsort(order).astype(np.int32)[codes].data
