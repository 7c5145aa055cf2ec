"""Free text: hashed words that the model averages, or a sequence of tokens."""

import functools
import sys
import zlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.columns.categories import DEFAULT_UNITS
from netcli.datasets.columns.sampling import LARGE_SAMPLE, sample
from netcli.datasets.encoding import SequenceInput, TextColumn
from netcli.datasets.tokens import MAX_WORDS, UNKNOWN
from netcli.errors import counted
from netcli.spec.columns import TextSpec, TokenUnit

if TYPE_CHECKING:
    import polars as pl

PADDING = "<padding>"
WHOLE_SHARE = 0.99  # of the training cells, which the default length leaves uncut
LONGEST = {"words": 128, "characters": 512}  # by default
MIN_BUCKETS, MAX_BUCKETS = 2**8, 2**15  # by default
BUCKETS_A_WORD = 4  # so that most words have one to themselves

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # each character of these scripts counts as a word
_SPACED = rf"\w--[{_UNSPACED}]"
_TOKENS = {"words": rf"[{_UNSPACED}]|[{_SPACED}]+", "characters": r"(?s)."}


def fit(column: Column, training: np.ndarray, spec: TextSpec) -> TextColumn:
    words = _sampled_tokens(column.take(training), "words")
    buckets = min(max(BUCKETS_A_WORD * _flat(words).n_unique(), MIN_BUCKETS), MAX_BUCKETS)
    return TextColumn(
        name=column.name,
        missing_share=float(column.missing[training].mean()),
        length=spec.length or _usual_length(words, "words"),
        buckets=spec.buckets or buckets,
        units=spec.embedding or DEFAULT_UNITS,
    )


def encode(column: Column, fitted: TextColumn, into: np.ndarray) -> None:
    def bucket(word: str) -> int:
        return 1 + zlib.crc32(word.encode()) % fitted.buckets  # `hash` differs from run to run

    into[:] = _indices(column, "words", fitted.length, bucket)


def describe(fitted: TextColumn) -> str:
    return (
        f"up to {counted(fitted.length, 'word')}, hashed into {fitted.buckets:,} buckets and "
        f"averaged in {fitted.units} units"
    )


def fit_sequence(
    column: Column, training: np.ndarray, unit: TokenUnit, length: int | None
) -> SequenceInput:
    tokens = _sampled_tokens(column.take(training), unit, most=10 * LARGE_SAMPLE)
    counts = _flat(tokens).value_counts().sort("count", "token", descending=[True, False])
    return SequenceInput(
        name=column.name,
        missing_share=float(column.missing[training].mean()),
        unit=unit,
        shape=(length or _usual_length(tokens, unit),),
        meanings=(PADDING, UNKNOWN, *sorted(counts["token"].head(MAX_WORDS - 2))),
    )


def encode_sequence(column: Column, fitted: SequenceInput) -> np.ndarray:
    known = {token: index for index, token in enumerate(fitted.meanings)}
    unknown = known[UNKNOWN]
    return _indices(column, fitted.unit, fitted.shape[0], lambda token: known.get(token, unknown))


def mean_words(texts: Sequence[str]) -> float:
    """Counted by the spaces between them, so that `a1-b2-c3` is one."""
    import polars as pl

    breaks = pl.Series(texts, dtype=pl.String).str.count_matches(rf"\s+|[{_UNSPACED}]")
    return 1 + float(breaks.to_numpy().mean())


@functools.cache
def pattern_for_python(unit: TokenUnit) -> str:
    """What a token is, for `re`, which knows no scripts and has another idea of a letter."""
    import polars as pl

    if unit == "characters":
        return _TOKENS[unit]
    codes = np.r_[:0xD800, 0xE000 : sys.maxunicode + 1].astype("<u4")  # all but the surrogates
    every = pl.Series([codes.tobytes().decode("utf-32-le")])

    def written_out(letters: str) -> str:
        return "".join(f"{run[0]}-{run[-1]}" for run in every.str.extract_all(f"[{letters}]+")[0])

    return f"[{written_out(_UNSPACED)}]|[{written_out(_SPACED)}]+"


def _cut(texts: Sequence[str], unit: TokenUnit) -> "pl.Series":
    import polars as pl

    cells = pl.Series("token", texts, dtype=pl.String).str.normalize("NFC")
    return (cells.str.to_lowercase() if unit == "words" else cells).str.extract_all(_TOKENS[unit])


def _flat(tokens: "pl.Series") -> "pl.Series":
    return tokens.filter(tokens.list.len() > 0).explode().drop_nulls()


def _sampled_tokens(column: Column, unit: TokenUnit, most: int = LARGE_SAMPLE) -> "pl.Series":
    return _cut(column.take(sample(len(column), most)).texts(), unit)


def _usual_length(tokens: "pl.Series", unit: TokenUnit) -> int:
    length = np.quantile(tokens.list.len().to_numpy(), WHOLE_SHARE, method="higher")
    return int(np.clip(length, 1, LONGEST[unit]))


def _indices(
    column: Column, unit: TokenUnit, length: int, index_of: Callable[[str], int]
) -> np.ndarray:
    """Each cell's first tokens, after any zeros: a recurrent layer best recalls the end."""
    texts, codes = column.coded()
    tokens = _cut(texts, unit).list.head(length)
    counts = tokens.list.len().to_numpy().astype(np.intp)
    indices = np.zeros((len(texts), length), dtype=np.int32)
    if len(flat := _flat(tokens)):
        found = flat.replace_strict({token: index_of(token) for token in flat.unique()})
        indices[np.arange(length) >= length - counts[:, np.newaxis]] = found.to_numpy()
    return np.asarray(indices[codes])
