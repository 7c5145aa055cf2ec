"""Categories: stored as indices, which the model expands to one-hot or embeds."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from netcli import ops
from netcli.encoders.amounts import MIN_WORD_FRACTION, count_words
from netcli.encoders.codes import MIN_REPEATS, has_codes
from netcli.encoders.columns.boolean import in_trained_case
from netcli.encoders.encoder import ColumnOptions, Encoder, Lookup, OneHot, encoder
from netcli.encoders.ports import Features, Ports, one_of
from netcli.encoders.spelling import (
    TRUTHS,
    Matching,
    choose_matching,
    describe_merges,
    group_spellings,
    normalise,
)
from netcli.encoders.stored import MAX_INDICES, are_distinct
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import TEXT
from netcli.interchange.onnx_export.strings import is_among, look_up
from netcli.nn.declare import Doc
from netcli.readers.column import NA_MARKERS, Column, sort_labels

MAX_ONE_HOT = 1_000
MAX_RARE_ONE_HOT = 100  # of codes that seldom repeat
DEFAULT_UNITS = 16
MAX_GROWN_ONE_HOT = 2_000  # with the new categories of a warm start

Units = Annotated[int, Field(gt=0, le=4096)]


class CategoryOptions(ColumnOptions):
    """Above `most_one_hot` values, a column is embedded in `embedding` units."""

    owner = "a category column"

    embedding: Annotated[
        Units | None, Doc("Units of the learned vector for each value. By default 16.")
    ] = None
    most_one_hot: Annotated[
        Annotated[int, Field(ge=0, le=10_000)] | None,
        Doc(
            "A column with more values than this is embedded. By default 1,000; 100 for numeric "
            "codes that seldom repeat; or 0 if `embedding` is given."
        ),
    ] = None
    merge_spellings: Annotated[
        bool | None,
        Doc(
            "Whether `Yes`, `yes` and `yes.` are one value. By default they are, except that codes "
            "such as `a` and `A` keep their case. Under `categories`, it applies to classes too."
        ),
    ] = None

    def with_defaults(self, shared: ColumnOptions | None) -> Self:
        merged = super().with_defaults(shared)
        if self.embedding and self.most_one_hot is None:  # however few values the column has
            return merged.model_copy(update={"most_one_hot": 0})
        return merged


@encoder("category", samples=[["red", "green", "blue", ""], ["007", "012", "150"]])
class CategoryEncoder(Encoder):
    """An index from 1, or 0 for an unseen value. The empty category stands for missing cells."""

    Options: ClassVar[type[ColumnOptions]] = CategoryOptions
    shared_options = "categories"
    priority = 0
    plural = "categories"

    categories: tuple[str, ...]
    units: Annotated[int, Field(ge=0, le=MAX_INDICES)] = 0  # 0 for one-hot
    matching: Matching = "exact"
    variants: tuple[str, ...] = ()  # the categories' other spellings in training, for ONNX

    @classmethod
    def detect(cls, column: Column) -> bool:
        return True

    @classmethod
    def fit(cls, column: Column, options: CategoryOptions) -> Self:
        texts, _ = column.factorize()
        if len(texts) > MAX_INDICES:
            raise input_error(
                f"{quoted(column.name)} has {len(texts):,} different values, such as "
                f"{quoted(texts[-1])}; a column may have at most {MAX_INDICES:,} categories",
                Place(column.file),
                help="if it holds ids, list it under `id`",
            )
        if (max_one_hot := options.most_one_hot) is None:
            max_one_hot = 0 if options.embedding else _default_max_one_hot(column, len(texts))
        matching = choose_matching(texts, options.merge_spellings)
        groups = [[x] for x in texts] if matching == "exact" else group_spellings(column, matching)
        return cls(
            categories=sort_labels(first for first, *_ in groups),
            units=(options.embedding or DEFAULT_UNITS) if len(groups) > max_one_hot else 0,
            matching=matching,
            variants=tuple(sorted(text for _, *others in groups for text in others)),
        )

    def continuing(self, earlier: Self, column: Column) -> Self:
        """The commonest new categories follow the old ones, whose indices stay as they are."""
        unseen = column.take(np.flatnonzero(earlier.parse(column) < 0))
        texts, codes = unseen.factorize()
        spellings: dict[str, str] = {}
        for at in np.argsort(-np.bincount(codes), kind="stable").tolist():
            spellings.setdefault(normalise(texts[at], earlier.matching), texts[at])
        room = (MAX_INDICES if earlier.units else MAX_GROWN_ONE_HOT) - len(earlier.categories)
        new = sort_labels([*spellings.values()][: max(room, 0)])
        return earlier.replace(
            categories=(*earlier.categories, *new),
            variants=tuple(
                sorted({*earlier.variants, *self.variants, *texts} - {*spellings.values()})
            ),
            missing_share=self.missing_share,
        )

    @classmethod
    def missing(cls, column: Column) -> np.ndarray:
        return column.missing  # among words, `NA` is a word

    @property
    def features(self) -> tuple[str, ...]:
        if self.units:  # other categories would give the same indices other meanings
            return (f"{self.name} among {'|'.join(self.categories)}",)
        return tuple(f"{self.name}={category}" for category in self.categories)

    @property
    def width(self) -> int:
        return 1

    @property
    def embedding(self) -> OneHot | Lookup:
        count = len(self.categories)
        return Lookup(count, self.units) if self.units else OneHot(count)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {category: index for index, category in enumerate(self.categories)}

    @cached_property
    def _normalised_indices(self) -> dict[str, int]:
        return {normalise(text, self.matching): index for text, index in self._indices.items()}

    def parse(self, column: Column) -> np.ndarray:
        """Return each cell's index among the categories, or -1 for one that training never saw."""
        texts, codes = column.factorize()
        found = [self._indices.get(text, -1) for text in texts]
        if -1 in found:  # another program may write `7` as `7.0`, or `true` as `TRUE`
            found = [
                self._indices.get(
                    text, self._normalised_indices.get(normalise(text, self.matching), -1)
                )
                for text in in_trained_case(texts, self.categories)
            ]
        return np.asarray(np.array(found, np.int32)[codes])

    def transform(self, column: Column) -> np.ndarray:
        return np.asarray(self.parse(column)[:, np.newaxis] + 1)

    def to_graph(self, ports: Ports) -> Features:
        count = sum(map(bool, self.categories))
        texts = ports.input(
            self.name,
            TEXT,
            f"one of {counted(count, 'category', 'categories')}; empty if missing",
            one_of(self.categories),
            kind=self.kind,
            categories=self.categories,
        )
        recased = [text for text in self.categories if text.lower() in {*TRUTHS, *NA_MARKERS}]
        known = [*self.categories, *self.variants]
        if self.matching != "exact" and not self.units:
            plain = [normalise(text, "cased") for text in self.categories]
            known += [x for text in plain for x in (text, text.lower(), text.upper(), text.title())]
            known += [x for text in known if text for x in (f"{text}.", f"'{text}'")]
        spellings, column = ports.spellings(known, recased)
        indices = dict(zip(spellings, self.transform(column)[:, 0].tolist(), strict=True))
        blanks = [text for text, blank in zip(spellings, column.missing, strict=True) if blank]
        values = ops.astype(look_up(texts, indices, 0), np.float32)[..., None]
        return Features(values, is_among(texts, blanks))

    @property
    def key_type(self) -> Literal["label"]:
        return "label"

    def cell_keys(self, column: Column) -> np.ndarray:
        return np.asarray(self.parse(column) + 1.0)

    def keys_to_graph(self, ports: Ports) -> Node:
        return ops.astype(self.to_graph(ports).values[..., 0], np.float64)

    def comparable_values(self, column: Column) -> np.ndarray:
        return self.parse(column)

    @property
    def value_labels(self) -> tuple[str, ...]:
        return self.categories

    @property
    def method(self) -> str:
        return "embedded" if self.units else "one-hot"

    def describe(self) -> str:
        method = f"embedded in {self.units} units" if self.units else "one-hot"
        return f"{method}: {self.list_categories()}"

    def list_categories(self) -> str:
        names = (quoted(text, most=20) if text else "missing" for text in self.categories)
        return listed(names, most=4)

    def describe_missing(self, count: int) -> DataWarning:
        own = ("its own" if count == 1 else "their own") if "" in self._indices else "no"
        return DataWarning(
            f"{{count}} of {{example}} given {own} category", self.name, count, "value", self.name
        )

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        yield from describe_merges(column, self.matching)
        if not is_inferred or _number_fraction(some := column.present_sample) < MIN_WORD_FRACTION:
            return
        if words := count_words(some):
            template = "categories in {column}, where numbers stand among text such as {example}"
            example = quoted(words.most_common(1)[0][0])
        else:
            template = "categories in {column}, whose numbers are codes such as {example}"
            example = quoted(some.cell(0))
        yield Decision(
            f"{template}; a type under `columns` changes that", self.name, example=example
        )

    def check(self, column: Column) -> Iterator[DataWarning]:
        if len(rows := np.flatnonzero(self.parse(column) < 0)):
            texts, _ = column.take(rows).factorize()
            values = listed((quoted(text) if text else "empty" for text in texts), most=3)
            template = "{column} has a value that training never saw in {count} ({example})"
            yield DataWarning(template, self.name, len(rows), example=values, is_unseen=True)

    def is_consistent(self) -> bool:
        return bool(self.categories) and are_distinct(self.categories)


def _number_fraction(column: Column) -> float:
    return int(np.count_nonzero(~np.isnan(column.numbers))) / max(len(column), 1)


def _default_max_one_hot(column: Column, count: int) -> int:
    are_rare_codes = len(column) < MIN_REPEATS * count and has_codes(column)
    return MAX_RARE_ONE_HOT if are_rare_codes else MAX_ONE_HOT
