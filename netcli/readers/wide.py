"""Tables with a column or a row for each series, read as a row for each series and time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from netcli.errors import Place, input_error, listed, quoted
from netcli.readers.column import Cells, Column, NumberCells, TextCells, factorize
from netcli.readers.names import match_names, numbered_repeats
from netcli.readers.table import Table, TableFile, column_name, concatenate

Wide = Literal["columns", "rows"]  # what each series is

SERIES, TIME, VALUE = "series", "time", "value"
_WORDS = re.compile(r"[^0-9]*$|[^\W0-9]{4}")
_NUMBERED = re.compile(r"([^0-9]+)([0-9]{1,9})")


def step_numbers(names: Sequence[str]) -> list[str] | None:
    """Return the numbers in names such as `d_1` and `d_2`, if nothing else tells them apart."""
    found = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    is_numbered = len(found) == len(names) and len({match[1] for match in found}) == 1
    return [str(int(match[2])) for match in found] if is_numbered else None


def melted(opened: TableFile, wide: Wide, keep: Sequence[int | str]) -> TableFile:
    """Return the columns `keep`, and then `series`, `time` and `value`.

    Of columns, the times are in a kept one. Of rows, a lone kept column names the series.
    """
    kept = _positions(opened, keep)
    table = concatenate(opened.read(range(opened.width), kept))
    rest = {
        at: table.column(at, column_name(opened.header, at), opened.file)
        for at in range(opened.width)
        if at not in kept
    }
    notes = {at: quoted(column.name) for at, column in rest.items() if _holds_notes(column)}
    if not (others := [at for at in rest if at not in notes]):
        raise input_error("`keep` leaves no column of numbers", Place(opened.file))
    if notes:
        opened.decisions.append(f"left out {listed(notes.values(), most=5)}, with no numbers")
    values = concatenate(Table({0: table.cells[at]}, table.lines) for at in others).cells[0]
    cells = np.arange(len(others) * len(table))
    if wide == "rows":  # a short series ends in empty cells
        cells = np.flatnonzero(~values.is_empty(slice(None)) | (cells < len(table)))
    columns, rows = np.divmod(cells, len(table))
    facts = [table.column(at, column_name(opened.header, at), opened.file) for at in kept]
    names = [column_name(opened.header, at) for at in others]
    made = [(each.name, _taken(each.cells, rows)) for each in facts]
    if wide == "columns":
        made.append((SERIES, TextCells(names, columns)))
    else:
        made += [(SERIES, _taken(_joined(facts, len(table)), rows))] * (len(facts) != 1)
        times = (step_numbers(names) or names) if opened.header else range(1, len(others) + 1)
        made.append((TIME, _taken(TextCells(*factorize(map(str, times))), columns)))
    made.append((VALUE, _taken(values, cells)))
    long = Table(dict(enumerate(own for _, own in made)), table.lines[rows])
    return replace(
        opened,
        header=numbered_repeats([name for name, _ in made]),
        width=len(made),
        read=lambda wanted, _: iter([Table({at: long.cells[at] for at in wanted}, long.lines)]),
        estimated_rows=len(long),
        nested=(),
        percent=[len(made) - 1] * (set(others) <= set(opened.percent)),
    )


def _positions(opened: TableFile, keep: Sequence[int | str]) -> list[int]:
    found: dict[int | str, int] = {
        at: at % opened.width for at in range(-opened.width, opened.width)
    }
    found |= match_names([x for x in keep if isinstance(x, str)], opened.header or ()).items()
    if absent := [quoted(str(each)) for each in keep if each not in found]:
        message = f"this file lacks {listed(absent)}, which `keep` names"
        raise input_error(message, Place(opened.file))
    return list(dict.fromkeys(found[each] for each in keep))


def _holds_notes(column: Column) -> bool:
    """Whether most of the cells that are filled are words, rather than numbers in any notation."""
    if not len(column.word_rows):
        return False
    texts = column.present_sample.texts()
    return 2 * sum(bool(_WORDS.match(text)) for text in texts) > len(texts)


def _joined(facts: Sequence[Column], count: int) -> TextCells:
    """Name each row's series by all its facts; with none, by its number."""
    names = map(" / ".join, zip(*(each.texts() for each in facts), strict=True))
    return TextCells(*factorize(names if facts else map(str, range(1, count + 1))))


def _taken(cells: Cells, rows: np.ndarray) -> Cells:
    if isinstance(cells, TextCells):
        return replace(cells, codes=cells.codes[rows])
    words = cells.words and replace(cells.words, codes=cells.words.codes[rows])
    return NumberCells(cells.values[rows], words)
