"""Text to tokens, and back."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import quoted
from netcli.errors import Place, input_error, listed
from netcli.spec.data import TokenUnit

MAX_WORDS = 10_000  # in a vocabulary, with the unknown token
UNKNOWN = "<unknown>"  # no text is cut into this token

WORD = re.compile(r"\w+(?:['\u2019-]\w+)*|\n|\S")
_NEEDLESS_SPACE = re.compile(r" (?=[\n.,;:!?%)\]}])|(?<=[\n(\[{]) ")


def normalised(text: str) -> str:
    """One kind of line ending, and accents as one character where they may be two."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def cut(text: str, unit: TokenUnit) -> Sequence[str]:
    text = normalised(text)
    return text if unit == "characters" else WORD.findall(text)


def join(tokens: Sequence[str], unit: TokenUnit) -> str:
    return "".join(tokens) if unit == "characters" else _NEEDLESS_SPACE.sub("", " ".join(tokens))


def common_words(words: Sequence[str]) -> tuple[str, ...]:
    """The commonest words, and last a token for all others."""
    return (*sorted(word for word, _ in Counter(words).most_common(MAX_WORDS - 1)), UNKNOWN)


def indices_of(tokens: Sequence[str], vocabulary: Sequence[str], file: str = "") -> np.ndarray:
    """Each token's place in `vocabulary`. `file` is where the tokens were read, if anywhere."""
    known = {token: index for index, token in enumerate(vocabulary)}
    other = known.get(UNKNOWN, -1)
    indices = np.array([known.get(token, other) for token in tokens], dtype=np.int32)
    if faults := np.flatnonzero(indices < 0).tolist():
        unseen = [quoted(token) for token in dict.fromkeys(tokens[fault] for fault in faults)]
        noun, pronoun = ("character", "it") if len(unseen) == 1 else ("characters", "them")
        raise input_error(
            f"training never saw the {noun} {listed(unseen)}",
            Place(file, tokens[: faults[0]].count("\n") + 1) if file else None,
            help=f"remove or replace {pronoun}",
        )
    return indices
