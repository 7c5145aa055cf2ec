"""Many long texts as UTF-8 in arrays, which may be files that are mapped into memory."""

import hashlib
import heapq
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

Allocate = Callable[[tuple[int, ...], type], np.ndarray]  # like `numpy.empty`

MIN_PACKED_CHARACTERS = 2**25  # of a column; fewer stay in a list, which is faster to read
MIN_MEAN_CHARACTERS = 64  # shorter texts are dates, ids or categories, and would shrink little
MIN_CHUNK_BYTES = 2**27  # so that a small memory keeps none; unwritten pages cost nothing
HASH_BYTES = 16
SORTED_AT_ONCE = 1000


def should_pack(count: int, characters: int) -> bool:
    """Whether `count` texts, with so many characters in all, are worth packing."""
    return characters >= max(MIN_PACKED_CHARACTERS, MIN_MEAN_CHARACTERS * count)


class TextStore:
    """Texts by their id, which counts from 0. The first is the empty text."""

    def __init__(self, allocate: Allocate) -> None:
        self._allocate = allocate
        self._chunks = [memoryview(bytearray())]
        self._used = 0  # bytes of the last chunk
        self._spans = array("q")  # each text's chunk, start and stop
        self._hashes = bytearray()
        self.add("")

    def add(self, text: str) -> int:
        content = text.encode("utf-8", "surrogatepass")
        if self._used + len(content) > len(self._chunks[-1]):
            # Chunks grow, since each mapped one holds a file open.
            size = max(len(content), MIN_CHUNK_BYTES, sum(map(len, self._chunks)) // 4)
            self._chunks.append(self._allocate((size,), np.uint8).data)
            self._used = 0
        start, self._used = self._used, self._used + len(content)
        self._chunks[-1][start : self._used] = content
        self._spans.extend((len(self._chunks) - 1, start, self._used))
        self._hashes += hashlib.sha256(content).digest()[:HASH_BYTES]
        return len(self._spans) // 3 - 1

    def text(self, text_id: int) -> str:
        chunk, start, stop = self._spans[3 * text_id : 3 * text_id + 3]
        return str(self._chunks[chunk][start:stop], "utf-8", "surrogatepass")

    def first_ids(self) -> np.ndarray:
        """Return, for each text, the id of the first that equals it."""
        hashes = np.frombuffer(self._hashes, f"V{HASH_BYTES}")
        _, firsts, codes = np.unique(hashes, return_index=True, return_inverse=True)
        return np.asarray(firsts[codes])


@dataclass(frozen=True, eq=False)
class PackedTexts(Sequence[str]):
    """A view of some texts in a store, each decoded as it is read. Equal texts have equal ids."""

    store: TextStore
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "PackedTexts": ...
    def __getitem__(self, index: int | slice) -> "str | PackedTexts":
        if isinstance(index, slice):
            return PackedTexts(self.store, self.ids[index])
        return self.store.text(int(self.ids[index]))

    def __iter__(self) -> Iterator[str]:
        return map(self.store.text, map(int, self.ids))

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        """Another process gets a list of just these texts."""
        return list, (list(self),)

    def factorize(self) -> tuple["PackedTexts", np.ndarray]:
        """Return the distinct texts in order of first use, and each text's index among them."""
        ids, firsts, codes = np.unique(self.ids, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return PackedTexts(self.store, ids[order]), np.argsort(order).astype(np.int32)[codes]


class TextCollector:
    """Gathers texts in a list, and packs them into arrays from `allocate` once they are large."""

    def __init__(self, allocate: Allocate | None) -> None:
        self._allocate = allocate
        self._listed: list[str] = []
        self._store: TextStore | None = None
        self.count = self._characters = 0

    def extend(self, texts: Sequence[str]) -> None:
        self.count += len(texts)
        self._listed += texts
        if self._allocate and not self._store:
            self._characters += sum(map(len, texts))
            if should_pack(self.count, self._characters):
                self._store = TextStore(self._allocate)
        if self._store:
            for text in self._listed:
                self._store.add(text)
            self._listed = []

    def texts(self) -> Sequence[str]:
        if not self._store:
            return self._listed
        return PackedTexts(self._store, self._store.first_ids()[1:])


def take_texts(texts: Sequence[str], indices: np.ndarray) -> Sequence[str]:
    """Return the texts at `indices`. Packed texts stay packed."""
    if isinstance(texts, PackedTexts):
        return PackedTexts(texts.store, texts.ids[indices])
    return [texts[index] for index in indices.tolist()]


def filter_texts(texts: Sequence[str], keep: Callable[[str], object]) -> Sequence[str]:
    """Return the texts for which `keep` is true. Packed texts stay packed."""
    if isinstance(texts, PackedTexts):
        return take_texts(texts, np.flatnonzero(np.fromiter(map(keep, texts), bool, len(texts))))
    return list(filter(keep, texts))


def blank_texts(texts: Sequence[str], is_blanked: Callable[[str], bool]) -> Sequence[str]:
    """Return the texts with some made empty. Packed texts stay packed."""
    if isinstance(texts, PackedTexts):
        blanked = np.fromiter(map(is_blanked, texts), bool, len(texts))
        return PackedTexts(texts.store, np.where(blanked, 0, texts.ids))
    return ["" if is_blanked(text) else text for text in texts]


def argsort_texts(texts: Sequence[str]) -> list[int]:
    """Return the indices that sort the texts. Of packed texts, few are decoded at a time."""
    indices, key = range(len(texts)), texts.__getitem__
    if not isinstance(texts, PackedTexts):
        return sorted(indices, key=key)
    runs = (indices[start : start + SORTED_AT_ONCE] for start in indices[::SORTED_AT_ONCE])
    return list(heapq.merge(*(sorted(run, key=key) for run in runs), key=key))
