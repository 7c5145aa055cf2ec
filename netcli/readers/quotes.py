"""Other ways of quoting cells, rewritten as RFC 4180 has it."""

import re
from collections.abc import Callable, Iterator
from statistics import mode

import numpy as np

from netcli.readers.records import NEWLINE, QUOTE, has_regular_quotes

NO_QUOTE = "none"
SAMPLE_BYTES = 2**16

# Given some lines and whether more follow: the lines rewritten, or None if a cell goes on.
Rewrite = Callable[[bytes, bool], bytes | None]


def has_single_quotes(head: bytes, separator: str) -> bool:
    """Whether cells are wrapped as in `'no'`, with no cell such as `'tis` or `"no"` against it."""
    if b"'" not in (sample := head[: head.rfind(b"\n", 0, SAMPLE_BYTES) + 1]):
        return False
    end = re.escape(separator) + r"\n"
    wrapped = rf"(?<![^{end}]) *'(?:[^'\\\n]|\\.|'')*+' *(?=[{end}])"
    rest, count = re.subn(wrapped.encode(), b"", sample)
    return bool(count) and not re.search(rf"""(?<![^{end}]) *['"]""".encode(), rest)


def with_quote(blocks: Iterator[bytes], separator: str, quote: str) -> Iterator[bytes]:
    """Read cells as wrapped in `quote`, within which that character is doubled or follows `\\`."""
    end, mark = re.escape(separator) + r"\n", re.escape(quote)
    pad = "" if separator == " " else " *+"
    inside = rf"(?:[^{mark}\\]++|\\{mark}(?!{pad}[{end}])|\\|{mark}{mark})*+"
    wrapped = rf"{pad}{mark}(?:(?P<inside>{inside}){mark}{pad}(?=[{end}])|(?P<open>{inside}\Z))|"
    wrapped = "(?P<inside>(?!))(?P<open>)|" if quote == NO_QUOTE else wrapped
    pattern = re.compile(rf'(?<![^{end}])(?:{wrapped}[^{end}"]*+"[^{end}]*+)'.encode())
    escaped = re.compile(rf"[\\{mark}]({mark})".encode())

    def requote(cell: re.Match[bytes]) -> bytes:
        if cell["open"] is not None:
            return cell[0]
        return _quoted(cell[0] if cell["inside"] is None else escaped.sub(rb"\1", cell["inside"]))

    def rewrite(content: bytes, has_more: bool) -> bytes | None:
        if has_more and any(cell["open"] is not None for cell in pattern.finditer(content)):
            return None
        return pattern.sub(requote, content)

    return _rewritten(blocks, rewrite)


def with_lone_quotes(
    blocks: Iterator[bytes], head: bytes, on_found: Callable[[str], None]
) -> Iterator[bytes]:
    """Read as text each quote in a tab-separated file that does not wrap its cell.

    Such files are often written with no quoting at all. A quote that seems to close in a later
    cell is text too, if every line on the way has the tabs of a whole row and no other cell shows
    that the file is quoted.
    """
    sample = head[: head.rfind(b"\n", 0, SAMPLE_BYTES) + 1]
    tabs = _tabs_in_a_row(sample)
    if _shows_quoting(sample, tabs):
        tabs = None
    opening = re.compile(rb'(?<![^\t\n]) *+"(?!(?:[^"\t\n]++|"")*+" *+[\t\n])[^\t\n]*')
    closing = re.compile(rb' *"(?:[^"]++|"")*+(?:(?P<closed>" *+(?=[\t\n]))|\Z)')

    def rewrite(content: bytes, has_more: bool) -> bytes | None:
        if b'"' not in content or _has_plain_quotes(content):
            return content
        parts, done, at = list[bytes](), 0, 0
        while cell := opening.search(content, at):
            at = cell.end()
            if span := closing.match(content, cell.start()):
                touched = _lines_of(span)
                are_rows = all(line.count(b"\t") == tabs for line in touched if line)
                if span["closed"] and not (are_rows and b"\t" in span[0]):
                    at = span.end()
                    continue
                if not span["closed"] and has_more and (len(touched) == 1 or not are_rows):
                    return None
            parts += content[done : cell.start()], _quoted(cell[0])
            done = cell.end()
            on_found(cell[0].decode())
        return b"".join([*parts, content[done:]])

    return _rewritten(blocks, rewrite)


def _tabs_in_a_row(sample: bytes) -> int | None:
    """Count the tabs in the lines that have no quote, if those are surely whole rows."""
    lines = sample.split(b"\n")
    counts = [line.count(b"\t") for line in lines if b"\t" in line and b'"' not in line]
    return mode(counts) if len(counts) > 2 or (counts and b'"' not in lines[0]) else None


def _shows_quoting(sample: bytes, tabs: int | None) -> bool:
    """Whether all quotes wrap cells, and some cell makes sense only as a quoted one."""
    return has_regular_quotes(np.frombuffer(sample, np.uint8), "\t") and any(
        b'""' in cell[0][1:-1] or any(x.count(b"\t") != tabs for x in _lines_of(cell) if x)
        for cell in re.finditer(rb'"(?:[^"]++|"")*+"', sample)
    )


def _lines_of(cell: re.Match[bytes]) -> list[bytes]:
    """Return the whole lines that a cell lies on."""
    start = cell.string.rfind(b"\n", 0, cell.start()) + 1
    return cell.string[start : cell.string.find(b"\n", cell.end() - 1)].split(b"\n")


def _has_plain_quotes(content: bytes) -> bool:
    """Whether every quote wraps a cell that has neither a tab nor a line break."""
    data = np.frombuffer(content, np.uint8)
    is_break = (data == NEWLINE) | (data == ord("\t"))
    is_quoted = np.logical_xor.accumulate(data == QUOTE)
    return not (is_quoted & is_break).any() and has_regular_quotes(data, "\t")


def _rewritten(blocks: Iterator[bytes], rewrite: Rewrite) -> Iterator[bytes]:
    waiting, block = b"", next(blocks, None)
    while block is not None:
        following = next(blocks, None)
        waiting += block
        if (done := rewrite(waiting, following is not None)) is not None:
            yield done
            waiting = b""
        block = following


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % text.replace(b'"', b'""')
