"""What fastexcel does not tell of an `.xlsx` sheet: its merged cells and its percent formats."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

BLOCK_BYTES = 2**20

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):([A-Z]+)(\d+)["']""")
_STYLED = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)\d+" s="(\d+)"(?: t="n")?>')
_BUILT_IN_PERCENT = {"9", "10"}

Merged = tuple[range, range]  # rows and columns, from 0


@dataclass(frozen=True)
class SheetLayout:
    merged: list[Merged] = field(default_factory=list)
    percent: set[int] = field(default_factory=set)  # columns

    def from_column(self, start: int) -> "SheetLayout":
        """Return the layout without the columns before `start`."""
        merged = [(rows, range(x.start - start, x.stop - start)) for rows, x in self.merged]
        return SheetLayout(merged, {column - start for column in self.percent})


def read_layout(workbook: bytes, name: str) -> SheetLayout:
    """Return the layout of a sheet. It is empty for a workbook of another format."""
    merged, percent = set(), None
    try:
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            styles, carried = _percent_styles(archive), b""
            with archive.open(_member_of(archive, name)) as stream:
                while block := stream.read(BLOCK_BYTES):
                    if percent is None:
                        percent = {x for x, at in _STYLED.findall(block) if int(at) in styles}
                    merged.update(_MERGED.findall(carried + block))
                    carried = block[-100:]
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        return SheetLayout()
    ranges = [
        (range(int(top) - 1, int(bottom)), range(_column(left), _column(right) + 1))
        for left, top, right, bottom in sorted(merged)
    ]
    return SheetLayout(ranges, set(map(_column, percent or ())))


def _member_of(archive: zipfile.ZipFile, name: str) -> str:
    sheets = _parse(archive, "xl/workbook.xml").iterfind(".//{*}sheet")
    keys = {x.get("name"): value for x in sheets for key, value in x.items() if key.endswith("}id")}
    links = {
        x.get("Id"): x.get("Target", "") for x in _parse(archive, "xl/_rels/workbook.xml.rels")
    }
    target = links[keys[name]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _percent_styles(archive: zipfile.ZipFile) -> set[int]:
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = _parse(archive, "xl/styles.xml")
    formats = _BUILT_IN_PERCENT | {
        x.get("numFmtId")
        for x in styles.iterfind("{*}numFmts/*")
        if "%" in re.sub(r'"[^"]*"|\\.', "", x.get("formatCode", ""))  # but not as a literal
    }
    cells = enumerate(styles.iterfind("{*}cellXfs/*"))
    return {index for index, x in cells if x.get("numFmtId") in formats}


def _parse(archive: zipfile.ZipFile, member: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(member))


def _column(letters: bytes) -> int:
    """Return 0 for `A`, and 26 for `AA`."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1
