"""Columns of text as a published model's tokens."""

from collections.abc import Iterator, Sequence

import numpy as np

from netcli import ops
from netcli.encoders.inputs.base import (
    ColumnSummary,
    Input,
    Mix,
    Values,
    input_kind,
    require_columns,
)
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Fraction, Length, Shape
from netcli.encoders.subwords import Subwords
from netcli.encoders.warnings import DataWarning
from netcli.encoders.words import text_blocks
from netcli.errors import listed, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.nn.scope import Tokens
from netcli.readers.column import Column
from netcli.readers.table import Allocate

PADDING = -1
MIN_DEFAULT_LENGTH = 32
MAX_LETTERS_A_TOKEN = 32  # on average; beyond so many, a long text is not even tokenised


@input_kind("subwords")
class SubwordsInput(Input):
    """int32 indices of a row's first tokens, then `PADDING`. Each column is a line of the text."""

    joins_columns = True

    names: tuple[str, ...]
    missing_shares: tuple[Fraction, ...]
    subwords: Subwords
    shape: tuple[Length]
    cut_share: Fraction  # of the training rows, which have more tokens than that

    @staticmethod
    def fit(columns: Sequence[Column], subwords: Subwords, length: int | None) -> "SubwordsInput":
        """The default length is a power of two, which leaves room for longer new rows."""
        limit = length or subwords.max_tokens
        counts = np.array(
            [len(each) for each in _tokenised(joined_texts(columns), subwords, limit)]
        )
        enough = max(MIN_DEFAULT_LENGTH, 1 << int(counts.max() - 1).bit_length())
        return SubwordsInput(
            names=tuple(each.name for each in columns),
            missing_shares=tuple(float(each.missing.mean()) for each in columns),
            subwords=subwords,
            shape=(length or min(enough, limit),),
            cut_share=float(np.mean(counts > limit)),
        )

    @property
    def row_shape(self) -> Shape:
        return self.shape

    @property
    def vocabulary(self) -> int:
        return self.subwords.size

    @property
    def published_tokenizer(self) -> Subwords:
        return self.subwords

    def token_counts(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.count_nonzero(rows != PADDING, axis=1))

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        if isinstance(values, np.ndarray) and values.shape[1:] == self.shape:  # already indices
            return values.astype(np.int32)
        return self._encode(joined_texts(require_columns(values, file)), allocate)

    def _encode(self, texts: Sequence[str], allocate: Allocate = np.empty) -> np.ndarray:
        (length,), closing = self.shape, self.subwords.closing_tokens
        rows = allocate((len(texts), length), np.int32)
        for row, tokens in zip(rows, _tokenised(texts, self.subwords, length), strict=True):
            kept = tokens if len(tokens) <= length else tokens[: length - len(closing)] + closing
            row[: len(kept)], row[len(kept) :] = kept, PADDING
        return rows

    def extends(self, earlier: Input) -> bool:
        return isinstance(earlier, SubwordsInput) and (
            earlier.names,
            earlier.subwords.definition,
        ) == (self.names, self.subwords.definition)

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        """ONNX has no tokenizer, so the caller gives the indices."""
        lines = f", a line each of {listed(self.names)}" * (len(self.names) > 1)
        indices = ports.input(
            name if lines else self.names[0],
            np.int64,
            f"the text's token ids{lines}, from the tokenizer of {self.subwords.name}; then -1",
            lambda random, shape: np.where(
                np.arange(shape[1]) <= random.integers(shape[1], size=(shape[0], 1)),
                random.integers(self.vocabulary, size=shape),
                PADDING,
            ),
            shape=self.shape,
            kind="text",
            unit="subwords",
            tokenizer=self.subwords.name,
        )
        return ops.astype(indices, np.int32)

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        tokens = Tokens(ops.maximum(values, 0), self.vocabulary, values != PADDING)
        scope.variables.tokens[values] = tokens
        return values

    def spans(self, columns: Sequence[str]) -> list[tuple[str, slice]]:
        return [("+".join(columns), slice(None))]

    def typical_rows(self, rows: np.ndarray, mix: Mix) -> np.ndarray:
        return self._encode([""])

    def summarise(self, rows: np.ndarray) -> np.ndarray:
        return self.token_counts(rows)[:, None]

    def describe(self) -> str:
        return f"up to {self.shape[0]:,} tokens of {self.subwords.name}"

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        for name, missing in zip(self.names, self.missing_shares, strict=True):
            yield ColumnSummary(name, "text", missing, self.describe())

    def decisions(self, names: Sequence[str]) -> Iterator[str]:
        if len(self.names) > 1:
            yield f"{listed(map(quoted, self.names))} are the lines of one text"
        if self.cut_share:
            yield (
                f"{max(self.cut_share, 0.001):.1%} of the training texts are cut after "
                f"{self.shape[0]:,} tokens; `tokenizer: {{name: NAME, length: N}}` sets that"
            )

    def check(self, values: Values) -> Iterator[DataWarning]:
        (length,) = self.shape
        texts = joined_texts(values) if isinstance(values, list) else []
        long = [text for text in texts if 4 * len(text) > length]
        if count := sum(len(each) > length for each in _tokenised(long, self.subwords, length)):
            template = f"{{column}} is cut after {length:,} tokens in {{count}}"
            yield DataWarning(template, self.names[0], count)

    def is_consistent(self, steps: Shape) -> bool:
        return not steps and len(self.names) == len(self.missing_shares) > 0


def joined_texts(columns: Sequence[Column]) -> list[str]:
    """Return each row's cells as the lines of one text."""
    return ["\n".join(filter(None, row)) for row in zip(*(x.texts() for x in columns), strict=True)]


def _tokenised(texts: Sequence[str], subwords: Subwords, length: int) -> Iterator[list[int]]:
    """Yield each text's tokens: all, or else more than `length` of them."""
    for block in text_blocks(texts):
        whole = texts[block]
        starts = [text[: MAX_LETTERS_A_TOKEN * length] for text in whole]
        for text, part, tokens in zip(whole, starts, subwords.encode(starts), strict=True):
            yield tokens if part == text or len(tokens) > length else subwords.encode([text])[0]
