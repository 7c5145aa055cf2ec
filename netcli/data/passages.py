"""A text file cut into passages, which are known by their hashes and read again when needed.

Where a passage ends depends on the bytes there, and not on their offset, so a copy is cut as its
original is. Checkpoints store the hashes, so the rule must never change.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from netcli.data.hashing import hash_bytes, mix_into
from netcli.readers.text_passes import TextPasses

MIN_BYTES, MAX_BYTES = 256, 4096  # in a passage; the mean is about halfway
_WORD_BYTES = 8


@dataclass(frozen=True, eq=False)
class Passages:
    """Each array but `hashes` has what comes before each passage, and last the whole text's."""

    text: TextPasses
    hashes: np.ndarray
    offsets: np.ndarray  # in bytes
    characters: np.ndarray
    line_breaks: np.ndarray

    @staticmethod
    def scan(text: TextPasses) -> "Passages":
        hashes, sizes = [], [np.zeros((3, 1), np.int64)]
        for block, bounds in _cut(text.first_pass()):
            own = [block[start:end] for start, end in pairwise(bounds)]
            characters = (len(x) if x.isascii() else len(x.decode()) for x in own)
            hashes.append(hash_bytes(own))
            sizes.append(np.array([np.diff(bounds), [*characters], [x.count(b"\n") for x in own]]))
        totals = np.concatenate(sizes, axis=1)
        totals.cumsum(axis=1, out=totals)
        return Passages(text, np.concatenate(hashes), *totals)

    def texts(self, chosen: np.ndarray) -> Iterator[str]:
        """Yield the passages at these increasing indices, in one pass over the file."""
        held, held_from = b"", int(self.offsets[chosen[0] if len(chosen) else 0])
        pieces = self.text.read_from(held_from)
        for index in chosen:
            start, end = self.offsets[index : index + 2].tolist()
            while held_from + len(held) < end:
                passed = min(start - held_from, len(held))
                held, held_from = held[passed:] + next(pieces), held_from + passed
            yield held[start - held_from : end - held_from].decode()


def _cut(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, list[int]]]:
    """Yield blocks of whole passages, each with the offsets that bound them."""
    rest = b""
    for piece in pieces:
        if len(rest := rest + piece) > MAX_BYTES:
            bounds = _bounds(rest)
            yield rest[: bounds[-1]], bounds
            rest = rest[bounds[-1] :]
    yield rest, [0, len(rest)]


def _bounds(text: bytes) -> list[int]:
    """Return where passages start, until no more than `MAX_BYTES` are left.

    A passage ends before the whitespace, within its range of lengths, that follows the bytes with
    the lowest hash. If there is no whitespace, it may end before any character.
    """
    codes = np.frombuffer(text, np.uint8)
    words = np.ndarray(len(text) - _WORD_BYTES + 1, "<u8", text, strides=1)

    def hashes_before(places: np.ndarray) -> np.ndarray:
        hashes = np.zeros(len(places), np.uint64)
        for back in (_WORD_BYTES, 2 * _WORD_BYTES):
            mix_into(hashes, words[places - back])
        return hashes

    is_space = codes[MIN_BYTES - 1 :] <= ord(" ")
    spaces = np.flatnonzero(is_space[1:] > is_space[:-1]) + MIN_BYTES
    space_hashes, bounds = hashes_before(spaces), [0]
    while (high := bounds[-1] + MAX_BYTES) < len(text):
        low = bounds[-1] + MIN_BYTES
        within = slice(*spaces.searchsorted((low, high)))
        places, hashes = spaces[within], space_hashes[within]
        if not len(places):
            places = low + np.flatnonzero(codes[low:high] >> 6 != 0b10)  # not within a character
            hashes = hashes_before(places)
        # The last of equals, so that a text that repeats itself has long passages.
        bounds.append(int(places[-1 - hashes[::-1].argmin()]))
    return bounds
