"""Where a row is, in a table that may come from several files.

Such a table's lines hold the file's index in their high bits, so they increase from file to file
and can be worked out without reading the earlier files.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from netcli.errors import Place, listed

LINE_BITS = 40


class JoinedName(str):
    """The name of a folder or glob of tables, which also knows its files."""

    root: Path
    names: Sequence[str]  # relative to `root`


def place_of(file: str, line: int) -> Place:
    """Return the file and line that one of a table's `lines` stands for."""
    if not isinstance(file, JoinedName) or not line:
        return Place(file, int(line))
    index, own = divmod(int(line), 1 << LINE_BITS)
    return Place(str(file.root / file.names[index]), own)


def line_name(file: str, line: int) -> str:
    """Return what follows the word "line" in a message: `7`, or `7 of part-2.csv`."""
    if not isinstance(file, JoinedName):
        return str(line)
    index, own = divmod(int(line), 1 << LINE_BITS)
    return f"{own} of {file.names[index]}"


def listed_lines(file: str, lines: Iterable[int]) -> str:
    """List the first few of some lines. Return "" if the file has no lines."""
    return listed((line_name(file, line) for line in lines if line), most=5)
