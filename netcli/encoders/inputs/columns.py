"""A table's columns, each encoded by its own type and laid side by side."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby, product
from typing import Annotated, Self

import numpy as np

from netcli import ops
from netcli.encoders.columns.category import CategoryEncoder
from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.columns.text import TextEncoder
from netcli.encoders.embedding import embed_columns
from netcli.encoders.encoder import AnyEncoder, Encoder, OneHot
from netcli.encoders.inputs.base import (
    ColumnSummary,
    Input,
    Mix,
    Values,
    input_kind,
    require_columns,
)
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import Shape, by_kind
from netcli.encoders.target_statistics import TargetStatistics
from netcli.errors import InputError, counted, input_error, listed, quoted
from netcli.graph import Node, uniform
from netcli.interchange.onnx_export.operators import concat
from netcli.nn import Scope
from netcli.nn.scope import Tokens
from netcli.ops.gather_scatter import positions
from netcli.ops.loops import scan
from netcli.ops.shapes import move_axis
from netcli.readers.column import Column
from netcli.readers.table import Allocate
from netcli.system.threads import MAX_THREADS, thread_map

# A tile is transposed from columns to rows while it is still in the cache. With a power of two
# rows, its columns would all compete for the same cache lines.
TILE_ROWS, TILE_COLUMNS = 32_784, 64
MAX_TILE_VALUES = 2**21  # of one column; a text may have thousands in each row


@input_kind("columns")
class ColumnsInput(Input):
    """float32 rows: each column's values, and then any `target_statistics`.

    In a window, the `known` columns come once more, as they are at the horizon.
    """

    columns: tuple[AnyEncoder, ...]
    steps: Shape = ()  # (length,) in a window
    known: tuple[int, ...] = ()  # indices into `columns`
    target_statistics: TargetStatistics | None = None

    @property
    def encoders(self) -> Sequence[Encoder]:
        return self.columns

    @cached_property
    def _stored(self) -> list[tuple[int, Encoder]]:
        return [(at, self.columns[at]) for at in (*range(len(self.columns)), *self.known)]

    @cached_property
    def _starts(self) -> list[int]:
        return [*accumulate((each.width for _, each in self._stored), initial=0)]

    @property
    def _statistic_features(self) -> list[str]:
        names = [each.name for each in self.columns]
        return self.target_statistics.feature_names(names) if self.target_statistics else []

    @property
    def _statistics_width(self) -> int:
        return self.target_statistics.width if self.target_statistics else 0

    @property
    def row_shape(self) -> Shape:
        return (*self.steps, self._starts[-1] + self._statistics_width)

    @property
    def feature_shape(self) -> Shape:
        sizes = (
            x.size if isinstance(x := each.embedding, OneHot) else each.width
            for _, each in self._stored
        )
        return (*self.steps, sum(sizes) + len(self._statistic_features))

    @property
    def features(self) -> tuple[str, ...]:
        present = (feature for each in self.columns for feature in each.features)
        ahead = (f"{feature} ahead" for at in self.known for feature in self.columns[at].features)
        return (*present, *ahead, *self._statistic_features)

    @property
    def known_positions(self) -> list[int]:
        """Where the `known` columns lie in a row that `transform` gives."""
        return [i for at in self.known for i in range(self._starts[at], self._starts[at + 1])]

    @cached_property
    def _spans(self) -> list[tuple[Encoder, slice]]:
        pairs = zip(self._stored, self._starts, strict=False)
        return [(x, slice(start, start + x.width)) for (_, x), start in pairs if x.width]

    @property
    def column_spans(self) -> list[tuple[Encoder, slice]]:
        """Where each column lies in a row that `transform` gives."""
        return [
            (x, span) for x, span in self._spans if span.stop <= self._starts[len(self.columns)]
        ]

    @property
    def category_positions(self) -> list[tuple[Encoder, int]]:
        return [(x, span.start) for x, span in self._spans if isinstance(x, CategoryEncoder)]

    def spans(self, columns: Sequence[str]) -> list[tuple[str, slice]]:
        spans = [(each.name, span) for each, span in self._spans]
        if encoding := self.target_statistics:
            for number, statistic in enumerate(encoding.statistics):
                own = encoding.span(number)
                span = slice(self._starts[-1] + own.start, self._starts[-1] + own.stop)
                spans += [(self.columns[at].name, span) for at in encoding.columns_of(statistic)]
            for at, keyed in enumerate(encoding.keyed, self._starts[-1] + encoding.feature_count):
                spans.append((self.columns[keyed.column].name, slice(at, at + 1)))
        return spans

    def word_spans(self) -> list[tuple[str, slice]]:
        return [(x.name, span) for x, span in self._spans if isinstance(x, TextEncoder)]

    def tokens_of(self, column: Column) -> list[Sequence[str]]:
        return self._text(column.name).words_of(column.texts())

    def token_shares(
        self, column: str, tokens: Sequence[str], values: np.ndarray
    ) -> dict[str, dict[int, float]] | None:
        tfidf = self._text(column).tfidf
        return tfidf.word_shares(tokens, values) if tfidf else None

    def _text(self, name: str) -> TextEncoder:
        (encoder,) = (each for each in self.columns if each.name == name)
        assert isinstance(encoder, TextEncoder)
        return encoder

    def with_derived(self, rows: np.ndarray) -> np.ndarray:
        if encoding := self.target_statistics:
            indices = [*rows[:, -len(encoding.keyed) :].T.astype(np.int64)]
            for number, keyed in enumerate(encoding.keyed):
                if isinstance(self.columns[keyed.column], CategoryEncoder):  # its index is its key
                    indices[number] = keyed.indices(rows[:, self._starts[keyed.column]])
            rows[:, self._starts[-1] :] = encoding.transform(indices)
        return rows

    def typical_rows(self, rows: np.ndarray, mix: Mix) -> np.ndarray:
        """A text is empty. `with_derived` must then fill in the target statistics."""
        keyed = self.target_statistics.keyed if self.target_statistics else ()
        keys = {self.columns[x.column].name: [at] for at, x in enumerate(keyed, -len(keyed))}
        made = np.zeros((len(mix(rows[..., :1])), *rows.shape[1:]), rows.dtype)
        for encoder, span in self._spans:
            if not isinstance(encoder, TextEncoder):
                own = [*range(span.start, span.stop), *keys.get(encoder.name, ())]
                made[..., own] = mix(rows[..., own])
        return made

    def summarise(self, rows: np.ndarray) -> np.ndarray:
        """A text gives its length. A window gives its last row, its mean and its mean change."""
        parts = [
            np.count_nonzero(rows[..., span], axis=-1, keepdims=True)
            if isinstance(encoder, TextEncoder)
            else rows[..., span]
            for encoder, span in self._spans
        ]
        values = np.concatenate(parts, axis=-1)
        if not self.steps:
            return values
        changes = np.abs(np.diff(values, axis=1, prepend=values[:, :1]))
        return np.column_stack([values[:, -1], values.mean(axis=1), changes.mean(axis=1)])

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        columns, starts = require_columns(values, file), self._starts
        count = len(columns[0])
        encoded = allocate((count, starts[len(columns)] + self._statistics_width), np.float32)

        widest = max(1, *(each.width for each in self.columns))
        tile_rows = min(TILE_ROWS, MAX_TILE_VALUES // widest | 1)

        def encode_tile(corner: tuple[int, int]) -> None:
            rows = slice(corner[0], min(corner[0] + tile_rows, count))
            members = range(len(columns))[corner[1] : corner[1] + TILE_COLUMNS]
            target = encoded[rows, starts[members.start] : starts[members.stop]]
            tile = np.empty(target.shape, np.float32, order="F")
            for at in members:
                left, right = (starts[i] - starts[members.start] for i in (at, at + 1))
                cells = columns[at].take(rows) if count > tile_rows else columns[at]
                features = self.columns[at].transform(cells)
                is_valid = (
                    features.size == len(tile) * (right - left) and np.isfinite(features).all()
                )
                if not is_valid:
                    raise _invalid_features_error(self.columns[at])
                tile[:, left:right] = features.reshape(len(tile), right - left)
            target[:] = tile

        corners = product(range(0, count, tile_rows), range(0, len(columns), TILE_COLUMNS))
        # Cutting text into words holds the GIL, so more threads would only take more memory.
        has_text = any(isinstance(each, TextEncoder) for each in self.columns)
        thread_map(encode_tile, list(corners), 1 if has_text else MAX_THREADS)
        if encoding := self.target_statistics:

            def look_up_tile(start: int) -> None:
                rows = slice(start, min(start + TILE_ROWS, count))
                indices = [
                    x.indices(self.columns[x.column].cell_keys(columns[x.column].take(rows)))
                    for x in encoding.keyed
                ]
                encoded[rows, starts[-1] :] = encoding.transform(indices)

            thread_map(look_up_tile, range(0, count, TILE_ROWS))
        return encoded

    def continuing(self, earlier: Self, values: Values) -> Self:
        assert isinstance(values, list)
        columns = (
            new.continuing(old, column) if type(old) is type(new) else new
            for new, old, column in zip(self.columns, earlier.columns, values, strict=True)
        )
        return self.replace(columns=tuple(columns))

    def extends(self, earlier: Input) -> bool:
        if not isinstance(earlier, ColumnsInput) or earlier.known != self.known:
            return False
        sizes = [(len(x.columns), len(x._statistic_features)) for x in (self, earlier)]
        return sizes[0] == sizes[1] and all(map(_extends, self.columns, earlier.columns))

    def rows_with_new_categories(self, earlier: Input) -> np.ndarray:
        indices = {
            start: range(len(earlier.encoders[at].value_labels) + 1, len(each.value_labels) + 1)
            for (at, each), start in zip(self._stored, self._starts, strict=False)
            if isinstance(each.embedding, OneHot)
        }
        rows = np.zeros((1 + max(map(len, indices.values()), default=0), *self.row_shape))
        for start, own in indices.items():
            rows[1 : 1 + len(own), ..., start] = np.reshape(own, (-1, *[1] * len(self.steps)))
        return rows

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        used = {at: each for at, each in enumerate(self.columns) if each.width}
        if not used:
            return uniform(0, (ports.batch, *self.row_shape), "float32")
        if not self.steps:
            runs = groupby(used.values(), lambda each: type(each))
            parts = [x for cls, run in runs for x in cls.join_graphs(list(run), ports)]
            return concat([*(part.values for part in parts), *self._statistics_graph(ports)], -1)
        steps = {at: self._filled_graph(at, ports.for_column(x.name)) for at, x in used.items()}
        past = [each[:, : self.steps[0]] for each in steps.values()]
        ahead = [steps[at][:, ports.lead :] for at in self.known if at in steps]
        return concat(past + ahead, -1)

    def _filled_graph(self, at: int, ports: Ports) -> Node:
        return _fill_forward(self.columns[at].to_graph(ports))

    def _statistics_graph(self, ports: Ports) -> list[Node]:
        if not (encoding := self.target_statistics):
            return []
        keyed = ((each, self.columns[each.column]) for each in encoding.keyed)
        indices = [
            each.indices_to_graph(encoder.keys_to_graph(ports.for_column(encoder.name)))
            for each, encoder in keyed
        ]
        return [encoding.to_graph(indices)]

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        statistics = [NumberEncoder(name=feature) for feature in self._statistic_features]
        columns = [*self._stored, *enumerate(statistics, len(self.columns))]
        return embed_columns(scope, columns, ops.astype(values, scope.dtype), name)

    def describe(self) -> str:
        groups: dict[type[Encoder], list[str]] = {}
        for each in self.columns:
            if each.is_feature:
                groups.setdefault(type(each), []).append(each.method)
        parts = [
            f"{counted(methods.count(method), cls.kind, cls.plural)} ({method})"
            for cls, methods in sorted(groups.items(), key=lambda pair: -len(pair[1]))
            for method in dict.fromkeys(methods)
        ]
        ahead = [f"{len(self.known):,} of them also at the horizon"] if self.known else []
        return ", ".join(parts + ahead)

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        encoded = self.target_encoded
        for at, each in enumerate(self.columns):
            encoding = each.describe() + "; also at the horizon" * (at in self.known)
            encoding += "; target encoded" * ([at] in encoded)
            yield ColumnSummary(each.name, each.kind, each.missing_share, encoding)

    @property
    def target_encoded(self) -> list[list[int]]:
        """The indices of each column, or pair of columns, that has statistics."""
        encoding = self.target_statistics
        return [encoding.columns_of(each) for each in encoding.statistics] if encoding else []

    def decisions(self, names: Sequence[str]) -> Iterator[str]:
        if not (encoded := self.target_encoded):
            return
        singles = [quoted(self.columns[at].name) for at, *others in encoded if not others]
        parts = [listed(singles, most=3)] if singles else []
        if pairs := len(encoded) - len(singles):
            parts.append(f"{counted(pairs, 'pair')} of columns")
        yield (
            f"target and count encoding of {', and of '.join(parts)}; "
            "`target_encoding: false` turns it off"
        )

    def is_consistent(self, steps: Shape) -> bool:
        if encoding := self.target_statistics:
            have_keys = {at for at, each in enumerate(self.columns) if each.key_type}
            is_keyed = all(each.column in have_keys for each in encoding.keyed)
            if steps or not is_keyed or not encoding.is_consistent():
                return False
        may_be_known = range(len(self.columns) if steps else 0)
        return self.steps == steps and all(at in may_be_known for at in self.known)


@input_kind("category")
class CategoryInput(Input):
    """A lone category column as int32 indices, where the last stands for unseen values.

    The model reads it one-hot, except that an `embedding` layer reads the indices.
    """

    column: Annotated[CategoryEncoder, by_kind({"category": CategoryEncoder})]
    shape: Shape = ()  # (length,) in a window

    @property
    def encoders(self) -> Sequence[Encoder]:
        return (self.column,)

    @property
    def row_shape(self) -> Shape:
        return self.shape

    @property
    def vocabulary(self) -> int:
        return len(self.column.categories) + 1

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.column.features, f"{self.column.name} is unseen")

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        (column,) = require_columns(values, file)
        return np.asarray(self.column.parse(column) % self.vocabulary, np.int32)

    def continuing(self, earlier: Self, values: Values) -> Self:
        assert isinstance(values, list)
        return self.replace(column=self.column.continuing(earlier.column, values[0]))

    def extends(self, earlier: Input) -> bool:
        return isinstance(earlier, CategoryInput) and _extends(self.column, earlier.column)

    def rows_with_new_categories(self, earlier: Input) -> np.ndarray:
        indices = np.arange(self.vocabulary, len(earlier.encoders[0].value_labels), -1) - 1
        return np.add.outer(indices, np.zeros(self.shape, int))

    def indices_in(self, earlier: Input) -> list[int] | None:
        if not isinstance(earlier, CategoryInput):
            return None
        known = earlier.column.parse(Column.from_texts(self.column.categories))
        return [*known.tolist(), -1]

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        features = self.column.to_graph(ports.for_column(self.column.name))
        stored = (_fill_forward(features) if self.shape else features.values)[..., 0]
        return ops.astype(ops.where(stored == 0, self.vocabulary, stored) - 1, np.int32)

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        seen = positions(self.vocabulary - 1, dtype="int32")
        one_hot = ops.astype(values[..., None] == seen, scope.dtype)
        scope.variables.tokens[one_hot] = Tokens(values, self.vocabulary)
        return one_hot

    def describe(self) -> str:
        return f"1 category of {counted(len(self.column.categories), 'value')}"

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        encoding = f"one-hot or embedded: {self.column.list_categories()}"
        yield ColumnSummary(self.column.name, self.column.kind, self.column.missing_share, encoding)

    def is_consistent(self, steps: Shape) -> bool:
        return self.shape == steps


def _extends(encoder: Encoder, earlier: Encoder) -> bool:
    if isinstance(encoder, TextEncoder) and isinstance(earlier, TextEncoder):
        return encoder.extends(earlier)
    if isinstance(encoder, CategoryEncoder):
        encoder = encoder.replace(categories=encoder.categories[: len(earlier.value_labels)])
    return encoder.features == earlier.features


def _invalid_features_error(encoder: Encoder) -> InputError:
    return input_error(
        f"the type {encoder.kind} must give {counted(encoder.width, 'finite number')} for each "
        f"cell of {quoted(encoder.name)}, but does not",
        help="correct its `transform` or its `features`",
    )


def _fill_forward(cells: Features) -> Node:
    """Give each missing cell of a window the features of the cell before it."""

    def step(last: Node, cell: Features) -> tuple[Node, Node]:
        values, is_missing = cell
        filled = ops.where(is_missing[:, None], last, values)
        return filled, filled

    _, filled = scan(step, cells.values[:, 0], [move_axis(x, 1, 0) for x in cells])
    return move_axis(filled, 0, 1)
