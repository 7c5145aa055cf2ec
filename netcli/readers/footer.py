"""Finding the totals and notes below a table, which are not its rows."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from netcli.errors import counted, quoted
from netcli.readers.amounts import parse_amount
from netcli.readers.column import is_na
from netcli.readers.header import Grid
from netcli.readers.notation import readings
from netcli.readers.records import Records
from netcli.readers.table import TableOptions

MAX_FOOTER_ROWS = 30
TAIL_ROWS = 200  # enough for a footer, and to show what an ordinary row is like
SAMPLE_COLUMNS = 20  # of numbers
MIN_SUMMED_ROWS = 3
MIN_TELLING_SUM = 1000  # too large to equal a column's sum by chance

_TOTAL = (
    "(?:grand |sub-?|overall )?totals?|sum|summe|summa|suma|somme|somma|soma|gesamt(?:summe)?"
    "|(?:gesamt)?ergebnis|insgesamt|totale|totaal|eindtotaal|totalt|totaux|i alt|yhteensä|razem"
    "|ogółem|łącznie|celkem|spolu|összesen|ukupno|(?:genel )?toplam|jumlah|tổng(?: cộng)?"
    "|σύνολο|итого|(?:общий )?итог|всего|сумма|разом|всього|общо"
    '|合計|合计|総計|总计|總計|小計|小计|計|합계|총계|المجموع|الإجمالي|סה"כ|कुल|รวม'
)
_AVERAGE = (
    "all|overall|average|avg|mean|median|durchschnitt|mittelwert|moyenne|promedio|media|média"
    "|gemiddelde?|średnia|průměr|ortalama|среднее|平均值?|평균"
)
_STATISTIC = "min(?:imum)?|max(?:imum)?|count|st(?:d|d ?dev|dev)|sd|standard deviation|variance"
_LABEL = re.compile(
    rf"\W*(?:(?P<total>{_TOTAL})|{_AVERAGE}|(?P<other>{_STATISTIC}))"
    r"\W*(?P<more>(?<=\W).{1,30})?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(?:(?:data )?sources?|notes?|quelle|fuente|fonte|bron|źródło|источник|примечание|出典|注)"
    r"\s*[:\uff1a]|[*†‡©#]+ ?[^\W\d]|[(\[]\w[)\]] \w|copyright\b|```",
    re.IGNORECASE,
)
_PHRASE = re.compile(r"[^\W\d]{2}.* |\d .*[^\W\d]{3}|[^\W\d]+:$")

Row = Sequence[str]


@dataclass(frozen=True)
class Footer:
    """The last rows of a table, of which some may be totals or notes."""

    tail: Grid
    read_all: Callable[[], Iterable[Row]]  # every row, down to the last of `tail`
    is_whole: bool  # whether `tail` is every row
    categories: Collection[str] = ()  # values that the training rows had
    detached: Collection[int] = ()  # rows of `tail` of another length, or below an empty line

    def count(self) -> int:
        """Return how many of the last rows are totals or notes."""
        start = end = len(self.tail)
        while start > max(end - MAX_FOOTER_ROWS, 2) and self._may_belong(start - 1):
            start -= 1
        first = next((at for at in range(start, end) if self._starts_footer(at)), end)
        while start < first < end and self._label(first - 1) and not self._has_category(first - 1):
            first -= 1  # such as a `Count` above a `Sum`
        return end - first

    def _may_belong(self, at: int) -> bool:
        if self._label(at):
            return self._is_new(at, self.tail)
        is_lone_word = sum(map(bool, self.tail[at])) == len(self._words(at)) == 1
        return (is_lone_word and self._usual_cells > 1) or self._starts_footer(at)

    def _starts_footer(self, at: int) -> bool:
        if label := self._label(at):
            return self._is_summary(at, label) and self._is_new(at, self._all_rows())
        return self._is_note(at) or self._holds_sums(at)

    def _is_note(self, at: int) -> bool:
        """Whether a row is a line of prose, such as `Source: ...`, where values should be."""
        filled = [(position, cell) for position, cell in enumerate(self.tail[at]) if cell]
        if not filled or len(self.tail[at]) < 2:
            return False
        position, text = filled[0]
        above = [row[position] for row in self._body if not is_na(row[position])]
        if text in above or text in self.categories:
            return False
        is_misplaced = self._holds_digits(position)
        is_sparse, is_detached = len(filled) < self._usual_cells, at in self.detached
        spaces = max((cell.count(" ") for cell in above), default=0)
        if _NOTE.match(text) and not any(map(_NOTE.match, above)):
            return is_sparse or is_misplaced or is_detached or not self._has_values(at)
        if not is_sparse or not _PHRASE.search(text):
            return False
        if is_detached:
            return 2 * len(filled) <= self._usual_cells or text.endswith(":")
        is_long = text.count(" ") > 2 * spaces + 2
        return len(filled) == 1 and (is_long or (is_misplaced and not text[0].isdigit()))

    def _is_summary(self, at: int, label: re.Match[str]) -> bool:
        """Whether a row with a `label` sums or averages the others. It could just be a name."""
        cells, has_gaps = self._amounts(at), self._has_gaps(at)
        is_plain = not self._has_category(at)
        if is_plain and not label["more"] and self._is_out_of_place(at):
            return True
        if label["other"] or (label["more"] and not (label["total"] and is_plain and has_gaps)):
            return self._holds_sums(at)
        is_like_total = cells and all(self._is_like_total(*cell) for cell in cells.items())
        if is_plain and ((has_gaps and not label["more"]) or (label["total"] and is_like_total)):
            return True
        equal = [self._equals(position, cell, at) for position, cell in cells.items()]
        is_average = is_plain and 2 * sum(is_mean for _, is_mean in equal) > len(equal)
        return is_average or any(is_sum for is_sum, _ in equal)

    def _holds_sums(self, at: int) -> bool:
        """Whether a row holds the sums of its columns, beyond what chance would give."""
        cells, words = self._amounts(at), self._words(at)
        if len(words) > 1 or self._has_category(at) or not self._may_be_sums(cells):
            return False
        sums = [cell for position, cell in cells.items() if self._equals(position, cell, at)[0]]
        is_telling = len(sums) > 1 or any(abs(_values(x)[0]) >= MIN_TELLING_SUM for x in sums)
        is_marked = self._label(at) or (self._has_gaps(at) and not words)
        return bool(sums and (is_telling or is_marked)) and 2 * len(sums) >= len(cells)

    def _words(self, at: int) -> list[tuple[int, str]]:
        return [(i, x) for i, x in enumerate(self.tail[at]) if not is_na(x) and not _values(x)]

    def _amounts(self, at: int) -> dict[int, str]:
        return {i: self.tail[at][i] for i in self._numeric if _values(self.tail[at][i])}

    def _label(self, at: int) -> re.Match[str] | None:
        """Match the row's first word, if it is one such as `Total`."""
        cells = (cell for cell in self.tail[at][:SAMPLE_COLUMNS] if not is_na(cell))
        return _LABEL.fullmatch(
            next((cell for cell in cells if not cell[-1].isdigit() or " " in cell), "")
        )

    def _is_new(self, at: int, rows: Iterable[Row]) -> bool:
        """Whether this row's label is in no other of `rows`, and was not in training."""
        label = self._label(at)
        assert label
        position = self.tail[at].index(text := label.string)
        return text not in self.categories and sum(row[position] == text for row in rows) == 1

    def _has_category(self, at: int) -> bool:
        """Whether a row has a word that ordinary rows have too."""
        others = [row for row in self._body if row is not self.tail[at]]
        return any(
            word in self.categories or any(row[position] == word for row in others)
            for position, word in self._words(at)
        )

    def _holds_digits(self, position: int) -> bool:
        """Whether most of a column's values are numbers or dates."""
        values = [row[position] for row in self._body if not is_na(row[position])]
        return 2 * sum(cell[0] in "-.0123456789" for cell in values) > len(values)

    def _is_out_of_place(self, at: int) -> bool:
        """Whether a row has a word among numbers, or a number among words."""
        cells = ((i, x) for i, x in enumerate(self.tail[at][:SAMPLE_COLUMNS]) if not is_na(x))
        return any(
            not self._sample(position).size
            if _values(cell)
            else cell[0].isalpha() and self._holds_digits(position)
            for position, cell in cells
        )

    def _has_values(self, at: int) -> bool:
        return bool(self._amounts(at)) or self._has_category(at) or not self._numeric

    def _has_gaps(self, at: int) -> bool:
        """Whether a row has an empty cell where ordinary rows have none."""
        empty = (position for position, cell in enumerate(self.tail[at]) if not cell)
        return any(all(row[position] for row in self._body) for position in empty)

    def _may_be_sums(self, cells: dict[int, str]) -> bool:
        """A test that spares reading a long table again: sums are far larger than the values."""
        if self.is_whole:
            return True
        large = np.zeros(2)  # under each decimal mark
        for position, cell in cells.items():
            sizes = np.abs(self._sample(position))
            large += np.abs(_values(cell)) > np.maximum(sizes.max(0), 20 * sizes.mean(0))
        return bool(2 * large.max() >= len(cells) > 0)

    def _is_like_total(self, position: int, cell: str) -> bool:
        """Whether a cell is above all the others, or is as central as a weighted average."""
        others, values = self._sample(position), np.array(_values(cell))
        is_central = np.abs(values - others.mean(0)) <= others.std(0) / 2
        return bool((is_central | (values > others.max(0))).any())

    def _equals(self, position: int, cell: str, at: int) -> tuple[bool, bool]:
        """Whether a cell is the sum of those above row `at`, and whether it is their average."""
        is_sum = is_mean = False
        above = self._columns[position][: at - len(self.tail)]
        for _ in takewhile(self._label, range(at - 1, 0, -1)):
            above = above[:-1]
        for number, values in zip(_values(cell), above.T, strict=True):
            if np.count_nonzero(values := values[~np.isnan(values)]) >= MIN_SUMMED_ROWS:
                step = _last_place(number)
                slack = step * math.sqrt(len(values)) / 2 if step < 1 else 0.5
                is_sum |= bool(number) and abs(values.sum() - number) <= slack
                averages = values.mean(), np.median(values)
                is_mean |= any(abs(x - number) <= step / 2 for x in averages)
        return is_sum, is_mean

    def _all_rows(self) -> Iterable[Row]:
        return self.tail if self.is_whole else self.read_all()

    def _sample(self, position: int) -> np.ndarray:
        return np.array([x for row in self._body if (x := _values(row[position]))])

    @cached_property
    def _body(self) -> Grid:
        """Some rows that are surely ordinary."""
        rows = [row for at, row in enumerate(self.tail[:-1]) if not self._label(at)]
        usual = np.median([sum(map(bool, row)) for row in rows] or [0])
        end = len(rows)
        while end > 1 and (sum(map(bool, rows[end - 1])) < usual or _NOTE.match(rows[end - 1][0])):
            end -= 1
        return rows[: max(end - 1, min(end, 3))]

    @cached_property
    def _usual_cells(self) -> float:
        return float(np.median([sum(map(bool, row)) for row in self._body] or [0]))

    @cached_property
    def _numeric(self) -> list[int]:
        """Some of the columns that hold mostly numbers."""
        columns = (
            [x for x in cells if not is_na(x)][:5] for cells in zip(*self._body, strict=True)
        )
        found = (at for at, x in enumerate(columns) if 2 * sum(map(bool, map(_values, x))) > len(x))
        return list(islice(found, SAMPLE_COLUMNS))

    @cached_property
    def _columns(self) -> dict[int, np.ndarray]:
        """Every row of each numeric column, with a decimal point and with a decimal comma."""
        blank, kind = (math.nan, math.nan), np.dtype((np.float64, (len(self._numeric), 2)))
        rows = ([_values(row[at]) or blank for at in self._numeric] for row in self._all_rows())
        return dict(zip(self._numeric, np.fromiter(rows, kind).swapaxes(0, 1), strict=True))


