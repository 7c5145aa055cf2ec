"""From raw values to each input as the model stores it. ONNX and NumPy both run this graph."""

import itertools
import math

import numpy as np

from netcli import ops
from netcli.datasets import Encoding, Input, tokens
from netcli.datasets.columns.words import pattern_for_python
from netcli.datasets.encoding import (
    CategoryInput,
    ColumnEncoding,
    ColumnsInput,
    IdColumn,
    NumberColumn,
    SequenceInput,
    TensorInput,
    TokensInput,
    Window,
)
from netcli.datasets.images.stored import ImageInput
from netcli.datasets.reading.layout import column_name
from netcli.export.columns import Encoded, Reader
from netcli.export.ports import Inputs
from netcli.export.strings import looked_up, provided
from netcli.graph import Node, uniform
from netcli.interchange.onnx_export.operators import TEXT
from netcli.ops.loops import scan
from netcli.ops.shapes import move_axis


def encoded(inputs: Inputs, encoding: Encoding, name: str) -> Node:
    fitted: Input = encoding.inputs[name]
    match fitted:
        case ColumnsInput():
            if encoding.window:
                parts = _window(inputs, encoding, encoding.window, fitted)
            else:
                parts = _row(Reader(inputs, (), encoding.missing, {}), fitted)
            return ops.concat(parts or [uniform(0, (inputs.batch, *fitted.shape), "float32")], -1)
        case CategoryInput():
            reader = _reader(inputs, encoding, fitted.column.name)
            found = _carried_forward(reader.categories(fitted.column))
            return ops.astype(ops.where(found < 0, fitted.vocabulary - 1, found), np.int32)
        case SequenceInput():
            return _sequence(inputs, fitted)
        case TokensInput():
            return _sample(inputs, encoding, name, fitted)
        case TensorInput() | ImageInput():
            return _tensor(inputs, encoding, name, fitted)


def _reader(inputs: Inputs, encoding: Encoding, column: str) -> Reader:
    """A column that is known ahead goes on past its window, to the last horizon."""
    if not (window := encoding.window):
        return Reader(inputs, (), encoding.missing, {})
    is_known = any(
        fitted.columns[number].name == column
        for fitted in encoding.inputs.values()
        if isinstance(fitted, ColumnsInput)
        for number in fitted.known
    )
    labels = encoding.labels if any(column == each.name for each in encoding.targets) else {}
    return Reader(inputs, (window.reach if is_known else window.length,), encoding.missing, labels)


def _row(reader: Reader, fitted: ColumnsInput) -> list[Node]:
    def is_standard(column: ColumnEncoding) -> bool:
        return isinstance(column, NumberColumn) and not column.scaling

    parts = []
    for are_standard, run in itertools.groupby(fitted.columns, is_standard):
        if are_standard:
            parts.append(reader.standardised([x for x in run if isinstance(x, NumberColumn)]))
        else:
            parts += [reader.features(x).values for x in run if not isinstance(x, IdColumn)]
    return parts


def _window(inputs: Inputs, encoding: Encoding, window: Window, fitted: ColumnsInput) -> list[Node]:
    features = {
        number: _carried_forward(_reader(inputs, encoding, column.name).features(column))
        for number, column in enumerate(fitted.columns)
        if not isinstance(column, IdColumn)
    }
    past = [x[:, : window.length] for x in features.values()]
    return past + [features[at][:, window.lead :] for at in fitted.known if at in features]


def _carried_forward(cells: Encoded) -> Node:
    """In a window, a missing cell is the one before it."""
    if cells.is_missing.ndim == 1:
        return cells.values

    def step(last: Node, cell: Encoded) -> tuple[Node, Node]:
        value, is_missing = cell
        filled = ops.where(is_missing[:, None] if value.ndim > 1 else is_missing, last, value)
        return filled, filled

    _, filled = scan(step, cells.values[:, 0], [move_axis(x, 1, 0) for x in cells])
    return move_axis(filled, 0, 1)


def _sequence(inputs: Inputs, fitted: SequenceInput) -> Node:
    case = ", in lower case" if fitted.unit == "words" else ""
    texts = inputs.ask(
        fitted.name,
        fitted.shape,
        TEXT,
        f"empty strings, then the first {fitted.unit}{case}",
        kind="text",
        unit=fitted.unit,
        pattern=pattern_for_python(fitted.unit),
        vocabulary=fitted.meanings,
    )
    table = {token: index for index, token in enumerate(fitted.meanings)} | {"": 0}
    return ops.astype(looked_up(texts, table, table[tokens.UNKNOWN]), np.int32)


def _sample(inputs: Inputs, encoding: Encoding, name: str, fitted: TokensInput) -> Node:
    assert encoding.text
    unit = encoding.text.unit
    texts = inputs.ask(
        name,
        fitted.shape,
        TEXT,
        f"{unit}, from a vocabulary of {fitted.vocabulary:,}",
        kind="sample",
        unit=unit,
        pattern=tokens.WORD.pattern if unit == "words" else pattern_for_python(unit),
        vocabulary=fitted.meanings,
    )
    table = {token: index for index, token in enumerate(fitted.meanings)}
    found = looked_up(texts, table, table.get(tokens.UNKNOWN, -1))
    return ops.astype(provided(found >= 0, found, "training never saw a character here"), np.int32)


def _tensor(
    inputs: Inputs, encoding: Encoding, name: str, fitted: TensorInput | ImageInput
) -> Node:
    """The model itself divides and centres these."""
    holds, columns = "numbers as in the training data", []
    if isinstance(fitted, ImageInput):
        holds = "pixels from 0 to 255, by height, width and channel"
    elif (layout := encoding.layout) and len(layout.inputs[name]) == math.prod(fitted.shape):
        columns = [column_name(layout.header, position) for position in layout.inputs[name]]
    details = {"kind": "tensor", "columns": columns, "divisor": fitted.divisor}
    return inputs.ask(name, fitted.shape, np.float32, holds, **details)
