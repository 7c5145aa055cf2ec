"""The model: `predict`, and the command that answers a CSV file."""

import base64
import csv
import io
import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from netcli.export.standalone.cells import as_input
from netcli.export.standalone.tables import MAX_CELL_CHARACTERS, Cells, read_table, warn
from netcli.interchange.onnx_export.runtime import run

ROWS_AT_ONCE = 128  # which bounds the memory that images take


class Model:
    def __init__(self, packed: str) -> None:
        with np.load(io.BytesIO(base64.b64decode(packed)), allow_pickle=False) as archive:
            self._model = json.loads(archive["model"].tobytes())
            self._arrays = {int(name): archive[name] for name in archive if name != "model"}
        self.inputs = {port["name"]: port for port in self._model["inputs"]}
        self.outputs = {port["name"]: port for port in self._model["outputs"]}

    def predict(self, rows: Any = None, /, **named: Any) -> dict[str, Any]:
        """The outputs by name, each an array with a row for each row given.

        Give the inputs by name: in a dict, a data frame, a list of dicts, or as keywords. A lone
        input needs no name.
        """
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            rows = {name: [row.get(name) for row in rows] for name in set().union(*rows)}
        if isinstance(rows, Mapping) or hasattr(rows, "columns"):
            named = {name: rows[name] for name in getattr(rows, "columns", rows)} | named
        elif rows is not None:
            if len(self.inputs) > 1:
                raise ValueError(f"name the inputs, which are {list(self.inputs)}")
            named = dict.fromkeys(self.inputs, rows)
        arrays = [self._input(port, named) for port in self.inputs.values()]
        if len(counts := set(map(len, arrays))) > 1 or not len(arrays[0]):
            raise ValueError(f"the inputs need one number of rows above 0, not {sorted(counts)}")
        pieces = [
            run(self._model["block"], [x[at : at + ROWS_AT_ONCE] for x in arrays], self._arrays)
            for at in range(0, len(arrays[0]), ROWS_AT_ONCE)
        ]
        return dict(zip(self.outputs, map(np.concatenate, zip(*pieces, strict=True)), strict=True))

    def _input(self, port: dict[str, Any], named: dict[str, Any]) -> Any:
        absent = [name for name in _columns_of(port) if name not in named]
        if port.get("columns") and not absent:
            values = np.column_stack([named[name] for name in port["columns"]])
        elif port["name"] in named or not absent:
            values = named[port["name"] if port["name"] in named else port["source"]]
        else:
            whole = f", or {port['name']!r} as a whole" if port.get("columns") else ""
            raise ValueError(f"give the input {absent[0]!r}{whole}")
        try:
            return as_input(values, port, self._model["written"])
        except ValueError as error:
            raise ValueError(f"the input {port['name']!r}: {error}") from None

    def main(self, arguments: list[str]) -> None:
        """Write a row of CSV for each row of a file, as `netcli predict` does."""
        try:
            if len(arguments) != 2 or arguments[1] in ("-h", "--help"):
                raise ValueError(f"run it as `python {arguments[0]} DATA.csv > predictions.csv`")
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
            csv.field_size_limit(MAX_CELL_CHARACTERS)  # process-wide, so never set on import
            writer = csv.writer(sys.stdout, lineterminator="\n")
            number = -1
            for number, (lines, cells) in enumerate(self._read(arguments[1])):
                answers = self._placed_answers(arguments[1], lines, cells)
                self._warn_of_unseen(cells)
                rows = [*([] if number else [answers]), *zip(*answers.values(), strict=True)]
                writer.writerows(map(_inert, row) for row in rows)
            if number < 0:
                raise ValueError(f"{arguments[1]} has no rows")
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            sys.exit(1)
        except (ValueError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)

    def _read(self, path: str) -> Iterator[tuple[tuple[int, ...], Cells]]:
        needed = [name for port in self.inputs.values() for name in _columns_of(port)]
        if not (table := self._model["table"]) or not set(needed) <= set(table["columns"]):
            raise ValueError("this model does not read a table's rows: import it, and call predict")
        return read_table(path, table, needed)

    def _placed_answers(self, path: str, lines: tuple[int, ...], cells: Cells) -> dict[str, Any]:
        """On a fault, the rows are halved until the first at fault stands alone."""
        try:
            return self._answers(cells)
        except ValueError as error:
            if not (half := len(lines) // 2):
                raise ValueError(f"{path}:{lines[0]}: {error}") from None
            for part in (slice(half), slice(half, None)):
                self._placed_answers(path, lines[part], {n: x[part] for n, x in cells.items()})
            raise

    def _warn_of_unseen(self, cells: Cells) -> None:
        for port in (port for port in self.inputs.values() if port["kind"] == "category"):
            seen = self._model["table"]["seen"][name := port["source"]]
            if unseen := sorted(set(self._input(port, cells).tolist()).difference(seen)):
                warn(f"{name!r} has values that training never saw, such as {unseen[0]!r}")

    def _answers(self, cells: Cells) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for name, values in self.predict(cells).items():
            if classes := self.outputs[name].get("classes"):
                stem = name.removesuffix("probabilities") + "probability"
                parts = zip(classes, np.moveaxis(values, -1, 0), strict=True)
                columns |= {f"{stem}_{label}": shares for label, shares in parts}
            else:
                columns[name] = values
        answers: dict[str, Any] = {
            f"{name}_id" if name in columns else name: [cell.strip() for cell in cells[name]]
            for name in self._model["table"]["ids"]
            if name in cells
        }
        for name, values in columns.items():
            flat = values.reshape(len(values), -1).T.astype(np.str_).tolist()
            answers |= {f"{name}_{i}" if values.ndim > 1 else name: x for i, x in enumerate(flat)}
        return answers


def _columns_of(port: dict[str, Any]) -> list[str]:
    return list(port.get("columns") or [port["source"]])


def _inert(cell: str) -> str:
    """With the apostrophe that keeps a spreadsheet from running it."""
    is_number = re.fullmatch(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?|-inf", cell)
    return f"'{cell}" if re.match(r"(?s)[=+@\t\r-].", cell) and not is_number else cell
