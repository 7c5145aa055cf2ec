"""Detecting the character that separates a table's cells."""

import re
from collections.abc import Collection
from statistics import fmean, mode

from netcli.readers.names import fold

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # a control character, which leaves each line whole
SAMPLE_LINES = 30
SAMPLE_CELLS = 100  # of each line
SAMPLE_CHARACTERS = 20_000
MAX_SCORED_CHARACTERS = 2**20

# Under any of the separators. The end of a sample may cut the cell short.
_QUOTED_CELL = re.compile(
    rf'(?<![^{SEPARATORS}\n]) *+"(?:[^"]++|"")*+(?:" *+(?![^{SEPARATORS}\n])|\Z)'
)
_PLAIN_CELL = re.compile(
    r"""(?: [^,;|\t] | (?<![ ])[,;][ ](?![-\d]) )*+  # text, with a sentence's punctuation
    | [^\w,;|\t]*+ \d[\d.,]*+ [^\w,;|\t]*+           # a number, with any sign or unit
    | \w+://[^\s,|]*                                 # a URL
    """,
    re.VERBOSE,
)


def detect_separator(text: str, names: Collection[str]) -> str:
    """Return the separator of a file that starts with `text`, and may have columns of `names`."""
    lines = [line for line in text.lstrip("\n")[:SAMPLE_CHARACTERS].split("\n") if line.strip()]
    if lines and _is_single_column(lines[0], lines[1:SAMPLE_LINES], names):
        return NO_SEPARATOR
    sample = "\n".join(lines[:SAMPLE_LINES])
    candidates = sorted(filter(sample.count, SEPARATORS), key=sample.count, reverse=True) or [","]
    if len(candidates) > 1 and "\t" in candidates and not re.search(r"(?<![,;|\t])\t", sample):
        candidates.remove("\t")  # it only pads the cells
    if len(candidates) == 1:
        return candidates[0]
    sample = _QUOTED_CELL.sub(
        lambda cell: "quoted" if re.search(f"[{SEPARATORS}\n]", cell[0]) else cell[0],
        text[:MAX_SCORED_CHARACTERS],
    )
    *whole, cut_short = sample.split("\n")
    lines = list(filter(str.strip, whole))[:SAMPLE_LINES] or [cut_short]
    return max(candidates, key=lambda separator: _score(lines, separator, names))


def _score(lines: list[str], separator: str, names: Collection[str]) -> tuple[float, ...]:
    """Rank a separator by the table that it gives. `csv.Sniffer` fails on titles and on `1,5`."""
    rows = [line.split(separator) for line in lines]
    width = mode(len(row) for row in reversed(rows[len(rows) // 2 :]))  # below any title
    # A header may lack the final separator of its rows.
    widths = {width, width - 1} if lines[-1].endswith(separator) else {width}
    fitting = [at for at, row in enumerate(rows) if len(row) in widths]
    cells = [cell.strip() for at in fitting for cell in rows[at][:SAMPLE_CELLS]]
    fraction = len(fitting) / (len(rows) - fitting[0])
    return (
        lines[0].strip(" ") == f"sep={separator}",  # Excel's hint
        any(cell.strip() for at in fitting for cell in rows[at][1:]),  # it has several columns
        sum(any(cell.strip('" ') in names for cell in row) for row in rows) == 1,  # a header
        fraction > 0.5 and all(_PLAIN_CELL.fullmatch(x.strip()) for x in rows[fitting[0]]),
        fraction,
        len(fitting),
        separator == "\t",  # which cells hardly ever hold
        fmean(bool(_PLAIN_CELL.fullmatch(cell)) for cell in cells),
        -SEPARATORS.index(separator),
    )


def _is_single_column(first: str, below: list[str], names: Collection[str]) -> bool:
    """Whether the first line is just one of `names`, and so heads a table of one column."""
    if (name := first.strip().strip('"')) not in names and fold(name) not in map(fold, names):
        return False
    rows = (re.split(f"[{SEPARATORS}]", line) for line in below)
    is_title = any(name in (cell.strip('" ') for cell in row) for row in rows if len(row) > 1)
    has_final_separators = all(line.endswith(tuple(SEPARATORS)) for line in below)
    return not is_title and not has_final_separators