def count_footer_rows(
    footer: Footer, lines: Sequence[int], options: TableOptions, decisions: list[str]
) -> int:
    """Return how many rows to leave out. If that was not given, add to the `decisions`."""
    if options.footer_rows is not None or not (count := footer.count()):
        return options.footer_rows or 0
    text, line = quoted(" ".join(filter(None, footer.tail[-count])), most=40), lines[-count]
    what = f"line {line}" if count == 1 else f"{counted(count, 'row')} from line {line}"
    decisions.append(f"left out {what} ({text}) as totals or notes; `footer: 0` keeps every row")
    return count


def without_footer(
    blocks: Iterator[Records],
    read_again: Callable[[], Iterator[Records]],
    first_line: int,
    options: TableOptions,
    decisions: list[str],
) -> Iterator[Records]:
    """Yield the blocks, without the footer. The table's rows start on `first_line`."""

    def rows_of(block: Records) -> Records:
        return block.take(~block.is_empty & (block.lines >= first_line))

    held, counts, total = list[Records](), list[int](), 0
    reach, tail = max(options.footer or 0, MAX_FOOTER_ROWS), None
    for block in blocks:
        rows = rows_of(block)
        held, counts, total = [*held, block], [*counts, len(rows)], total + len(rows)
        rows = rows.last(reach + TAIL_ROWS)
        tail = tail.followed_by(rows).last(reach + TAIL_ROWS) if tail else rows
        while sum(counts[1:]) >= reach:
            del counts[0]
            yield held.pop(0)
    end = math.inf
    if tail and options.footer_rows != 0:
        width, is_spaced = int(tail.widths.max()), np.diff(tail.lines, prepend=tail.lines[0]) > 1
        is_apart = np.logical_or.accumulate(is_spaced) & ~is_spaced[: len(tail) // 2].any()
        footer = Footer(
            tail.rows(),
            lambda: (row for block in read_again() for row in rows_of(block).rows(width)),
            total == len(tail),
            options.categories,
            np.flatnonzero(is_apart | (tail.widths != np.median(tail.widths))).tolist(),
        )
        if count := count_footer_rows(footer, tail.lines.tolist(), options, decisions):
            end = tail.lines[-min(count, len(tail))]
    yield from (block.take(block.lines < end) for block in held)


def _values(cell: str) -> tuple[float, ...]:
    """Return an amount's value under each decimal mark, or nothing for any other cell."""
    if cell.isdecimal():
        return float(cell), float(cell)
    return readings(amount.number) if (amount := parse_amount(cell)) else ()


def _last_place(number: float) -> float:
    """Return the value of the last digit: 0.01 for 3.25."""
    return next((10.0**-n for n in range(9) if round(number, n) == number), 1e-8)
