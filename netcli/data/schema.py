"""What a source's columns hold, and which are of no use. `init` and training both go by this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from netcli.data.cleaning import Cleaning, clean_rows
from netcli.data.cleaning_rules import infer_cleanings
from netcli.data.layout import MAIN_INPUT
from netcli.data.leaks import Leak, comparable_values, find_leaks
from netcli.data.rows import Rows
from netcli.data.sources.config_selector import column_specs, listed_inputs
from netcli.data.tasks import infer_targets
from netcli.encoders import ENCODERS, Encoder, Target
from netcli.encoders.columns.date import DateOptions
from netcli.encoders.encoder import detect_type
from netcli.encoders.numeric import is_all_numbers
from netcli.encoders.warnings import Decision
from netcli.errors import Locate
from netcli.readers.column import Column
from netcli.spec.columns import ColumnSpec
from netcli.spec.data import DataSpec

UNKNOWN_MARKER = "?"
FIRST_ROWS = 200  # cheap to read, and enough to show that most columns vary


@dataclass(frozen=True)
class ColumnSchema:
    spec: ColumnSpec
    is_inferred: bool = True
    role: Literal["input", "id", "ignore"] = "input"
    reason: str = ""  # why it is no input; or, if it is one all the same, why it should not be
    is_asked: bool = False  # whether the config lists it as an input, or gives it a type
    leak: Leak | None = None


@dataclass(frozen=True)
class Schema:
    columns: dict[str, ColumnSchema]  # by name: the inputs' columns that are typed one by one
    targets: list[Target]  # not yet fitted
    missing: tuple[str, ...]  # markers for a missing value
    cleanings: dict[str, Cleaning] = field(default_factory=dict)
    decisions: tuple[Decision, ...] = ()  # about the cleanings

    def lacking_spelling(self, rows: Rows) -> tuple[int, ...]:
        """Return the inputs that were read as numbers, but whose type needs them as written."""
        found = (
            position
            for name, values in rows.inputs.items()
            if isinstance(values, list) and rows.layout
            for position, column in zip(rows.layout.inputs[name], values, strict=True)
            if (own := self.columns.get(column.name))
            and own.role == "input"
            and own.spec.type.keeps_spelling
            and column.name not in rows.targets
            and not column.is_as_written
        )
        return tuple(dict.fromkeys(found))

    @property
    def date_formats(self) -> dict[str, str | None]:
        """The columns of dates, each with the format that the config gives it, if any."""
        options = {name: column.spec.options for name, column in self.columns.items()}
        return {name: x.format for name, x in options.items() if isinstance(x, DateOptions)}

    def image_inputs(self, rows: Rows) -> list[str]:
        images = {name for name, x in self.columns.items() if x.spec.type is ENCODERS["image"]}
        firsts = {name: x[0].name for name, x in rows.inputs.items() if isinstance(x, list)}
        return [name for name, first in firsts.items() if first in images]

    def with_id(self, name: str, reason: str) -> "Schema":
        own = replace(self.columns[name], role="id", reason=reason)
        return replace(self, columns=self.columns | {name: own})

    def apply(self, rows: Rows) -> Rows:
        """Return the rows cleaned, and without the columns that are no inputs."""
        return self.select(clean_rows(rows, rows.layout, self.cleanings))

    def select(self, rows: Rows) -> Rows:
        if not self.columns or not (layout := rows.layout):
            return rows

        def having(role: str, group: tuple[int, ...]) -> tuple[int, ...]:
            schemas = map(self.columns.get, layout.names(group))
            pairs = zip(group, schemas, strict=True)
            return tuple(at for at, x in pairs if (x.role if x else "input") == role)

        inputs = {name: having("input", group) for name, group in layout.inputs.items()}
        ids = layout.ids + having("id", layout.inputs.get(MAIN_INPUT, ()))
        return rows.restricted_to(layout.replace(inputs=inputs, ids=ids)).with_missing(self.missing)


def infer_schema(rows: Rows, data: DataSpec, locate: Locate) -> Schema:
    """Infer whatever `data` leaves open. This sees all the rows, but takes no statistics."""
    inputs, targets = _open_columns(rows, data)
    cleanings = infer_cleanings(inputs, targets, data)
    schema = _infer_types(clean_rows(rows, rows.layout, cleanings), data, locate)
    used = {x.name: x for x in inputs if schema.columns[x.name].role == "input"}
    # New rows may hold `unknown` or `<5` where these did not.
    lenient = Cleaning(unit="", words="known")
    for name in used.keys() - {x.name for x in targets}:
        own = cleanings.get(name, lenient)
        if schema.columns[name].spec.type is ENCODERS["number"] and own.words != "all":
            cleanings[name] = lenient.replace(missing=own.missing)
    used |= {x.name: x for x in targets}
    cleanings = {name: cleanings[name] for name in used if name in cleanings}
    decisions = (x for name, each in cleanings.items() for x in each.decisions(used[name]))
    return replace(schema, cleanings=cleanings, decisions=tuple(decisions))


def _open_columns(rows: Rows, data: DataSpec) -> tuple[list[Column], list[Column]]:
    """Return the input columns whose type is to be inferred, and the target columns."""
    if not (layout := rows.layout):
        return [], []
    given = column_specs(data, layout)
    inputs = [
        column
        for name, values in rows.inputs.items()
        if isinstance(values, list) and not data.input_keys(name).shape
        for at, column in zip(layout.inputs[name], values, strict=True)
        if at not in given
    ]
    return inputs, [x for own in rows.targets.values() if isinstance(own, list) for x in own]


def _infer_types(rows: Rows, data: DataSpec, locate: Locate) -> Schema:
    targets, layout = infer_targets(rows, data, locate), rows.layout
    groups = {name: values for name, values in rows.inputs.items() if isinstance(values, list)}
    if not groups or not layout:
        return Schema({}, targets, data.missing or ())
    target_columns = [
        x for values in rows.targets.values() if isinstance(values, list) for x in values
    ]
    inputs = [column for values in groups.values() for column in values]
    missing = infer_missing(inputs, target_columns) if data.missing is None else data.missing
    given = column_specs(data, layout)
    wanted = {*listed_inputs(data, layout), *layout.target_positions}
    columns: dict[str, ColumnSchema] = {}
    for name, values in groups.items():
        group = dict(
            zip(layout.inputs[name], (x.with_missing(missing) for x in values), strict=True)
        )
        if data.input_keys(name).shape and not _has_own_shape(group, given):
            continue  # one tensor
        # A window reads the past, where the target is no secret.
        guarded = [x for at, x in group.items() if not data.window or at in layout.known]
        leaks = find_leaks(guarded, rows, targets)
        found = {
            at: infer_column(x, given.get(at), leaks.get(x.name), may_be_constant=not targets)
            for at, x in group.items()
        }
        asked = {at for at in found if at in wanted or at in given}
        kept = asked | {at for at, x in found.items() if x.role == "input" or _is_in_doubt(x)}
        for at, column in group.items():
            is_kept = at in kept or not kept  # an input needs a column
            own = _as_input(found[at], column) if is_kept else found[at]
            columns[column.name] = replace(own, is_asked=at in asked)
    return Schema(columns, targets, missing)


def infer_column(
    column: Column,
    given: ColumnSpec | None,
    leak: Leak | None,
    may_be_constant: bool = False,
) -> ColumnSchema:
    """Infer a column's type, unless that is `given`, and whether a model should read it."""
    spec = given or ColumnSpec.of(detect_type(column))
    if not may_be_constant and is_constant(column, spec.type):
        return ColumnSchema(spec, not given, "ignore", "the same in every row")
    if leak and (spec.type.is_feature or leak.is_certain):
        return ColumnSchema(spec, not given, "ignore", leak.reason, leak=leak)
    if not spec.type.is_feature:
        return ColumnSchema(spec, not given, "id", "too few repeated values to learn from")
    return ColumnSchema(spec, not given)


