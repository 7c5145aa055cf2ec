"""Encoding the values that a caller gives to an exported script's `predict`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netcli.data import Preprocessor
from netcli.data.dates import with_source_formats
from netcli.data.kinds.windows import Windows
from netcli.data.rows import Rows
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.sources.tables import amounts_for
from netcli.encoders import Input, Values
from netcli.readers.column import Column, TextCells, factorize
from netcli.readers.json_tables import clean_text
from netcli.readers.names import match_names
from netcli.readers.table import Table, TableFile

Port = Mapping[str, Any]  # as `INPUTS` describes one


@dataclass(frozen=True)
class PythonInputs:
    preprocessor: Preprocessor
    ports: Mapping[str, list[Port]]  # by the model's input: the ports that it is made from

    def encode(self, given: Mapping[str, Any]) -> list[np.ndarray]:
        """Return each of the model's inputs as it is stored, with a row for each row given."""
        if (layout := self.preprocessor.layout) and layout.header:
            keys = [key for key in given if isinstance(key, str)]
            found = match_names(layout.names(layout.used), keys, set(layout.header))
            given = {**given, **{name: given[keys[at]] for name, at in found.items()}}
        cells = {name: [_cells_of(x, given) for x in ports] for name, ports in self.ports.items()}
        counts = {len(each) if each.ndim else 0 for group in cells.values() for each in group}
        if len(counts) > 1 or 0 in counts:
            raise ValueError(f"the inputs need one number of rows above 0, not {sorted(counts)}")
        count = counts.pop()
        return [
            self._encode(name, fitted, cells[name], count)
            for name, fitted in self.preprocessor.inputs.items()
        ]

    def _encode(self, name: str, fitted: Input, cells: list[np.ndarray], count: int) -> np.ndarray:
        if fitted.encoders:
            return self._encode_columns(name, fitted, cells, count)
        (array,), (port,) = cells, self.ports[name]
        values: Values = array
        if fitted.reads_arrays and array.dtype.kind in "biuf":
            if not np.isfinite(array).all():
                raise ValueError(f"the input {port['name']!r} cannot have missing values")
            if array.shape[1:] in (shape := tuple(port["shape"][1:]), (math.prod(shape),)):
                return fitted.from_port(array.reshape(count, *shape))
        elif array.ndim == 1 or fitted.reads_arrays:  # whole texts, paths, or numbers as text
            is_spelled = fitted.keeps_spelling(1)[0]
            columns = array.reshape(count, -1).T
            values = [self._column(x, port["source"], is_spelled) for x in columns]
        else:
            values = _with_shape(array, port).astype(np.str_)
        return fitted.transform(values, "")

    def _encode_columns(
        self, name: str, fitted: Input, cells: list[np.ndarray], count: int
    ) -> np.ndarray:
        window = self.preprocessor.window
        steps = window.reach if window else 1
        by_source = {
            x["source"]: (x, array) for x, array in zip(self.ports[name], cells, strict=True)
        }
        columns, encoded = [], {}
        for encoder in fitted.encoders:
            port, array = by_source.get(encoder.name, (None, np.zeros(0)))
            axes = 2 if window else 1
            if port and array.ndim > axes:  # already as `transform` would give it
                encoded[encoder.name], port = _with_shape(array, port), None
            if port is None:
                array = np.full((count, steps), "")
            elif array.shape[1:] != tuple(port["shape"][1:axes]):
                _with_shape(array, port)
            # A window's other columns end before those that are known ahead.
            array = array.reshape(count, -1)
            padded = array[:, np.minimum(np.arange(steps), array.shape[1] - 1)]
            columns.append(self._column(padded.ravel(), encoder.name, encoder.keeps_spelling))
        fitted = with_source_formats(self.preprocessor, columns).inputs[name]
        if not window:
            stored = fitted.transform(columns, "")
        else:
            rows = Rows("", np.zeros(count * steps, np.int64), {name: columns}, {}, str)
            alone = self.preprocessor.replace(inputs={name: fitted})
            stored = Windows().encode_windows(rows, alone)[name]
        seen = set()
        for column, span in fitted.spans([each.name for each in fitted.encoders]):
            if column in encoded:
                start = window.lead if window and column in seen else 0
                own = encoded[column]
                stored[..., span] = own[:, start : start + window.length] if window else own
                seen.add(column)
        return stored

    def _column(self, cells: np.ndarray, name: str, is_spelled: bool) -> Column:
        """Read cells as those of a file would be, with the training data's decimal mark."""
        preprocessor = self.preprocessor
        if cells.dtype.kind == "m":
            cells = cells / np.timedelta64(1, "s")
        if cells.dtype.kind in "iuf" and not is_spelled and not np.isinf(cells).any():
            column = Column.from_array(cells, name)
        else:
            is_verbatim = preprocessor.text is not None
            texts = [x if isinstance(x, str) else "" for x in cells]
            texts = texts if is_verbatim else list(map(clean_text, texts))
            if not is_spelled:
                texts = self._with_plain_numbers(texts, name)
            pairs = zip(texts, cells, strict=True)
            column = Column.from_texts(
                [text if isinstance(x, str) else _to_text(x) for text, x in pairs], name
            )
        is_target = any(name == target.name for target in preprocessor.targets)
        column = column.renamed(preprocessor.labels if is_target else {})
        cleaning = preprocessor.cleanings.get(name)
        return (cleaning.apply(column) if cleaning else column).with_missing(preprocessor.missing)

    def _with_plain_numbers(self, texts: list[str], name: str) -> list[str]:
        table = Table({0: TextCells(*factorize(texts))}, np.zeros(len(texts), np.int64))
        opened = TableFile("", None, 1, lambda *_: iter([table]), ";")
        amounts = amounts_for(self._selector, {0: name}, {0: name}, opened, None)
        return amounts.apply(table).column(0, name, "").texts()

    @cached_property
    def _selector(self) -> StoredSelector:
        return StoredSelector(self.preprocessor, reads_targets=False)


def _cells_of(port: Port, given: Mapping[str, Any]) -> np.ndarray:
    """Find a port's values under its own name, or under those of its columns."""
    columns = port.get("columns") or [port["source"]]
    absent = [name for name in columns if name not in given]
    if port.get("columns") and not absent:
        return np.column_stack([given[name] for name in columns])
    if port["name"] not in given and absent:
        whole = f", or {port['name']!r} as a whole" if port.get("columns") else ""
        raise ValueError(f"give the input {absent[0]!r}{whole}")
    values = given[port["name"] if port["name"] in given else port["source"]]
    array = np.asarray(values)
    # NumPy would turn the numbers of a mixed list into text, and its whole numbers into floats.
    is_typed = (
        hasattr(values, "dtype") or array.dtype.kind in "biu" or port["type"].startswith("float")
    )
    return array if is_typed and array.dtype.kind != "U" else np.asarray(values, object)


def _with_shape(array: np.ndarray, port: Port) -> np.ndarray:
    if list(array.shape[1:]) != port["shape"][1:]:
        shapes = f"needs the shape {port['shape']}, but has {list(array.shape)}"
        raise ValueError(f"the input {port['name']!r} {shapes}")
    return array


def _to_text(cell: object) -> str:
    return "" if cell is None or (text := str(cell)) in ("nan", "<NA>", "NaT") else text
