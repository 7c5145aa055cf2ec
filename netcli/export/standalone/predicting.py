"""The model: `predict`, and the command that answers a CSV file."""

import base64
import csv
import gzip
import io
import itertools
import json
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from netcli.export.standalone.cells import as_input
from netcli.interchange.exporting.runtime import run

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
            writer = csv.writer(sys.stdout, lineterminator="\n")
            number = -1
            for number, cells in enumerate(self._read(arguments[1])):
                answers = self._answers(cells)
                self._warn_of_unseen(cells)
                lines = [*([] if number else [answers]), *zip(*answers.values(), strict=True)]
                writer.writerows(map(_inert, line) for line in lines)
            if number < 0:
                raise ValueError(f"{arguments[1]} has no rows")
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            sys.exit(1)
        except (ValueError, OSError, EOFError, csv.Error) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)

    def _read(self, path: str) -> Iterator[dict[str, tuple[str, ...]]]:
        """Some rows at a time, by column."""
        needed = [name for port in self.inputs.values() for name in _columns_of(port)]
        if not (table := self._model["table"]) or not set(needed) <= set(table["columns"]):
            raise ValueError("this model does not read a table's rows: import it, and call predict")
        opened: Any = gzip.open if path.endswith(".gz") else open
        with opened(path, "rt", encoding="utf-8-sig", newline="") as file:
            first = file.readline()
            delimiter = max(",;\t|", key=re.sub(r'"[^"]*"', "", first).count)
            lines = itertools.chain([first], file)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            top = next(reader, [])
            names = [unicodedata.normalize("NFC", name.strip()) for name in top]
            rows: Iterator[list[str]] = reader
            if not table["has_header"] or set(needed).isdisjoint(names):
                names, rows = _by_position(table, needed, len(top)), itertools.chain([top], reader)
            rows = _filled(rows, len(names))
            while some := list(itertools.islice(rows, 100 * ROWS_AT_ONCE)):
                if odd := [row for row in some if len(row) != len(names)]:
                    raise ValueError(
                        f"this row of {path} should have {len(names)} cells: {odd[0][:9]}"
                    )
                yield dict(zip(names, zip(*some, strict=True), strict=True))

    def _warn_of_unseen(self, cells: dict[str, tuple[str, ...]]) -> None:
        for port in (port for port in self.inputs.values() if port["kind"] == "category"):
            seen = self._model["table"]["seen"][name := port["source"]]
            if unseen := sorted(set(self._input(port, cells).tolist()).difference(seen)):
                _warn(f"{name!r} has values that training never saw, such as {unseen[0]!r}")

    def _answers(self, cells: dict[str, tuple[str, ...]]) -> dict[str, Any]:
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


def _filled(rows: Iterator[list[str]], width: int) -> Iterator[list[str]]:
    """Empty rows are left out. With one column they are missing cells, if any value follows."""
    empty = 0
    for number, row in enumerate(rows, 1):
        if not "".join(row).strip():
            empty += 1
            continue
        if width == 1:
            yield from [[""]] * empty
        elif empty:
            _warn(f"left out the empty rows above row {number}, so later answers move up")
        empty = 0
        yield row


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _columns_of(port: dict[str, Any]) -> list[str]:
    return list(port.get("columns") or [port["source"]])


def _by_position(table: dict[str, Any], needed: list[str], width: int) -> list[str]:
    every = table["columns"]
    untargeted = [name for name in every if name not in table["targets"]]
    for names in (every, untargeted, [name for name in every if name in needed]):
        if len(names) == width:
            return list(names)
    raise ValueError(f"this table has {width} columns, but the training data had {len(every)}")


def _inert(cell: str) -> str:
    """With the apostrophe that keeps a spreadsheet from running it."""
    is_number = re.fullmatch(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?|-inf", cell)
    return f"'{cell}" if re.match(r"(?s)[=+@\t\r-].", cell) and not is_number else cell
