"""Free text: n-grams or hashed words, whose vectors the model adds up; or a sequence of tokens."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from netcli import ops
from netcli.documents.section import FieldError
from netcli.encoders.columns.category import DEFAULT_UNITS, Units
from netcli.encoders.columns.id import MIN_ROWS
from netcli.encoders.encoder import ColumnOptions, Encoder, Lookup, encoder
from netcli.encoders.inputs.base import Input, InputOptions
from netcli.encoders.inputs.sequence import CellLength, SequenceInput
from netcli.encoders.ngrams import Words
from netcli.encoders.numeric import is_mostly_numbers
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import MAX_INDICES
from netcli.encoders.tfidf import Slots, TfIdf
from netcli.encoders.warnings import DataWarning, Decision
from netcli.encoders.words import (
    UNSPACED_CHARACTER,
    TokenUnit,
    count_tokens,
    cut_warnings,
    emoji_fraction,
    mean_words,
    padded_indices,
    token_pattern,
    tokenise,
)
from netcli.errors import counted
from netcli.nn.declare import Doc
from netcli.nn.layers.arguments import Rate
from netcli.readers.column import Column
from netcli.readers.packed_texts import filter_texts

MIN_DISTINCT_FRACTION = 0.5
MIN_WORDS = 2.5  # in a cell of free text, on average; a person's name has fewer
MIN_EMOJI_FRACTION = 0.3  # of the different cells
MIN_SENTENCES = 100  # that are text even if each has many copies
SAMPLED_CELLS = 20_000
MIN_BUCKETS, MAX_BUCKETS = 2**8, 2**15  # by default
BUCKETS_A_WORD = 4  # so that most words have one to themselves
SEPARATE_SYMBOLS = 32  # by default, the commonest symbols never share a bucket with each other
DROPOUT = 0.7
MAX_UNITS = 64  # by default
WINDOW_UNITS, MAX_WINDOW_SLOTS = 8, 512  # by default
CELL_VALUES = 2**16  # in the vectors of a cell's n-grams, which the default units keep within

Count = Annotated[int, Field(gt=0, le=MAX_INDICES)]


class TextOptions(ColumnOptions):
    """Word and character n-grams, weighted by TF-IDF; or, with `tokens`, a sequence of indices."""

    owner = "a text column"

    length: Annotated[
        CellLength | None,
        Doc(
            "How many of a cell's first tokens are read. By default n-grams come from them all; "
            "otherwise it is enough for 99% of cells, up to 1,024 words or 2,048 characters."
        ),
    ] = None
    tokens: Annotated[
        TokenUnit | None,
        Doc("Makes each cell a sequence of indices, in place of a sum of vectors."),
    ] = None
    symbols: Annotated[
        bool, Doc("Whether emoji, emoticons and marks such as `!` and `$` count as words.")
    ] = True
    ngrams: Annotated[
        bool | None,
        Doc(
            "If false, a cell is the plain mean of its hashed words' vectors. By default true, "
            "unless `buckets` is set."
        ),
    ] = None
    vocabulary: Annotated[
        Count | None,
        Doc("How many of the commonest n-grams get a vector. By default up to 65,536."),
    ] = None
    max_ngrams: Annotated[
        Slots | None,
        Doc(
            "How many different n-grams a cell keeps: its words, and then the heaviest others. "
            "By default enough for most cells, up to 4,096, or 512 in a window."
        ),
    ] = None
    dropout: Annotated[
        Rate | None, Doc("The fraction of a cell's n-grams that training drops. By default 0.7.")
    ] = None
    buckets: Annotated[
        Annotated[int, Field(gt=1, le=MAX_INDICES)] | None,
        Doc(
            "How many vectors the words are hashed into, in place of n-grams. With `ngrams: "
            "false`, by default 4 for each different word, from 256 to 32,768."
        ),
    ] = None
    embedding: Annotated[
        Units | None,
        Doc(
            "Units of each vector. By default from 16 to 64, with the most for short texts; "
            "8 in a window, and 16 for hashed words."
        ),
    ] = None

    @property
    def is_hashed(self) -> bool:
        return self.ngrams is False or bool(self.buckets)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = {key for key, value in self if value is not None and value is not False}
        of_ngrams = ("ngrams", "vocabulary", "max_ngrams", "dropout")
        for key in filter(given.__contains__, ("buckets", "embedding", *of_ngrams)):
            use = "hashed words" if key == "buckets" else "n-grams"
            if self.tokens:
                raise FieldError(
                    f"`{key}` is for {use}, but `tokens` makes this column a sequence",
                    key=key,
                    help="remove it, and start the model with an `embedding` layer",
                )
            if self.is_hashed and key in of_ngrams:
                other = "`buckets`" if self.buckets else "`ngrams: false`"
                message = f"`{key}` is for n-grams, but {other} makes this column hashed words"
                raise FieldError(message, key=key, help="keep one of the two")
        return self


@encoder(
    "text",
    samples=[
        [f"Order {number} arrived late, again" for number in range(40)] + [""],
        [f"{number}番目の荷物が届いた" for number in range(40)],
    ],
)
class TextEncoder(Encoder):
    """A row of `tfidf`; or, without that, zeros and then the buckets of the first words, from 1."""

    Options: ClassVar[type[ColumnOptions]] = TextOptions
    priority = 40

    length: CellLength | None  # in words; None reads them all
    buckets: Count | None
    units: Count
    symbols: bool = False  # whether emoji and punctuation are words too
    tfidf: TfIdf | None = None
    dropout: Rate = 0.0

    @classmethod
    def detect(cls, column: Column) -> bool:
        """Whether two of these hold: the cells mostly differ, have emoji, or have several words."""
        if not column.cells.has_words or len(some := column.present_sample) < MIN_ROWS:
            return False
        texts, _ = some.factorize()
        is_repeated_prose = len(texts) >= MIN_SENTENCES and mean_words(texts) >= 2 * MIN_WORDS
        signs = [
            len(texts) > MIN_DISTINCT_FRACTION * len(some) or is_repeated_prose,
            len(texts) >= MIN_ROWS and emoji_fraction(texts) >= MIN_EMOJI_FRACTION,
            mean_words(texts) >= MIN_WORDS,
        ]
        return sum(signs) >= 2 and not is_mostly_numbers(some)

    @classmethod
    def fit(cls, column: Column, options: TextOptions) -> Self:
        if options.is_hashed:
            return cls._fit_hashed(column, options)
        words = partial(_first_words, symbols=options.symbols, length=options.length)
        texts = filter_texts(column.lazy_texts(), bool)
        tfidf = TfIdf.fit(texts, words, options.vocabulary, options.max_ngrams)
        return cls(
            length=options.length,
            buckets=None,
            units=options.embedding or _default_units(tfidf.slots),
            symbols=options.symbols,
            tfidf=tfidf,
            dropout=DROPOUT if options.dropout is None else options.dropout,
        )

    @classmethod
    def _fit_hashed(cls, column: Column, options: TextOptions) -> Self:
        counts, usual_length = count_tokens(column, "words", options.symbols, SAMPLED_CELLS)
        return cls(
            length=options.length or usual_length,
            buckets=options.buckets or _default_buckets(counts),
            units=options.embedding or DEFAULT_UNITS,
            symbols=options.symbols,
        )

    def for_windows(self, options: TextOptions) -> Self:
        if not self.tfidf:
            return self
        slots = options.max_ngrams or min(self.tfidf.slots, MAX_WINDOW_SLOTS)
        units = options.embedding or WINDOW_UNITS
        return self.replace(tfidf=self.tfidf.replace(slots=slots), units=units)

    def continuing(self, earlier: Self, column: Column) -> Self:
        kept = super().continuing(earlier, column)
        if not (self.tfidf and earlier.tfidf):
            return kept
        return kept.replace(tfidf=earlier.tfidf.extended(self.tfidf), dropout=self.dropout)

    def extends(self, earlier: "TextEncoder") -> bool:
        """Whether each of the earlier vectors still stands for the same words."""
        if self.tfidf and earlier.tfidf:
            return self.tfidf.ngrams[: len(earlier.tfidf.ngrams)] == earlier.tfidf.ngrams
        return self.features == earlier.features

    @classmethod
    def needs_own_input(cls, options: TextOptions) -> str:
        return "token sequences" if options.tokens else ""

    @classmethod
    def fit_input(cls, column: Column, options: TextOptions, keys: InputOptions) -> Input:
        assert options.tokens
        keys.reject_scale(1)
        return SequenceInput.fit(column, options.tokens, options.symbols, options.length)

    @classmethod
    def missing(cls, column: Column) -> np.ndarray:
        return column.missing

    @property
    def features(self) -> tuple[str, ...]:
        if self.tfidf:
            return (f"an n-gram of {self.name}",) * 2 * self.tfidf.slots
        return (f"a word of {self.name}",) * (self.length or 0)

    @property
    def embedding(self) -> Lookup:
        if self.tfidf:
            return Lookup(max(len(self.tfidf.ngrams), 1), self.units, True, self.dropout)
        return Lookup(self.buckets or 0, self.units)

    def words_of(self, texts: Sequence[str]) -> list[Words]:
        return _first_words(texts, self.symbols, self.length)

    def transform(self, column: Column) -> np.ndarray:
        if self.tfidf:
            texts, codes = column.factorize()
            return np.asarray(self.tfidf.transform(texts, self.words_of)[codes])
        assert self.length and self.buckets
        bucket = partial(_bucket, buckets=self.buckets)
        return padded_indices(column, "words", self.symbols, self.length, bucket)

    def to_graph(self, ports: Ports) -> Features:
        """ONNX cannot see a string's bytes, so the caller cuts it up, and hashes or weighs it."""
        if self.tfidf:
            return self._ngrams_to_graph(ports, self.tfidf)
        assert self.length and self.buckets
        size = self.buckets + 1
        buckets = ports.input(
            self.name,
            np.int64,
            f"zeros, then 1 + crc32(word) % {self.buckets} for each first word, in lower case",
            lambda random, shape: random.integers(size, size=shape),
            shape=(self.length,),
            kind=self.kind,
            unit="words",
            pattern=token_pattern("words", self.symbols),
            buckets=self.buckets,
        )
        return Features(ops.astype(buckets, np.float32), buckets[..., -1] == 0)

    def _ngrams_to_graph(self, ports: Ports, tfidf: TfIdf) -> Features:
        def sample(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
            indices = random.integers(len(tfidf.ngrams) + 1, size=(*shape[:-1], tfidf.slots))
            weights = random.random(indices.shape) * (indices > 0) / tfidf.slots**0.5
            return np.concatenate([indices, weights], axis=-1, dtype=np.float32)

        values = ports.input(
            self.name,
            np.float32,
            f"{tfidf.slots} indices of n-grams, from 1, then their TF-IDF weights; zeros pad both",
            sample,
            shape=(self.width,),
            kind=self.kind,
            unit="ngrams",
            pattern=token_pattern("words", self.symbols),
            unspaced=UNSPACED_CHARACTER.pattern,
            length=self.length,
            vocabulary=tfidf.ngrams,
            frequencies=tfidf.frequencies,
            documents=tfidf.documents,
            character_weight=tfidf.character_weight,
        )
        return Features(values, values[..., 0] == 0)

    @property
    def method(self) -> str:
        return "TF-IDF of n-grams" if self.tfidf else "hashed words"

    def describe(self) -> str:
        if self.tfidf:
            source = (
                f"the first {counted(self.length, 'word')}" if self.length else "the whole text"
            )
            return (
                f"TF-IDF of {counted(len(self.tfidf.ngrams), 'word or character n-gram')}, from "
                f"{source}, in {counted(self.units, 'unit')}"
            )
        return (
            f"up to {counted(self.length or 0, 'word')}, hashed into {self.buckets:,} buckets and "
            f"averaged in {self.units} units"
        )

    def describe_missing(self, count: int) -> DataWarning:
        template = "{count} of {example} read as no words"
        return DataWarning(template, self.name, count, "value", example=self.name)

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        for each in self._check_slots(column):
            yield Decision(**vars(each))

    def check_training(self, column: Column, is_inferred: bool) -> Iterator[DataWarning]:
        return self._check_length(column.whole)

    def check(self, column: Column) -> Iterator[DataWarning]:
        return chain(self._check_length(column), self._check_slots(column))

    def _check_length(self, column: Column) -> Iterator[DataWarning]:
        if self.length:
            yield from cut_warnings(column, "words", self.symbols, self.length)

    def _check_slots(self, column: Column) -> Iterator[DataWarning]:
        if not self.tfidf:
            return
        texts, codes = column.factorize()
        if count := int(self.tfidf.overflows(texts, self.words_of)[codes].sum()):
            template = (
                "{column} keeps only the {example} of the whole text in {count}; to keep more, "
                "train with a larger `max_ngrams` for it under `columns`"
            )
            kept = counted(self.tfidf.slots, "main n-gram")
            yield DataWarning(template, self.name, count, example=kept)

    def is_consistent(self) -> bool:
        if self.tfidf:
            return self.buckets is None and self.tfidf.is_consistent()
        return bool(self.length and self.buckets)


def _default_units(slots: int) -> int:
    """Return wide vectors for short texts, which often have many classes and cost little."""
    return min(max(CELL_VALUES // slots // DEFAULT_UNITS, 1) * DEFAULT_UNITS, MAX_UNITS)


def _first_words(texts: Sequence[str], symbols: bool, length: int | None) -> list[Words]:
    return [words[:length] for words in tokenise(texts, "words", symbols)]


def _bucket(word: str, buckets: int) -> int:
    return 1 + zlib.crc32(word.encode()) % buckets  # `hash` differs from run to run


def _default_buckets(counts: Counter[str]) -> int:
    """Return enough buckets for these words. One symbol may be all that tells two texts apart."""
    buckets = min(max(BUCKETS_A_WORD * len(counts), MIN_BUCKETS), MAX_BUCKETS)
    symbols = [word for word, _ in counts.most_common() if not word[0].isalnum()][:SEPARATE_SYMBOLS]
    return max(
        range(buckets, buckets + MIN_BUCKETS),
        key=lambda count: len({_bucket(symbol, count) for symbol in symbols}),
    )