def infer_missing(inputs: Sequence[Column], targets: Sequence[Column]) -> tuple[str, ...]:
    """Return `?` if it would otherwise pass for a category.

    Markers apply to every column, so `NA` and `None`, which may be values, are never inferred.
    Nor is a class of a target, whose rows would be lost.
    """

    def is_marked(column: Column) -> bool:
        words = set(column.cells.na_words) - column.markers
        return UNKNOWN_MARKER in words and not is_all_numbers(column)

    return (UNKNOWN_MARKER,) * (any(map(is_marked, inputs)) and not any(map(is_marked, targets)))


def is_constant(column: Column, type: type[Encoder]) -> bool:
    """Whether every row has the same value, or none has any."""
    for part in (column.take(slice(FIRST_ROWS)), column):
        if (is_missing := type.missing(part)).all():
            continue
        values = part.factorize()[1] if type.keeps_spelling else comparable_values(part)
        if is_missing.any() or np.ptp(values):
            return False
    return True


def _as_input(found: ColumnSchema, column: Column) -> ColumnSchema:
    """Return the schema of a column that must be an input, even if it looks like an id."""
    if found.spec.type.is_feature:
        return replace(found, role="input")
    plain = ENCODERS["number" if ENCODERS["number"].detect(column) else "category"]
    return replace(found, spec=ColumnSpec.of(plain), is_inferred=True, role="input")


def _is_in_doubt(found: ColumnSchema) -> bool:
    """Only the user knows if such a column is known in time. A config that leaves it in is told."""
    return found.leak is not None and not found.leak.is_certain


def _has_own_shape(group: dict[int, Column], given: dict[int, ColumnSpec]) -> bool:
    """Whether a column holds images, so that `shape` is their size and not that of a tensor."""
    image = ENCODERS["image"]
    return any(
        given[at].type is image if at in given else image.detect(x) for at, x in group.items()
    )
