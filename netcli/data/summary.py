"""What was made of the data, in words."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from netcli.data.dataset import Split
from netcli.data.layout import MAIN_INPUT
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.data.split_record import SplitRecord
from netcli.data.splits import is_by_time
from netcli.encoders.columns.id import IdEncoder
from netcli.encoders.warnings import WarningTotals
from netcli.errors import counted, listed, quoted
from netcli.spec.data import DataSpec, Fold

Line = tuple[str, str]  # a heading, and its text


def describe_sources(
    file: str, size: str, splits: Mapping[str, Split], files: Mapping[str, str]
) -> str:
    """`files` names the splits that have a source of their own."""
    parts = [f"{len(split):,} {name}" for name, split in splits.items() if name not in files]
    others = [f"{Path(own).name}: {len(splits[name]):,} {name}" for name, own in files.items()]
    return "; ".join([f"{Path(file).name}, {size}: {', '.join(parts)}", *others])


def describe_split(rows: Rows, data: DataSpec, record: SplitRecord) -> Iterator[Line]:
    if record.reason:
        yield "split", record.reason
    if isinstance(fold := data.validation, Fold):
        is_chained = is_by_time(rows, data) and "group" not in rows.keys
        yield "fold", f"{fold.fold} of {fold.of}" + ", trained on the rows before it" * is_chained


def describe_roles(rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
    for target in preprocessor.targets:
        yield "target", f"{target.name}, {target.describe()}"
    for name, fitted in preprocessor.inputs.items():
        is_alone = list(preprocessor.inputs) == [MAIN_INPUT]
        yield "inputs", fitted.describe() if is_alone else f"{name}: {fitted.describe()}"
        for decision in fitted.decisions(preprocessor.columns_of(name)):
            yield "read", decision if is_alone else f"{name}: {decision}"
    if preprocessor.ids and rows.lines.any():
        yield "ids", listed(preprocessor.ids, most=5)
    if "weight" in rows.keys:
        yield "weight", f"each row counts by {rows.keys['weight'].name}"
    filled = WarningTotals().add(
        encoder.describe_missing(count)
        for column, encoder in preprocessor.encoded_columns(rows)
        if encoder.is_feature
        and column.name not in preprocessor.histories
        and (count := int(encoder.missing(column).sum()))
    )
    forward_filled = (
        [f"{counted(rows.forward_filled, 'past value')} carried forward"]
        if rows.forward_filled
        else []
    )
    if parts := forward_filled + filled.lines():
        yield "missing", "; ".join(parts)


def describe_decisions(schema: Schema, data: DataSpec) -> Iterator[Line]:
    """Say what was inferred that a user may want to undo, with the key that does so."""
    by_reason: dict[str, list[str]] = {}
    for name, column in schema.columns.items():
        if column.role != "input":
            by_reason.setdefault(column.reason, []).append(name)
    for reason, names in by_reason.items():
        yield "unused", f"{listed(names, most=5)}: {reason}; a type under `columns` keeps a column"
    for marker in schema.missing if data.missing is None else ():
        yield "missing", f"{quoted(marker)} is read as missing; `missing: []` makes it a value"


def describe_readings(
    rows: Rows, preprocessor: Preprocessor, schema: Schema, data: DataSpec
) -> Iterator[Line]:
    """Give the `decisions` of each target and column. Columns that agree share a line."""
    totals = WarningTotals().add(schema.decisions)
    for target in preprocessor.targets if rows.targets else ():
        is_inferred = data.task_of(target.name) is None and data.window is None
        totals.add(target.decisions(rows.targets[target.name], is_inferred))
    for column, encoder in preprocessor.encoded_columns(rows):
        found = schema.columns[column.name]
        totals.add(encoder.decisions(column, found.is_inferred and not found.reason))
    return (("read", line) for line in totals.lines())


def describe_columns(preprocessor: Preprocessor) -> list[tuple[str, str, str, str]]:
    """Return the name, type, missing fraction and encoding of each input column and id."""
    lines = [
        (column, type, _percent(missing), encoding + f"; in {name}" * (name != MAIN_INPUT))
        for name, fitted in preprocessor.inputs.items()
        for column, type, missing, encoding in fitted.describe_columns(
            preprocessor.columns_of(name)
        )
    ]
    shown, passed = {column for column, *_ in lines}, IdEncoder().describe()
    return [(name, "id", "", passed) for name in preprocessor.ids if name not in shown] + lines


def _percent(fraction: float | None) -> str:
    """Only none and all are written as 0% and 100%."""
    if fraction is None:
        return ""
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    return "<0.1%" if fraction < 0.001 else f"{min(fraction, 0.999):.1%}"
