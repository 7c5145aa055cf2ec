"""Texts as sparse TF-IDF vectors over a vocabulary of word and character n-grams."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from netcli.encoders.ngrams import (
    CHARACTER_MARK,
    NgramCounts,
    Words,
    count_ngrams,
    max_ngrams,
    words_behind,
)
from netcli.encoders.stored import MAX_INDICES, Length, Stored, are_distinct
from netcli.encoders.words import text_blocks
from netcli.readers.column import sample_indices

Tokenise = Callable[[Sequence[str]], Sequence[Words]]
Slots = Annotated[int, Field(gt=0, le=100_000)]

CHARACTER_WEIGHT = 0.5  # against a word's 1, since each word has many character n-grams
DEFAULT_VOCABULARY = 2**16
SMALL_VOCABULARY = 2**15  # up to this size, it also takes n-grams that only one text has
MIN_SLOTS, MAX_SLOTS = 64, 4096  # by default
# The most default slots, as a multiple of the mean text's n-grams: in a small table, and in any.
SMALL_PADDING, PADDING = 4, 2
SMALL_SLOTS = 2**24  # of all the rows of a small table
MAX_COUNTED = 2**21  # different n-grams, beyond which those seen once so far are forgotten
COUNTED_CHARACTERS = 2**20  # between two checks of that limit
SAMPLED_CHARACTERS = 2**23  # that give the document frequencies
SIZED_CHARACTERS = 2**20  # of the texts that decide the slots


@dataclass(frozen=True, eq=False)
class _Known:
    """A vocabulary, in the form that encoding reads."""

    indices: dict[str, int]
    idf: np.ndarray
    is_word: np.ndarray


class TfIdf(Stored):
    """A row is `slots` indices into `ngrams`, from 1, and then their weights. Zeros pad both.

    An n-gram's weight is `(1 + log(count)) * idf`, divided by the L2 norm over all the text's
    n-grams, known or not. If the known ones do not fit, single words stay, and then the heaviest.
    """

    ngrams: Annotated[tuple[str, ...], Field(max_length=MAX_INDICES)]
    frequencies: tuple[NonNegativeInt, ...]  # how many of the `documents` have each n-gram
    documents: Length
    slots: Slots
    character_weight: Annotated[float, Field(gt=0, le=1)]

    @classmethod
    def fit(
        cls, texts: Sequence[str], tokenise: Tokenise, size: int | None, slots: int | None
    ) -> Self:
        """Take the `size` n-grams that the most texts have."""
        sample, counts = sample_texts(texts, SAMPLED_CHARACTERS), Counter[str]()
        for block in text_blocks(sample, COUNTED_CHARACTERS):
            found = count_ngrams(tokenise(sample[block]), {})
            counts.update(
                dict(zip(found.unknown, np.bincount(found.indices).tolist(), strict=True))
            )
            if len(counts) > MAX_COUNTED:
                counts = Counter({name: count for name, count in counts.items() if count > 1})
        ngrams = [name for name, count in counts.items() if count > 1]
        if len(ngrams) < (size or SMALL_VOCABULARY) and (size or len(counts) <= SMALL_VOCABULARY):
            ngrams = list(counts)
        ngrams.sort(key=lambda name: (-counts[name], not _is_word(name), name))
        del ngrams[size or DEFAULT_VOCABULARY :]
        fitted = cls(
            ngrams=tuple(ngrams),
            frequencies=tuple(counts[name] for name in ngrams),
            documents=max(len(sample), 1),
            slots=slots or MIN_SLOTS,
            character_weight=CHARACTER_WEIGHT,
        )
        return fitted if slots else fitted.replace(slots=fitted._usual_slots(texts, tokenise))

    def _usual_slots(self, texts: Sequence[str], tokenise: Tokenise) -> int:
        """Return room for the longest text, unless most rows would then be mostly padding."""
        if not texts:
            return MIN_SLOTS
        usual = self._sizes(tokenise(sample_texts(texts, SIZED_CHARACTERS)))
        longest = max(usual.max(), self._sizes(tokenise([max(texts, key=len)]))[0])
        room = np.clip(SMALL_SLOTS / len(texts), *usual.mean() * np.array([PADDING, SMALL_PADDING]))
        wanted = min(longest, room, MAX_SLOTS)
        return int(wanted // MIN_SLOTS + (wanted < MAX_SLOTS)) * MIN_SLOTS

    def extended(self, new: "TfIdf") -> Self:
        """Add the n-grams of `new`. They weigh as unknown ones do, so that no weight changes."""
        room = min(2 * max(len(self.ngrams), DEFAULT_VOCABULARY), MAX_INDICES) - len(self.ngrams)
        added = tuple(name for name in new.ngrams if name not in self._known.indices)[:room]
        return self.replace(
            ngrams=self.ngrams + added,
            frequencies=self.frequencies + (0,) * len(added),
            slots=max(self.slots, new.slots),
        )

    @cached_property
    def _known(self) -> _Known:
        return _Known(
            {name: at for at, name in enumerate(self.ngrams)},
            self._idf(self.ngrams, np.array(self.frequencies, np.float64)),
            np.array([_is_word(name) for name in self.ngrams], bool),
        )

    def _idf(self, ngrams: Sequence[str], frequencies: np.ndarray | float = 0) -> np.ndarray:
        """Return the smoothed inverse document frequencies, times any `character_weight`."""
        is_part = np.array([name[0] == CHARACTER_MARK for name in ngrams], bool)
        idf = 1 + np.log((1 + self.documents) / (1 + frequencies))
        return np.asarray(idf * np.where(is_part, self.character_weight, 1))

    def transform(self, texts: Sequence[str], tokenise: Tokenise) -> np.ndarray:
        encoded = np.zeros((len(texts), 2 * self.slots), np.float32)
        for block in text_blocks(texts):
            self._fill(encoded[block], count_ngrams(tokenise(texts[block]), self._known.indices))
        return encoded

    def _fill(self, encoded: np.ndarray, found: NgramCounts) -> None:
        idf = np.concatenate([self._known.idf, self._idf(found.unknown)])
        weights = (1 + np.log(found.counts)) * idf[found.indices]
        # Whole numbers add up alike in any order, so no row depends on the others in its block.
        norms = np.sqrt(np.bincount(found.rows, np.ceil(weights**2 * 2**16), len(encoded)) / 2**16)
        is_known = found.indices < len(self.ngrams)
        indices, weights = found.indices[is_known], weights[is_known]
        bounds = np.searchsorted(found.rows[is_known], np.arange(len(encoded) + 1)).tolist()
        for at, row in enumerate(encoded):
            own, amounts = (
                indices[bounds[at] : bounds[at + 1]],
                weights[bounds[at] : bounds[at + 1]],
            )
            if len(own) > self.slots:
                kept = np.sort(np.lexsort((-amounts, ~self._known.is_word[own]))[: self.slots])
                own, amounts = own[kept], amounts[kept]
            row[: len(own)] = own + 1
            row[self.slots : self.slots + len(own)] = amounts / norms[at]

    def _sizes(self, texts: Sequence[Words]) -> np.ndarray:
        """Return how many different known n-grams each text has."""
        found = count_ngrams(texts, self._known.indices)
        return np.bincount(found.rows[found.indices < len(self.ngrams)], minlength=len(texts))

    def overflows(self, texts: Sequence[str], tokenise: Tokenise) -> np.ndarray:
        """Whether each text has more known n-grams than there are slots."""
        flags = np.zeros(len(texts), bool)
        for block in text_blocks(texts):
            words = tokenise(texts[block])
            longer = [at for at, own in enumerate(words) if max_ngrams(own) > self.slots]
            flags[block][longer] = self._sizes([words[at] for at in longer]) > self.slots
        return flags

    def word_shares(self, words: Words, row: np.ndarray) -> dict[str, dict[int, float]]:
        """Divide each weight of a text's row, by its position, evenly among its n-gram's words."""
        ngrams = [self.ngrams[int(index) - 1] for index in row[: self.slots] if index]
        shares: dict[str, dict[int, float]] = {word: {} for word in words}
        for at, owners in enumerate(words_behind(ngrams, words), self.slots):
            for word in owners:
                shares[word][at] = shares[word].get(at, 0) + 1 / len(owners)
        return shares

    def is_consistent(self) -> bool:
        return (
            len(self.ngrams) == len(self.frequencies)
            and all(self.ngrams)
            and are_distinct(self.ngrams)
            and max(self.frequencies, default=0) <= self.documents
        )


def _is_word(ngram: str) -> bool:
    return ngram[0] != CHARACTER_MARK and " " not in ngram


def sample_texts(texts: Sequence[str], characters: int) -> list[str]:
    """Return evenly spread texts that hold about so many characters."""
    count = len(texts) * characters // max(sum(map(len, texts)), 1)
    return [texts[at] for at in sample_indices(len(texts), max(count, 1))]
