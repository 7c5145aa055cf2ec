"""Counting and encoding the tokens of a text's passages, a batch at a time."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat

import numpy as np

from netcli.encoders import Tokenizer
from netcli.encoders.inputs.tokens import UNKNOWN, WORD
from netcli.encoders.subwords import Subwords

BATCH_PASSAGES = 256
MAX_COUNTED_WORDS = 2**18  # different ones, beyond which the rarer half is forgotten
_CODE_POINTS = sys.maxunicode + 1
_ANCHOR = "a"


def count_characters(passages: Iterable[str]) -> Counter[str]:
    counts = np.zeros(_CODE_POINTS, np.int64)
    for batch in _batches(passages):
        found = np.bincount(_code_points(batch))
        counts[: len(found)] += found
    return Counter({chr(point): int(counts[point]) for point in np.flatnonzero(counts)})


def count_words(passages: Iterable[str]) -> Counter[str]:
    counts = Counter[str]()
    for batch in _batches(passages):
        counts.update(chain.from_iterable(map(WORD.findall, batch)))
        if len(counts) > MAX_COUNTED_WORDS:
            counts = Counter(dict(counts.most_common(MAX_COUNTED_WORDS // 2)))
    return counts


def encode_passages(
    passages: Iterable[str], text: Tokenizer
) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yield each batch's indices, with how many each passage has. An unseen character is -1."""
    if text.is_by_character:
        table = np.full(_CODE_POINTS, -1, np.int32)
        table[[*map(ord, text.vocabulary)]] = np.arange(len(text.vocabulary))
        for batch in _batches(passages):
            yield table.take(_code_points(batch)), [*map(len, batch)]
        return
    known = {token: index for index, token in enumerate(text.vocabulary)}
    for batch in _batches(passages):
        if text.subwords:
            encoded = _subword_indices(batch, text.subwords)
        else:
            encoded = [[*map(known.get, WORD.findall(x), repeat(known[UNKNOWN]))] for x in batch]
        yield np.fromiter(chain.from_iterable(encoded), np.int32), [*map(len, encoded)]


def _subword_indices(passages: list[str], subwords: Subwords) -> list[list[int]]:
    """Some tokenizers mark the start of a text, so a passage is encoded as if after a word."""
    (anchor,) = subwords.encode([_ANCHOR], False)
    encoded = subwords.encode([_ANCHOR * x[0].isspace() + x for x in passages], False)
    for at, (passage, indices) in enumerate(zip(passages, encoded, strict=True)):
        if passage[0].isspace():
            is_apart = indices[: len(anchor)] == anchor
            encoded[at] = (
                indices[len(anchor) :] if is_apart else subwords.encode([passage], False)[0]
            )
    return encoded


def _code_points(passages: list[str]) -> np.ndarray:
    if (joined := "".join(passages)).isascii():
        return np.frombuffer(joined.encode(), np.uint8)
    return np.frombuffer(joined.encode("utf-32-le"), "<u4")


def _batches(passages: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(passages)
    while batch := list(islice(remaining, BATCH_PASSAGES)):
        yield batch
