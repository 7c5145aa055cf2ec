"""Free text: hashed words whose vectors the model averages, or a sequence of tokens."""

import zlib
from collections import Counter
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
from netcli.encoders.numeric import is_mostly_numbers
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import MAX_INDICES
from netcli.encoders.warnings import DataWarning
from netcli.encoders.words import (
    TokenUnit,
    emoji_fraction,
    mean_words,
    padded_indices,
    sample_tokens,
    token_pattern,
    usual_length,
)
from netcli.errors import counted
from netcli.nn.declare import Doc
from netcli.readers.column import Column

MIN_DISTINCT_FRACTION = 0.5
MIN_WORDS = 2.5  # in a cell of free text, on average; a person's name has fewer
MIN_EMOJI_FRACTION = 0.3  # of the different cells
MIN_SENTENCES = 100  # that are text even if each has many copies
SAMPLED_CELLS = 20_000
MIN_BUCKETS, MAX_BUCKETS = 2**8, 2**15  # by default
BUCKETS_A_WORD = 4  # so that most words have one to themselves
SEPARATE_SYMBOLS = 32  # by default, the commonest symbols never share a bucket with each other

Count = Annotated[int, Field(gt=0, le=MAX_INDICES)]


class TextOptions(ColumnOptions):
    """Words hashed into `buckets` and averaged; or, with `tokens`, a sequence of indices."""

    owner = "a text column"

    length: Annotated[
        CellLength | None,
        Doc(
            "How many of a cell's first tokens are read. By default enough for 99% of cells, up to "
            "128 words or 512 characters."
        ),
    ] = None
    tokens: Annotated[
        TokenUnit | None,
        Doc("Makes each cell a sequence of indices, in place of a mean of vectors."),
    ] = None
    symbols: Annotated[
        bool, Doc("Whether emoji, emoticons and marks such as `!` and `$` count as words.")
    ] = True
    buckets: Annotated[
        Annotated[int, Field(gt=1, le=MAX_INDICES)] | None,
        Doc(
            "How many vectors the words are hashed into. By default 4 for each different word, "
            "from 256 to 32,768."
        ),
    ] = None
    embedding: Annotated[
        Units | None,
        Doc("Units of each vector; a cell is the mean of its words' vectors. By default 16."),
    ] = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        for key in ("buckets", "embedding"):
            if self.tokens and getattr(self, key):
                raise FieldError(
                    f"`{key}` is for hashed words, but `tokens` makes this column a sequence",
                    key=key,
                    help="remove it, and start the model with an `embedding` layer",
                )
        return self


@encoder(
    "text",
    samples=[
        [f"Order {number} arrived late, again" for number in range(40)] + [""],
        [f"{number}番目の荷物が届いた" for number in range(40)],
    ],
)
class TextEncoder(Encoder):
    """Zeros, then the buckets of the first words, from 1."""

    Options: ClassVar[type[ColumnOptions]] = TextOptions
    priority = 40

    length: CellLength
    buckets: Count
    units: Count
    symbols: bool = False  # whether emoji and punctuation are words too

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
        words = sample_tokens(column, "words", options.symbols, SAMPLED_CELLS)
        return cls(
            length=options.length or usual_length(words, "words"),
            buckets=options.buckets or _default_buckets(Counter(chain.from_iterable(words))),
            units=options.embedding or DEFAULT_UNITS,
            symbols=options.symbols,
        )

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
        return (f"a word of {self.name}",) * self.length

    @property
    def embedding(self) -> Lookup:
        return Lookup(self.buckets, self.units)

    def transform(self, column: Column) -> np.ndarray:
        bucket = partial(_bucket, buckets=self.buckets)
        return padded_indices(column, "words", self.symbols, self.length, bucket)

    def to_graph(self, ports: Ports) -> Features:
        """ONNX cannot see a string's bytes, so the caller hashes the words."""
        buckets = ports.input(
            self.name,
            np.int64,
            f"zeros, then 1 + crc32(word) % {self.buckets} for each first word, in lower case",
            lambda random, shape: random.integers(self.buckets + 1, size=shape),
            shape=(self.length,),
            kind=self.kind,
            unit="words",
            pattern=token_pattern("words", self.symbols),
            buckets=self.buckets,
        )
        return Features(ops.astype(buckets, np.float32), buckets[..., -1] == 0)

    @property
    def method(self) -> str:
        return "hashed words"

    def describe(self) -> str:
        return (
            f"up to {counted(self.length, 'word')}, hashed into {self.buckets:,} buckets and "
            f"averaged in {self.units} units"
        )

    def describe_missing(self, count: int) -> DataWarning:
        template = "{count} of {example} read as no words"
        return DataWarning(template, self.name, count, "value", example=self.name)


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
