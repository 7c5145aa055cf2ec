"""The inputs and outputs of an exported graph, as its users see them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from netcli.graph import Node, variable
from netcli.interchange.onnx_export.operators import TEXT
from netcli.readers.column import NA_MARKERS, Column, canonical

BATCH = "batch"
MAX_RECASED_LENGTH = 5  # a word has 2 ** length spellings

Sampler = Callable[["np.random.Generator", tuple[int, ...]], np.ndarray]


@dataclass(frozen=True, eq=False)
class Port:
    node: Node
    holds: str  # in words
    details: dict[str, Any] = field(default_factory=dict)  # for programs
    sampler: Sampler | None = None  # makes up values of an input, to test an export with

    @property
    def type(self) -> str:
        return "string" if self.node.dtype == TEXT else self.node.dtype.name

    @property
    def shape(self) -> list[int | str]:
        return [BATCH, *self.node.shape[1:]]

    def summary(self, name: str) -> dict[str, Any]:
        return {"name": name, "type": self.type, "shape": self.shape, "holds": self.holds}


class Features(NamedTuple):
    """What `Encoder.transform` gives, as graph, and whether each cell was missing."""

    values: Node
    is_missing: Node


@dataclass(frozen=True)
class Ports:
    """Declares a graph's inputs. The views that `for_column` gives share what is `declared`."""

    batch: int
    missing: tuple[str, ...] = ()  # the user's own markers for a missing value
    steps: tuple[int, ...] = ()  # the axis that each column has in a window
    lead: int = 0  # how many more steps the `known` columns have
    known: Collection[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # which rename the `targets`' past
    targets: Collection[str] = ()
    declared: dict[Node, Port] = field(default_factory=dict)
    markers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each column's own

    def for_column(self, name: str) -> "Ports":
        steps = tuple(size + self.lead * (name in self.known) for size in self.steps)
        labels = self.labels if name in self.targets else {}
        return replace(self, missing=self.missing_in(name), markers={}, steps=steps, labels=labels)

    def missing_in(self, name: str) -> tuple[str, ...]:
        return (*self.missing, *self.markers.get(name, ()))

    def input(
        self,
        source: str,
        dtype: DTypeLike,
        holds: str,
        sampler: Sampler,
        shape: Sequence[int] = (),
        **details: Any,
    ) -> Node:
        """Return the variable for the column `source`, whose cells each have `shape`."""
        # The name makes one variable of a column that two inputs read in the same form.
        name, whole = f"raw/{source}/{holds}", (self.batch, *self.steps, *shape)
        node = Node.of(variable, [], whole, np.dtype(dtype), name=name)
        self.declared.setdefault(node, Port(node, holds, {"source": source, **details}, sampler))
        return node

    def spellings(
        self, texts: Iterable[str], recased: Iterable[str] = ()
    ) -> tuple[list[str], Column]:
        """List the strings to look up, since ONNX matches them exactly, and read them as a column.

        They are `texts` and the missing markers, with whole numbers also as in `7.0`, and the
        words of `recased` in every case.
        """
        found = [""]
        for text in map(str.strip, (*texts, *self.missing, *self.labels)):
            found += [text, plain := canonical(text)]
            if plain.lstrip("-").isdigit():
                found.append(f"{plain}.0")
        for word in recased:
            if len(word) <= MAX_RECASED_LENGTH:
                found += map("".join, product(*zip(word.lower(), word.upper(), strict=True)))
        found = list(dict.fromkeys(found))
        return found, Column.from_texts(found).renamed(self.labels).with_missing(self.missing)

    def missing_spellings(self) -> list[str]:
        """List the strings that mean "missing" in a column where `NA` cannot be a value."""
        texts, column = self.spellings([], recased=sorted(NA_MARKERS))
        pairs = zip(texts, column.with_na_missing().missing, strict=True)
        return [text for text, is_missing in pairs if is_missing]


def one_of(choices: Sequence[str]) -> Sampler:
    return lambda random, shape: np.asarray(random.choice(choices, shape))
