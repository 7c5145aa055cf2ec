"""Counting the word and character n-grams of texts, in any script."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from netcli.encoders.words import is_unspaced
from netcli.readers.column import factorize

Words = Sequence[str]  # of one text

CHARACTER_MARK = "."  # starts the name of a character n-gram; no word holds it
CHARACTER_SIZES = (2, 3, 4, 5)


class NgramCounts(NamedTuple):
    """A sparse matrix of texts by n-grams. Its entries are sorted by row, and then by index."""

    rows: np.ndarray
    indices: np.ndarray
    counts: np.ndarray
    unknown: list[str]  # the n-grams whose indices follow those of the known ones


def character_ngrams(word: str) -> list[str]:
    """Return the n-grams of a word with a space on each side. A lone character has none."""
    padded = f" {word} " if len(word) > 1 else ""
    return [
        CHARACTER_MARK + padded[start : start + size]
        for size in CHARACTER_SIZES
        for start in range(len(padded) - size + 1)
    ]


def count_ngrams(texts: Sequence[Words], known: Mapping[str, int]) -> NgramCounts:
    """Count each text's words, pairs of words and character n-grams.

    A Chinese or Japanese character is a word, so three of those in a row are an n-gram too.
    """
    unknown: dict[str, int] = {}

    def indices_of(names: Sequence[str]) -> np.ndarray:
        find, add, first = known.get, unknown.setdefault, len(known)
        found = [add(x, first + len(unknown)) if (at := find(x)) is None else at for x in names]
        return np.array(found, np.int64)

    tokens = list(chain.from_iterable(texts))
    words, codes = factorize(tokens)
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), [len(text) for text in texts])
    is_pair = rows[1:] == rows[:-1]
    is_glyph = np.array([is_unspaced(word) for word in words], bool)[codes]
    joins = is_pair & is_glyph[1:] & is_glyph[:-1]
    pairs, triples = np.flatnonzero(is_pair), np.flatnonzero(joins[1:] & joins[:-1])
    pieces = [[word, *character_ngrams(word)] for word in words]
    sizes = np.array([len(each) for each in pieces], np.intp)
    of_words = indices_of(list(chain.from_iterable(pieces)))[_ranges(sizes, codes)]
    keys = [np.repeat(rows << 32, sizes[codes]) | of_words]
    for starts, size in ((pairs, 2), (triples, 3)):
        names = [" ".join(tokens[at : at + size]) for at in starts.tolist()]
        keys.append(rows[starts] << 32 | indices_of(names))
    entries, counts = np.unique(np.concatenate(keys), return_counts=True)
    return NgramCounts(entries >> 32, entries & (2**32 - 1), counts, list(unknown))


def max_ngrams(words: Words) -> int:
    """Return a cheap upper bound on the number of a text's different n-grams."""
    return 2 * len(words) + len(CHARACTER_SIZES) * sum(map(len, set(words)))


def words_behind(ngrams: Sequence[str], words: Words) -> list[list[str]]:
    """Return the `words` of a text that each of its `ngrams` comes from."""
    owners = {name: [] if name[0] == CHARACTER_MARK else name.split(" ") for name in ngrams}
    for word in dict.fromkeys(words):
        for name in character_ngrams(word):
            owners.get(name, []).append(word)
    return list(owners.values())


def _ranges(sizes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the positions of the `chosen` parts of an array whose parts have these `sizes`."""
    own = sizes[chosen]
    return np.asarray(np.repeat(sizes.cumsum()[chosen] - own.cumsum(), own) + np.arange(own.sum()))
