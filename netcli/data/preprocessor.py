"""All that is needed to encode new rows as the training rows were. Checkpoints store it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import PositiveFloat

from netcli.data.cleaning import Cleaning, clean_rows
from netcli.data.clock import Clock
from netcli.data.layout import Layout
from netcli.data.profiles import Profile
from netcli.data.rows import Rows
from netcli.encoders import ColumnsInput, Encoder, ImageInput, SeriesInput, Tokenizer
from netcli.encoders.inputs.base import MAX_SUMMARY, AnyInput
from netcli.encoders.stored import Length, Stored
from netcli.encoders.targets.base import AnyTarget
from netcli.encoders.warnings import DataWarning
from netcli.readers.column import Column
from netcli.readers.table import Allocate


class Window(Stored):
    length: Length
    horizons: tuple[Length, ...]  # in rows after the window's last; empty with no target
    stride: Length
    step: PositiveFloat | None = None  # the usual time between training rows; for dates, in seconds
    season: Length | None = None  # in rows; repeating it is one of the baselines
    long_season: Length | None = None  # such as the week of an hourly series; from format 6
    clock: Clock | None = None  # of a forecast, as opposed to plain windows; from format 6

    @property
    def lead(self) -> int:
        return max(self.horizons, default=0)

    @property
    def reach(self) -> int:
        """The rows from a window's first to its last target."""
        return self.length + self.lead


class Preprocessor(Stored):
    inputs: dict[str, AnyInput]
    targets: tuple[AnyTarget, ...]
    text: Tokenizer | None = None
    window: Window | None = None
    layout: Layout | None = None  # None for a text, and where inputs and targets came apart
    group: str = ""  # the column whose rows were kept together, as they are in an interval
    missing: tuple[str, ...] = ()  # more markers for a missing value
    # The training source's, for any source with none of its own.
    labels: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    cleanings: dict[str, Cleaning] = {}  # noqa: RUF012 (by column)
    profiles: dict[str, Profile] = {}  # noqa: RUF012 (by column; from format 6)

    def with_context(self, context: int) -> "Preprocessor":
        """Return a language model's preprocessor for samples of another length."""
        assert self.text
        shape = (context,)
        return self.replace(
            inputs={name: each.replace(shape=shape) for name, each in self.inputs.items()},
            targets=tuple(each.replace(shape=shape) for each in self.targets),
            text=self.text.replace(context=context),
        )

    def clean(self, rows: Rows) -> Rows:
        return clean_rows(rows, self.layout, self.cleanings)

    def transform_inputs(self, rows: Rows, allocate: Allocate = np.empty) -> dict[str, np.ndarray]:
        return {
            name: fitted.transform(rows.inputs[name], rows.file, allocate)
            for name, fitted in self.inputs.items()
        }

    def summarise(self, encoded: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return a few numbers about each encoded row, by which rows are alike or not.

        Those of a forecast are from `summarise_history`, for one target after another.
        """
        if histories := self.histories:
            owners = ((each.name, *histories[each.name]) for each in self.targets)
            return np.hstack([x.summarise_history(encoded[name], own) for own, name, x in owners])
        parts = [each.summarise(encoded[name]) for name, each in self.inputs.items()]
        return np.column_stack(parts)[:, :MAX_SUMMARY].astype(np.float64)

    @property
    def histories(self) -> dict[str, tuple[str, SeriesInput]]:
        """The input that scales each target of a forecast, with its name."""
        inputs = [(name, x) for name, x in self.inputs.items() if isinstance(x, SeriesInput)]
        return {target: each for each in reversed(inputs) for target in each[1].history_starts}

    def check(self, rows: Rows) -> Iterator[DataWarning]:
        """Yield warnings about how rows from another source differ from the training rows."""
        for name, fitted in self.inputs.items():
            yield from fitted.check(rows.inputs[name])
        for column, encoder in self.encoded_columns(rows):
            yield from encoder.check(column)

    def encoded_columns(self, rows: Rows) -> list[tuple[Column, Encoder]]:
        """Return each column that is encoded by itself, once, with its encoder."""
        pairs = {
            column.name: (column, encoder)
            for name, fitted in self.inputs.items()
            if fitted.encoders
            for column, encoder in zip(rows.inputs[name], fitted.encoders, strict=True)
        }
        return list(pairs.values())

    def columns_of(self, name: str) -> list[str]:
        """Name the columns that an input is read from. A text or a lone array has none."""
        return self.layout.names(self.layout.inputs.get(name, ())) if self.layout else []

    @property
    def known_columns(self) -> set[str]:
        """The columns that are known ahead of a window."""
        inputs = (x for x in self.inputs.values() if isinstance(x, ColumnsInput))
        return {fitted.columns[at].name for fitted in inputs for at in fitted.known}

    @property
    def image_inputs(self) -> list[str]:
        return [name for name, fitted in self.inputs.items() if isinstance(fitted, ImageInput)]

    @property
    def has_masks(self) -> bool:
        return any(target.kind == "masks" for target in self.targets)

    @property
    def ids(self) -> list[str]:
        return self.layout.names(self.layout.ids) if self.layout else []

    def spans_by_column(self) -> dict[str, list[tuple[str, slice]]]:
        """Return the inputs that each column is in, and where it lies along their last axis."""
        found = defaultdict(list)
        for name, fitted in self.inputs.items():
            for column, span in fitted.spans(self.columns_of(name)):
                found[column].append((name, span))
        return dict(found)
