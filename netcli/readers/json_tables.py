"""Reading JSON Lines, with one object a line, and JSON documents that hold a table."""

import json
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from netcli.errors import Place, input_error, listed, quoted
from netcli.readers.column import TextCells, factorize
from netcli.readers.files import suffix_of
from netcli.readers.footer import TAIL_ROWS, Footer, count_footer_rows
from netcli.readers.table import (
    Table,
    TableFile,
    TableOptions,
    checked_header,
    no_rows_error,
    open_text,
)
from netcli.readers.text import TextFile

SUFFIXES = (".jsonl", ".ndjson", ".json")
MAX_WRAPPERS = 3  # objects around the rows
USUAL_KEYS = ("data", "records", "rows", "results", "items")

Block = dict[int, dict[str, Any]]  # objects by line

# Numbers keep their text, which Polars' reader would lose.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def open_json(path: Path, options: TableOptions) -> TableFile:
    """Open the file. JSON Lines is read twice, since any line may bring a new key."""
    text = open_text(path, options)
    is_whole = suffix_of(path) == ".json" or re.match(rb"\s*\[\s*{", next(text.blocks(), b""))
    if not is_whole or (document := _document(text)) is None:
        return _open(lambda: _objects(text), text, options, [])
    rows, keys = _find_rows(document, str(path))
    decisions = [f"the rows under {quoted('.'.join(keys))}"] if keys else []
    records = (x if isinstance(x, dict) else {str(i): y for i, y in enumerate(x)} for x in rows)
    block = dict(enumerate(records, 1))  # a row's line is its number
    table = _open(lambda: iter([block]), text, options, decisions)
    table.header = None if isinstance(rows[0], list) else table.header
    return table


def _open(
    blocks: Callable[[], Iterator[Block]],
    text: TextFile,
    options: TableOptions,
    decisions: list[str],
) -> TableFile:
    file, is_nested, count = str(text.path), dict[str, bool](), 0
    tail = deque[tuple[int, dict[str, Any]]](maxlen=TAIL_ROWS + (options.footer or 0))
    for block in blocks():
        count += len(block)
        tail.extend(block.items())
        for record in block.values():
            for key, value in record.items():
                is_nested[key] = is_nested.get(key, False) or isinstance(value, dict | list)
    if not (keys := list(is_nested)):
        raise no_rows_error(file, "this file has no rows")
    header, numbered = checked_header(map(clean_text, keys), Place(file), options.unique_names)
    decisions += numbered + ([] if options.encoding else text.decisions())

    def texts(records: Iterable[dict[str, Any]]) -> Iterator[list[str]]:
        return ([_text(record.get(key)).strip() for key in keys] for record in records)

    lines, records = zip(*tail, strict=True)
    footer = Footer(
        list(texts(records)),
        lambda: texts(record for block in blocks() for record in block.values()),
        count == len(tail),
        options.categories,
    )
    if (left_out := count_footer_rows(footer, lines, options, decisions)) >= count:
        raise input_error("`footer` leaves this file no rows", Place(file))
    last = lines[-left_out - 1]

    def read(positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
        for block in blocks():
            if rows := {line: record for line, record in block.items() if line <= last}:
                cells = {at: json_cells(x.get(keys[at]) for x in rows.values()) for at in positions}
                yield Table({**cells}, np.array(list(rows)))

    nested = {position for position, key in enumerate(keys) if is_nested[key]}
    return TableFile(
        file, header, len(keys), read, encoding=text.encoding, nested=nested, decisions=decisions
    )


def clean_text(text: str) -> str:
    """Return a cell as CSV would give it. An escape can spell half a character, which is lost."""
    text = text.encode(errors="replace").decode().replace("\0", "")
    return unicodedata.normalize("NFC", text).strip()


def json_cells(values: Iterable[object]) -> TextCells:
    """Return the cells for values from `DECODER`. A list or an object is empty."""
    texts, codes = factorize(map(_text, values))
    return TextCells([*map(clean_text, texts)], codes)


def _text(value: object) -> str:
    return (
        value if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else ""
    )


def _document(text: TextFile) -> Any:
    """Return the file's one value, or None if it has several, as JSON Lines does."""
    try:
        return DECODER.decode(text.read())
    except (ValueError, RecursionError) as error:
        if (cause := getattr(error, "msg", "it is nested too deeply").lower()) == "extra data":
            return None
        place = Place(str(text.path), getattr(error, "lineno", 0))
        raise input_error(f"this is not valid JSON: {cause}", place) from None


def _find_rows(document: Any, file: str) -> tuple[list[Any], tuple[str, ...]]:
    """Return a document's rows, and the keys that lead to them."""
    found = dict(_tables(document, ()))
    usual = [keys for keys in found if keys and keys[-1] in USUAL_KEYS]
    if len(chosen := usual or list(found)) == 1:
        return found[chosen[0]], chosen[0]
    if found:
        names = listed(quoted(".".join(keys)) for keys in found)
        message = f"this file has several tables, under {names}"
        raise input_error(message, Place(file), help="save the one to read as a file of its own")
    if isinstance(document, dict) and not any(
        isinstance(x, dict | list) for x in document.values()
    ):
        return [document], ()
    hint = 'write an array of objects, as in `[{"age": 31, "city": "Oslo"}]`'
    raise input_error("this file has no rows", Place(file), help=hint)


def _tables(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Yield the rows of each table within `value`, in any of the forms that pandas writes."""
    if isinstance(value, list) and (_are_all(value, dict) or _are_all(value, list)):
        yield keys, value
    if not isinstance(value, dict):
        return
    names, data, parts = value.get("columns"), value.get("data"), list(value.values())
    if isinstance(names, list) and isinstance(data, list) and _are_all(data, list):
        yield keys, [dict(zip(map(str, names), row, strict=False)) for row in data]
    elif _are_all(parts, list) and len(set(map(len, parts))) == 1 and all(map(_is_flat, parts)):
        yield keys, [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    elif _are_all(parts, dict) and all(_is_flat(part.values()) for part in parts):
        labels = dict.fromkeys(label for part in parts for label in part)
        # Rows are the ones that are numbered, or else the more numerous.
        if (all(map(str.isdigit, value)), len(value)) > (
            all(map(str.isdigit, labels)),
            len(labels),
        ):
            yield keys, parts
        else:
            yield keys, [{name: part.get(x) for name, part in value.items()} for x in labels]
    elif len(keys) < MAX_WRAPPERS:
        for key, part in value.items():
            yield from _tables(part, (*keys, key))


def _are_all(values: list[Any], kind: type) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _is_flat(values: Collection[Any]) -> bool:
    return bool(values) and not any(isinstance(value, dict | list) for value in values)


def _objects(text: TextFile) -> Iterator[Block]:
    first = 1
    for content in text.blocks():
        block = {}
        for line, written in enumerate(content.decode().split("\n"), first):
            if not written.strip():
                continue
            try:
                block[line] = DECODER.decode(written)
                cause = "" if isinstance(block[line], dict) else "it holds another kind of value"
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it is nested too deeply").lower()
            if cause:
                raise input_error(
                    f"this line is not a JSON object ({cause}): {quoted(written)}",
                    Place(str(text.path), line),
                    help='write one object a line, as in `{"age": 31, "city": "Oslo"}`',
                )
        first += content.count(b"\n")
        yield block
