"""Cutting the cells of a text column into words and symbols, or characters, in any script."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Literal

import numpy as np

from netcli.encoders.warnings import DataWarning
from netcli.errors import counted
from netcli.readers.column import Column, factorize
from netcli.readers.table import Allocate

TokenUnit = Literal["characters", "words"]

WHOLE_FRACTION = 0.99  # of the training cells, which the default length leaves uncut
MAX_DEFAULT_LENGTH = {"words": 1024, "characters": 2048}
BLOCK_CHARACTERS = 2**19  # that are cut into tokens at once, which bounds the memory

# Han, Hiragana and Katakana are written without spaces, so each character counts as a word.
_UNSPACED = (
    "\u2e80-\u2e99\u2e9b-\u2ef3\u2f00-\u2fd5\u3005\u3007\u3021-\u3029\u3038-\u303b\u3041-\u3096"
    "\u309d-\u309f\u30a1-\u30fa\u30fd-\u30ff\u31f0-\u31ff\u32d0-\u32fe\u3300-\u3357\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufa6d\ufa70-\ufad9\uff66-\uff6f\uff71-\uff9d\U00016fe2\U00016fe3"
    "\U00016ff0\U00016ff1\U0001aff0-\U0001b167\U0001f200\U00020000-\U000323af"
)
UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
# Unicode's definition of a word character. That of `re` lacks the vowel signs of Hindi or Thai.
_WORD_CATEGORIES = ("L", "M", "Nd", "Nl", "Pc")
_OTHER_WORD_LETTERS = (
    "[\u200c\u200d\u24b6-\u24e9\U0001f130-\U0001f149\U0001f150-\U0001f169\U0001f170-\U0001f189]"
)

_EMOJI = "[\u2600-\u2767\u2b50\U0001f000-\U0001faff]"  # but not arrows and bullets
_JOINED = "[\u2190-\u2bff\U0001f000-\U0001faff]"
_EMOTICON = r"[:;=]['^-]?(?:[()\[\]]|[dpo/\\|*](?![\w/]))|</?3(?![0-9])|\^_*\^|-_+-"
_INVISIBLE = "\0-\x1f\x7f-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
_SEPARATORS = ".,'\"\xab\xbb\u2018-\u201f\u3001\u3002\u300c-\u300f\uff0c\uff0e"
_SYMBOLS = (
    _EMOTICON,
    "[\U0001f1e6-\U0001f1ff]{2}",  # a flag
    # A joined emoji is one token. A skin tone at the end is another, so that all tones share a 👍.
    f"{_EMOJI}(?:[\ufe0f\U0001f3fb-\U0001f3ff]?\u200d{_JOINED}|[\U000e0020-\U000e007f])+",
    # A rating is one token, since the mean of three stars' vectors is also that of five.
    "★+|☆+|⭐(?:\ufe0f?⭐)*|🌟+|[$€£]+|[*]+|[+]+|--+|==+",
    r"-(?!\w)|(?<!\w)-",  # but not the hyphen within a word
    rf"[^\s{_INVISIBLE}{_SEPARATORS}-]",
)


def tokenise(texts: Sequence[str], unit: TokenUnit, symbols: bool) -> list[Sequence[str]]:
    """Return each text's characters; or its words in lower case, with any `symbols` among them."""
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    if unit == "characters":
        return list(texts)
    texts = [text.lower() for text in texts]
    letters = {*map(chr, range(128)), *"".join(text for text in texts if not text.isascii())}
    return list(map(re.compile(_word_pattern(letters, symbols)).findall, texts))


@cache
def token_pattern(unit: TokenUnit, symbols: bool = False) -> str:
    """Return a regular expression for one token of any text, for an export's metadata."""
    if unit == "characters":
        return "(?s)."
    return _word_pattern(map(chr, range(sys.maxunicode + 1)), symbols)


def is_unspaced(word: str) -> bool:
    """Whether a word is a character of a script that is written without spaces."""
    return bool(UNSPACED_CHARACTER.match(word))


