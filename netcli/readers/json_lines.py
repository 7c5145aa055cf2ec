"""Reading JSON Lines: one object a line."""

import json
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from netcli.errors import Place, input_error, quoted
from netcli.readers.column import Cells, TextCells, factorize
from netcli.readers.table import Table, TableFile, TableOptions, checked_header, open_text
from netcli.readers.text import TextFile

SUFFIXES = (".jsonl", ".ndjson")


def open_json_lines(path: Path, options: TableOptions) -> TableFile:
    """Open the file, which is read twice, since any line may bring a new key."""
    text, is_nested = open_text(path, options), dict[str, bool]()
    for block in _objects(text):
        for record in block.values():
            for key, value in record.items():
                is_nested[key] = is_nested.get(key, False) or isinstance(value, dict | list)
    if not (keys := list(is_nested)):
        raise input_error("this file has no rows", Place(str(path)))

    def read(positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
        for block in filter(None, _objects(text)):
            cells = {at: _cells(block, keys[at]) for at in positions}
            yield Table(cells, np.array(list(block)))

    return TableFile(
        str(path),
        checked_header(map(clean_text, keys), Place(str(path)), options.unique_names),
        len(keys),
        read,
        encoding=text.encoding,
        nested={position for position, key in enumerate(keys) if is_nested[key]},
        notes=[] if options.encoding else text.notes(),
    )


def clean_text(text: str) -> str:
    """Return a cell as CSV would give it. An escape can spell half a character, which is lost."""
    text = text.encode(errors="replace").decode().replace("\0", "")
    return unicodedata.normalize("NFC", text).strip()


def _cells(block: dict[int, dict[str, Any]], key: str) -> Cells:
    values = (record.get(key) for record in block.values())
    texts, codes = factorize(
        x if isinstance(x, str) else str(x).lower() if isinstance(x, bool) else "" for x in values
    )
    return TextCells([*map(clean_text, texts)], codes)


def _objects(text: TextFile) -> Iterator[dict[int, dict[str, Any]]]:
    """Yield blocks of objects by line. Numbers keep their text, which Polars' reader would lose."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    first = 1
    for content in text.blocks():
        block = {}
        for line, written in enumerate(content.decode().split("\n"), first):
            if not written.strip():
                continue
            try:
                block[line] = decoder.decode(written)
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
