"""Warnings about training data that can be used, but may not be what the user meant."""

from collections.abc import Iterator

import numpy as np

from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows, about_file
from netcli.data.schema import ColumnSchema, Schema, is_constant
from netcli.encoders.inputs.base import take_rows
from netcli.encoders.warnings import DataWarning, WarningTotals
from netcli.spec.data import DataSpec


def check_training(
    rows: Rows, training: np.ndarray, preprocessor: Preprocessor, schema: Schema, data: DataSpec
) -> list[str]:
    """Return the warnings of each target, input and column."""
    is_training = np.zeros(len(rows), bool)
    is_training[training] = True
    totals, held_out, by_input = WarningTotals(), WarningTotals(), list[str]()
    for target in preprocessor.targets:
        values = rows.targets[target.name]
        present = np.flatnonzero(target.is_present(values, rows.file))
        is_inferred = data.task_of(target.name) is None and data.window is None
        values = take_rows(values, present)
        totals.add(target.check_training(values, is_training[present], is_inferred, rows.file))
    for name, fitted in preprocessor.inputs.items():
        by_input += fitted.check_training(rows.inputs[name], name, preprocessor.columns_of(name))
    others = np.flatnonzero(~is_training)
    for column, encoder in preprocessor.encoded_columns(rows):
        found, trained = schema.columns[column.name], column.take(training)
        # A value that only held-out rows have is a chance of the split.
        if found.reason and is_constant(trained, type(encoder)):
            template = "{column}: the same in every training row, and so of no use"
            totals.add([DataWarning(template, column.name, joins_columns=True)])
        elif column.name not in rows.targets:
            totals.add(_misuse_warnings(column.name, found))
            totals.add(encoder.check_training(trained, found.is_inferred and not found.reason))
        held_out.add(encoder.check_held_out(column.take(others)))
    return totals.lines() + about_file(rows.file, by_input + held_out.lines())


def _misuse_warnings(name: str, found: ColumnSchema) -> Iterator[DataWarning]:
    if found.leak:
        template = (
            "{column} gives the target away ({example}), so the scores will flatter; unless it is "
            "known before the target is, list it under `ignore`"
        )
        yield DataWarning(template, name, example=found.reason)
    elif reason := found.reason:
        template = (
            "{column} is an input, but should not be ({example}); list it under `ignore` or `id`"
        )
        yield DataWarning(template, name, example=reason)