def mean_words(texts: Sequence[str]) -> float:
    """Return the mean number of words, counted by spaces so that `a1-b2-c3` is one."""
    return 1 + len(re.findall(rf"\s+|[{_UNSPACED}]", "".join(texts))) / len(texts)


def emoji_fraction(texts: Sequence[str]) -> float:
    """Return the fraction of the texts that hold an emoji, or an emoticon that stands alone."""
    search = re.compile(rf"{_EMOJI}|(?<!\S)(?:{_EMOTICON})(?!\S)|:-?[()]$", re.IGNORECASE).search
    return sum(map(bool, map(search, texts))) / len(texts)


def text_blocks(texts: Sequence[str], size: int | None = None, padding: int = 1) -> list[slice]:
    """Divide texts into runs of about `size` characters, each text counting for `padding` more."""
    numbers = np.cumsum([len(text) + padding for text in texts]) // (size or BLOCK_CHARACTERS)
    starts = np.unique(numbers, return_index=True)[1].tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(texts)], strict=False)]


def count_tokens(
    column: Column, unit: TokenUnit, symbols: bool, size: int
) -> tuple[Counter[str], int]:
    """Return the tokens' counts in a sample of `size` cells, and a length that holds most cells."""
    texts = column.sample(size).lazy_texts()
    counts, lengths = Counter[str](), list[int]()
    for block in text_blocks(texts):
        tokens = tokenise(texts[block], unit, symbols)
        counts.update(chain.from_iterable(tokens))
        lengths += map(len, tokens)
    length = np.quantile(lengths, WHOLE_FRACTION, method="higher")
    return counts, int(np.clip(length, 1, MAX_DEFAULT_LENGTH[unit]))


def cut_warnings(
    column: Column, unit: TokenUnit, symbols: bool, length: int
) -> Iterator[DataWarning]:
    """Yield a warning if some cells have more than `length` tokens."""
    texts, codes = column.factorize()
    is_cut = np.zeros(len(texts), bool)
    for block in text_blocks(texts):
        is_cut[block] = [len(each) > length for each in tokenise(texts[block], unit, symbols)]
    if count := int(is_cut[codes].sum()):
        template = (
            "{column} is cut to its first {example} in {count}; to read more, train with a "
            "larger `length` for it under `columns`"
        )
        yield DataWarning(template, column.name, count, example=counted(length, unit[:-1]))


def padded_indices(
    column: Column,
    unit: TokenUnit,
    symbols: bool,
    length: int,
    index_of: Callable[[str], int],
    allocate: Allocate = np.empty,
) -> np.ndarray:
    """Return each cell's first tokens, after any zeros: a recurrent layer best recalls the end."""
    cells, encoded = column.lazy_texts(), allocate((len(column), length), np.int32)
    for block in text_blocks(cells, padding=length):
        texts, codes = factorize(cells[block])
        tokens = [each[:length] for each in tokenise(texts, unit, symbols)]
        counts = np.array(list(map(len, tokens)), np.intp)
        indices = np.zeros((len(texts), length), np.int32)
        found = np.fromiter(map(cache(index_of), chain.from_iterable(tokens)), np.int32)
        indices[np.arange(length) >= length - counts[:, np.newaxis]] = found
        encoded[block] = indices[codes]
    return encoded


def _word_pattern(letters: Iterable[str], symbols: bool) -> str:
    """Return a regular expression for a token, in texts that hold only `letters`."""
    is_other = re.compile(_OTHER_WORD_LETTERS).match
    codes = np.sort(
        [
            ord(letter)
            for letter in letters
            if (unicodedata.category(letter).startswith(_WORD_CATEGORIES) or is_other(letter))
            and not is_unspaced(letter)
        ]
    )
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    word = f"[{''.join(f'{chr(run[0])}-{chr(run[-1])}' for run in runs)}]+"
    if not symbols:
        return f"[{_UNSPACED}]|{word}"
    # Unicode counts as word characters the joiners and selectors that follow an emoji.
    return "|".join([f"[{_UNSPACED}]", f"(?![{_INVISIBLE}]){word}", *_SYMBOLS])
