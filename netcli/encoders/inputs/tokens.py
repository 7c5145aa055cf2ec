"""A language model's input: a stretch of a text, as tokens."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from netcli import ops
from netcli.encoders.inputs.base import Input, Values, input_kind
from netcli.encoders.ports import Ports, one_of
from netcli.encoders.stored import Length, Shape, Stored
from netcli.encoders.subwords import Subwords
from netcli.encoders.words import TokenUnit, token_pattern
from netcli.errors import InputError, Place, counted, input_error, listed, quoted
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import TEXT
from netcli.interchange.onnx_export.strings import look_up, require
from netcli.nn import Scope
from netcli.readers.table import Allocate
from netcli.readers.text import normalise

MAX_WORDS = 10_000  # in a vocabulary, with the unknown token
UNKNOWN = "<unknown>"  # no text is cut into this token
WORD = re.compile(r"\w+(?:['\u2019-]\w+)*|\n|\S")
_NEEDLESS_SPACE = re.compile(r" (?=[\n.,;:!?%)\]}])|(?<=[\n(\[{]) ")


def split_text(text: str, unit: TokenUnit) -> Sequence[str]:
    """Cut a text into characters, or into words, marks and line breaks."""
    text = normalise(text)
    return text if unit == "characters" else WORD.findall(text)


def common_words(words: Iterable[str]) -> tuple[str, ...]:
    """Return the commonest words, and last a token for all others."""
    return (*sorted(word for word, _ in Counter(words).most_common(MAX_WORDS - 1)), UNKNOWN)


class Tokenizer(Stored):
    """Turns a text into indices into `vocabulary`, and back."""

    context: Length
    unit: TokenUnit
    vocabulary: tuple[str, ...]
    subwords: Subwords | None = None  # in place of `unit`; this and the rest are from format 7
    is_chat: bool = False  # whether the model learned replies, rather than a text
    system: str = ""  # the system message of all those conversations, if they had one
    is_corpus: bool = False  # whether the text was split and hashed by passages, not by tokens

    @property
    def is_by_character(self) -> bool:
        return self.unit == "characters" and not self.subwords

    def encode(self, text: str, file: str = "") -> np.ndarray:
        if self.subwords:
            return np.array(self.subwords.encode([normalise(text)])[0], np.int32)
        return self.indices(split_text(text, self.unit), file)

    def decode(self, indices: Iterable[int]) -> str:
        if self.subwords:
            return self.subwords.decode(list(indices))
        tokens = [self.vocabulary[index] for index in indices]
        if self.unit == "characters":
            return "".join(tokens)
        return _NEEDLESS_SPACE.sub("", " ".join(tokens))

    @property
    def end_tokens(self) -> tuple[int, ...]:
        return self.subwords.end_tokens if self.subwords else ()

    @property
    def start_token(self) -> int:
        if self.end_tokens:  # which also comes before a document
            return self.end_tokens[0]
        return self.vocabulary.index("\n") if "\n" in self.vocabulary else 0

    def padded(self, tokens: Sequence[int], is_causal: bool) -> np.ndarray:
        """Return a batch of one whole context, from at most so many tokens.

        A causal model ignores padding on the right. One with a single output gets it on the left.
        """
        padding = [self.start_token] * (self.context - len(tokens))
        return np.array([[*tokens, *padding] if is_causal else [*padding, *tokens]], np.int32)

    def indices(self, tokens: Sequence[str], file: str = "") -> np.ndarray:
        """Return int32 indices. Raise for a character that training never saw."""
        known = {token: index for index, token in enumerate(self.vocabulary)}
        other = known.get(UNKNOWN, -1)
        indices = np.array([known.get(token, other) for token in tokens], np.int32)
        if (indices < 0).any():
            raise unseen_error(tokens, self.vocabulary, file)
        return indices


def unseen_error(
    tokens: Sequence[str], vocabulary: Sequence[str], file: str, first_line: int = 1
) -> InputError:
    """Name the characters among `tokens` that are not in the vocabulary."""
    known = set(vocabulary)
    unseen = [token for token in dict.fromkeys(tokens) if token not in known]
    noun, pronoun = ("character", "it") if len(unseen) == 1 else ("characters", "them")
    line = first_line + tokens[: tokens.index(unseen[0])].count("\n")
    return input_error(
        f"training never saw the {noun} {listed(map(quoted, unseen))}",
        Place(file, line) if file else None,
        help=f"remove or replace {pronoun}",
    )


@input_kind("tokens")
class TokensInput(Input):
    """int32 indices into `meanings`. A large text's are stored as uint8 if they fit."""

    shape: Shape
    meanings: tuple[str, ...]
    subwords: Subwords | None = None  # from format 7

    @property
    def published_tokenizer(self) -> Subwords | None:
        return self.subwords

    @property
    def tokenizer(self) -> Tokenizer:
        unit: TokenUnit = "words" if UNKNOWN in self.meanings else "characters"
        return Tokenizer(
            context=self.shape[0], unit=unit, vocabulary=self.meanings, subwords=self.subwords
        )

    @property
    def row_shape(self) -> Shape:
        return self.shape

    @property
    def features(self) -> tuple[str, ...]:
        return self.meanings

    @property
    def vocabulary(self) -> int:
        return len(self.meanings)

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        """Encode an array of tokens, or the end of each text in a column."""
        tokenizer = self.tokenizer
        if isinstance(values, np.ndarray):
            if self.subwords:  # already indices
                return values.astype(np.int32)
            return tokenizer.indices(values.ravel().tolist()).reshape(values.shape)
        if self.subwords:
            samples = [tokenizer.encode(text)[-self.shape[0] :] for text in values[0].texts()]
        else:
            ends = (
                split_text(text, tokenizer.unit)[-self.shape[0] :] for text in values[0].texts()
            )
            samples = list(map(tokenizer.indices, ends))
        if (shortest := min(map(len, samples))) < self.shape[0]:
            unit = "tokens" if self.subwords else tokenizer.unit
            raise input_error(f"a text needs {self.shape[0]} {unit}, but has {shortest}")
        return np.stack(samples)

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        if self.subwords:
            indices = ports.input(
                name,
                np.int64,
                f"token ids, from the tokenizer of {self.subwords.name}",
                lambda random, shape: random.integers(self.vocabulary, size=shape),
                shape=self.shape,
                kind="sample",
                unit="subwords",
                tokenizer=self.subwords.name,
            )
            return ops.astype(indices, np.int32)
        unit = self.tokenizer.unit
        texts = ports.input(
            name,
            TEXT,
            f"{unit}, from a vocabulary of {self.vocabulary:,}",
            one_of(self.meanings),
            shape=self.shape,
            kind="sample",
            unit=unit,
            pattern=WORD.pattern if unit == "words" else token_pattern(unit),
            vocabulary=self.meanings,
        )
        table = {token: index for index, token in enumerate(self.meanings)}
        found = look_up(texts, table, table.get(UNKNOWN, -1))
        return ops.astype(
            require(found >= 0, found, "training never saw a character here"), np.int32
        )

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        return super().embed(scope, ops.astype(values, np.int32), name)

    def describe(self) -> str:
        unit = "character" if self.tokenizer.is_by_character else "token"
        return f"{counted(self.shape[0], unit)} of context"

    def is_consistent(self, steps: Shape) -> bool:
        return not steps and len(self.shape) == 1
