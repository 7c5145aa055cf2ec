"""A request's body as a source. It holds all its data, so it can name no file."""

import base64
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from netcli.errors import InputError, Place, counted, input_error, listed, quoted
from netcli.readers.column import MAX_NUMBER, Cells, FileCells
from netcli.readers.json_tables import DECODER, json_cells
from netcli.readers.names import match_names
from netcli.readers.table import Table, TableFile
from netcli.serving.fields import InstanceField
from netcli.spec.sources import InMemory, MemorySource

REQUEST = "<request>"  # in place of a file's name
MAX_PIXELS = 100_000_000  # in all the images of a request, once they are decoded
MAX_ID_LENGTH = 256  # beside arrays, where every id takes as much memory as the longest
FORM = 'send `{"instances": [{COLUMN: VALUE, ...}, ...]}`'


class TooLargeError(InputError):
    """A request passes a limit."""


def parse_instances(body: bytes) -> list[Any]:
    """Return the rows of a body. Numbers keep their text, as those of a JSON file do."""
    try:
        document = DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it is nested too deeply"
        raise input_error(f"the body is not valid JSON: {cause}", help=FORM) from None
    instances = document.get("instances") if isinstance(document, dict) else None
    if not isinstance(instances, list) or not instances:
        raise input_error("the body needs a list of one or more `instances`", help=FORM)
    return instances


def row_error(row: int, message: str, hint: str = "") -> InputError:
    return input_error(message, Place(REQUEST, row + 1), help=hint)


@dataclass(frozen=True)
class InstanceReader:
    fields: Sequence[InstanceField]
    has_header: bool  # whether the training data named their columns
    is_series: bool  # whose rows of the future lack most columns

    def source(self, instances: list[Any]) -> MemorySource:
        columns = self.columns(instances)
        fields = [each for each in self.fields if each.name in columns]
        if any(each.kind == "array" for each in fields):
            content = InMemory(named={x.name: _array(x, columns[x.name]) for x in fields})
        else:
            fields = [each for each in fields if each.is_required or self.has_header]
            content = InMemory(table=self._table(fields, columns))
        return MemorySource.model_construct(path=Path(REQUEST), content=content)

    def columns(self, instances: list[Any]) -> dict[str, list[Any]]:
        """Return the values of each field that some row has. Names match as those of a file do."""
        names, count = [each.name for each in self.fields], len(instances)
        required = [each.name for each in self.fields if each.is_required]
        columns: dict[str, list[Any]] = {}
        match = lru_cache(1)(lambda keys: match_names(names, keys, names))  # rows mostly agree
        for row, instance in enumerate(instances):
            record = self._named(row, instance, required)
            found = match(keys := tuple(record))
            if not self.is_series:
                _require(required, found, row)
            for name, at in found.items():
                if name not in columns:
                    columns[name] = [None] * count
                columns[name][row] = record[keys[at]]
        _require(required, columns, 0)
        return columns

    def _named(self, row: int, instance: Any, required: list[str]) -> dict[str, Any]:
        """A lone field needs no name, and a lone image may have any. A list has each in turn."""
        lone = [each for each in self.fields if each.is_required] if len(required) == 1 else []
        if isinstance(instance, dict):
            if lone and lone[0].kind == "image" and len(instance) == 1:
                return dict(zip(required, instance.values(), strict=True))
            return instance
        if lone and (lone[0].kind == "array" or not isinstance(instance, list)):
            return {required[0]: instance}
        if isinstance(instance, list) and len(instance) == len(required):
            return dict(zip(required, instance, strict=True))
        raise row_error(row, f"it must be an object with {listed(map(quoted, required))}", FORM)

    def _table(self, fields: list[InstanceField], columns: dict[str, list[Any]]) -> TableFile:
        cells = {at: _cells(each, columns[each.name]) for at, each in enumerate(fields)}
        table = Table(cells, np.arange(1, len(columns[fields[0].name]) + 1))

        def read(positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
            yield Table({at: cells[at] for at in positions}, table.lines)

        header = tuple(each.name for each in fields) if self.has_header else None
        return TableFile(REQUEST, header, len(fields), read)


def _require(names: Sequence[str], found: Collection[str], row: int) -> None:
    if absent := [quoted(name) for name in names if name not in found]:
        raise row_error(
            row, f"it lacks {listed(absent)}", "give `null` for a value that is unknown"
        )


def _cells(field: InstanceField, values: list[Any]) -> Cells:
    if field.kind == "image":
        return _images(field, values)
    for row, value in enumerate(values):
        if isinstance(value, dict | list):
            kind = "a list" if isinstance(value, list) else "an object"
            raise row_error(row, f"{quoted(field.name)} must be a single value, but is {kind}")
    return json_cells(values)


def _images(field: InstanceField, values: list[Any]) -> FileCells:
    from netcli.readers.images import UnreadableError, read_header

    contents, pixels = {}, 0
    for row, value in enumerate(values):
        text: Any = value.get("b64") if isinstance(value, dict) else value
        try:
            content = base64.b64decode("".join(text.rpartition(",")[2].split()), validate=True)
            pixels += math.prod(read_header(content).size)
        except (AttributeError, ValueError, UnreadableError) as error:
            cause = error if isinstance(error, UnreadableError) else "is not in base64"
            hint = 'send the content of the file, as `{"b64": "..."}`; a path is never read'
            raise row_error(row, f"the image in {quoted(field.name)} {cause}", hint) from None
        if pixels > MAX_PIXELS:
            message = f"the images of a request may have {MAX_PIXELS:,} pixels in all"
            raise TooLargeError(*row_error(row, message).problems)
        contents[str(row)] = content
    return FileCells(list(contents), np.arange(len(values)), contents=contents)


def _array(field: InstanceField, values: list[Any]) -> np.ndarray:
    if not field.is_required:  # an id
        texts, codes = _cells(field, values).factorize(slice(None))
        for row in np.flatnonzero(
            np.array([len(x) > MAX_ID_LENGTH for x in texts])[codes]
        ).tolist():
            message = f"{quoted(field.name)} may have at most {MAX_ID_LENGTH} characters"
            raise row_error(row, message)
        return np.array(texts)[codes]
    rows, tensor = list[np.ndarray](), field.tensor
    is_int64 = tensor and tensor.standardiser and tensor.standardiser.is_int64
    for row, value in enumerate(values):
        try:
            rows.append(np.array(value, np.int64 if is_int64 else np.float64))
        except (TypeError, ValueError, OverflowError):
            rows.append(np.array(np.nan))
        if not (np.abs(rows[-1]) <= MAX_NUMBER).all():
            raise row_error(row, f"{quoted(field.name)} must be an array of finite numbers")
        size = math.prod(tensor.shape) if tensor else rows[0].size
        if rows[-1].size != size or rows[-1].shape != rows[0].shape:
            shape = list(tensor.source_shape if tensor and not row else rows[0].shape)
            raise row_error(
                row,
                f"{quoted(field.name)} must hold {counted(size, 'number')} in the shape {shape}, "
                f"but has the shape {list(rows[-1].shape)}",
            )
    array = np.stack(rows)
    as_bytes = array.clip(0, 255).astype(np.uint8)
    is_bytes = tensor and tensor.dtype == "uint8" and np.array_equal(array, as_bytes)
    return as_bytes if is_bytes else array
