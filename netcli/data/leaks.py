"""Finding the columns that give a target away, each by itself."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netcli.data.naming import Naming, name_words, names_the_past
from netcli.data.outcomes import design_matrix, outcomes_of, unexplained
from netcli.data.rows import Rows
from netcli.encoders import Target
from netcli.encoders.columns.id import MIN_ROWS
from netcli.encoders.numeric import is_all_numbers
from netcli.errors import quoted
from netcli.readers.column import SAMPLE_SIZE, Column, canonical, sample_indices

MIN_JUDGED_ROWS = 40  # in fewer, a strong column may well make no mistake
MIN_UNUSUAL = 5  # rows without the commonest target; any rare flag may match fewer
MAX_CHANCE = 1e-6  # that an unrelated column would look as it does
MAX_LEVELS = 12  # of a near copy, or three for each class
MAX_SUBCLASSES = 10
# The fraction of a blind guess's error that a column leaves, at most, to be...
EXACT = 1e-6  # a copy that was rounded
SAME_UNITS, SAME_LABELS = 0.02, 0.15  # a near copy, as it stands
RESCALED, RENAMED = 0.01, 0.06  # a near copy, in other units or words
OUTSTANDING = 0.15  # perhaps one, if every other column leaves `MIN_LEAD` times as much
MIN_LEAD = 4
DECISIVE = 0.01  # too good a predictor of a class
MAX_GAP = 0.1  # between the bands of a number, in its standard deviations


@dataclass(frozen=True)
class Leak:
    """A leak that is not `is_certain` might also be a cause that all but decides the target."""

    reason: str
    is_certain: bool


@dataclass(frozen=True)
class _Pair:
    """Some rows of a column and of a target, all of which have the target."""

    column: Column
    target: Column
    outcome: np.ndarray  # integers for classes, and floats for numbers
    inputs: Sequence[Column]  # the column among them

    def others(self) -> list[Column]:
        return [each for each in self.inputs if each is not self.column]

    @cached_property
    def is_filled(self) -> np.ndarray:
        return ~self.column.missing

    @cached_property
    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """The values and the outcomes of the rows that have both."""
        return comparable_values(self.column)[self.is_filled], self.outcome[self.is_filled]

    @property
    def is_related_by_name(self) -> bool:
        """As `price_usd` is to `price`."""
        theirs = {word for word in name_words(self.target.name) if len(word) > 2} - {"column"}
        return bool(theirs) and theirs <= set(name_words(self.column.name))

    def leak(self, template: str, is_certain: bool = False) -> Leak:
        reason = template.format(f"the target {quoted(self.target.name)}")
        return Leak(reason, is_certain or self.is_related_by_name)


def find_leaks(columns: Sequence[Column], rows: Rows, targets: Sequence[Target]) -> dict[str, Leak]:
    """Return the leaks among `columns`, which have the rows of `rows`, by name."""
    leaks: dict[str, Leak] = {}
    for cells, sample, outcome in _target_samples(rows, targets):
        taken = [column.take(sample).with_na_missing() for column in columns]
        for column in taken:
            if leak := next(_leaks_of(_Pair(column, cells, outcome, taken)), None):
                leaks.setdefault(column.name, leak)
    # Where most columns decide the target, the problem is simply easy.
    doubtful = [name for name, leak in leaks.items() if not leak.is_certain]
    is_easy = len(doubtful) > 1 and 2 * len(doubtful) >= len(columns)
    return {name: leak for name, leak in leaks.items() if leak.is_certain or not is_easy}


def comparable_values(column: Column) -> np.ndarray:
    """Return numbers that are equal where the cells are: their own, or else integer codes."""
    return column.numbers if is_all_numbers(column) else column.factorize()[1]


def _target_samples(
    rows: Rows, targets: Sequence[Target]
) -> Iterator[tuple[Column, np.ndarray, np.ndarray]]:
    """Yield some cells of each target, with their rows and outcomes. Rare classes are included."""
    for target in targets:
        if not isinstance(values := rows.targets[target.name], list):
            continue
        present = np.flatnonzero(target.is_present(values, rows.file))
        own = [column.take(present) for column in values]
        labelled = Rows(rows.file, rows.lines[present], {}, {target.name: own}, rows.digest)
        for cells, outcome in zip(own, outcomes_of(labelled, [target]), strict=False):
            sample = sample_indices(len(outcome))
            if outcome.dtype.kind != "f":
                is_rare = np.bincount(outcome)[outcome] < len(outcome) / 20
                rare = np.flatnonzero(is_rare)
                sample = np.union1d(sample, rare[sample_indices(len(rare), SAMPLE_SIZE // 4)])
            yield cells.take(sample), present[sample], outcome[sample]


def _leaks_of(pair: _Pair) -> Iterator[Leak]:
    has_classes = pair.outcome.dtype.kind != "f"
    counts = np.unique(pair.filled[1], return_counts=True)[1]
    varies = counts.sum() - counts.max(initial=0) >= MIN_UNUSUAL
    if varies and counts.sum() >= max(MIN_ROWS, len(pair.outcome) / 10):
        yield from _class_copies(pair) if has_classes else _number_copies(pair)
    if has_classes and not pair.is_filled.all():
        yield from _telling_missing_cells(pair)


def _class_copies(pair: _Pair) -> Iterator[Leak]:
    values, classes = pair.filled
    distinct, codes = np.unique(values, return_inverse=True)
    count = len(np.unique(classes))
    has_few = len(distinct) <= min(max(MAX_LEVELS, 3 * count), len(values) / 2)
    if values.dtype.kind != "f" and Naming.of(pair.column.name) is Naming.NONE:  # finer classes
        has_few |= len(distinct) <= min(MAX_SUBCLASSES * count, len(values) / MIN_ROWS)
    error = _lookup_error(codes, classes) if has_few else 1
    if not error and len(distinct) == count:
        yield pair.leak("a copy of {}", True)
    if len(values) < MIN_JUDGED_ROWS or names_the_past(pair.column.name):
        return
    if error <= SAME_LABELS and _has_same_labels(pair):
        yield pair.leak("a near copy of {}", True)
    if error <= OUTSTANDING and len(distinct) <= count + 1:
        others = (x.factorize()[1] for x in pair.others())
        rivals = (_lookup_error(x, pair.outcome) for x in others if x.max() < MAX_LEVELS)
        if error <= RENAMED or all(rival >= MIN_LEAD * error for rival in rivals):
            yield pair.leak("a near copy of {}", error <= RENAMED)
    if not has_few and values.dtype.kind == "f":
        if np.mean((values - pair.target.numbers[pair.is_filled]) ** 2) < 0.2**2:
            yield pair.leak("a near copy of {}", True)
        # A threshold or two: in order of the values, the class hardly ever changes.
        ordered = classes[np.lexsort((np.arange(len(values)) % 2, values))]
        changes = (np.count_nonzero(np.diff(ordered)) - (count - 1)) / (len(ordered) - 1)
        if len(values) >= 10 * count:
            error = max(changes / _impurity(classes), _lookup_error(codes, classes))
    if error <= DECISIVE:
        yield pair.leak("by itself it all but decides {}")


def _number_copies(pair: _Pair) -> Iterator[Leak]:
    values, numbers = pair.filled
    distinct, codes = np.unique(values, return_inverse=True)
    error = _line_error(values, numbers) if values.dtype.kind == "f" else 1
    is_repeated = 1 < len(distinct) <= len(values) / 2  # any two distinct columns are one to one
    if error < EXACT or (is_repeated and _is_one_to_one(codes, numbers)):
        yield pair.leak("a copy of {}", True)
    if len(values) < MIN_JUDGED_ROWS or len(distinct) < 2 or names_the_past(pair.column.name):
        return
    if values.dtype.kind == "f":
        ratio = np.median(values[numbers != 0] / numbers[numbers != 0])
        is_equal = np.isclose(values, ratio * numbers, 1e-4, 0) & (ratio != 0)
        is_usual = numbers == np.median(numbers)  # two columns of mostly zeros agree anyway
        is_near = np.mean((values - numbers) ** 2) <= SAME_UNITS * numbers.var()
        ranks = (np.unique(x, return_inverse=True)[1].astype(float) for x in (values, numbers))
        if is_equal[~is_usual].mean() >= 1 - OUTSTANDING:
            yield pair.leak("a near copy of {}", True)
        is_close = is_near or min(error, 2 * _line_error(*ranks)) <= RESCALED
        if is_close and (pair.is_related_by_name or not _is_one_of_several_causes(pair)):
            yield pair.leak("a near copy of {}", is_near and error < RESCALED / 10)
    if len(distinct) <= MAX_LEVELS:
        order = np.argsort(numbers, kind="stable")
        gaps = np.diff(numbers[order])[np.diff(codes[order]) != 0]
        is_banded = len(gaps) == len(distinct) - 1 and np.bincount(codes).min() > 1
        if is_banded and gaps.max() <= MAX_GAP * numbers.std():
            yield pair.leak("{} cut into bands")


def _telling_missing_cells(pair: _Pair) -> Iterator[Leak]:
    """Find a column that is filled, or is empty, for one class alone."""
    for state, is_so, min_coverage in (
        ("filled", pair.is_filled, 0.1),
        ("empty", ~pair.is_filled, 0.5),
    ):
        if not is_so.any():
            continue
        counts = np.bincount(pair.outcome[is_so])
        has_class = pair.outcome == counts.argmax()
        strays = (is_so & ~has_class).sum()
        coverage, stray_rate = counts.max() / has_class.sum(), strays / max((~has_class).sum(), 1)
        is_sure = (counts.max() - strays) * math.log(has_class.mean()) < math.log(MAX_CHANCE)
        is_pure = strays <= 0.02 * counts.sum() or (coverage >= 0.9 and stray_rate <= 0.02)
        if is_sure and is_pure and coverage >= min_coverage and stray_rate <= 0.05 * coverage:
            label = quoted(pair.target.cell(int(has_class.argmax()))).replace("{", "{{")
            yield pair.leak(f"{state} only where {{}} is {label.replace('}', '}}')}", True)


def _has_same_labels(pair: _Pair) -> bool:
    ours, theirs = (
        {canonical(x).lower() for x in y.factorize()[0]} for y in (pair.column, pair.target)
    )
    is_plain = theirs <= {"0", "1", "yes", "no", "y", "n", "true", "false"}  # as many columns are
    return not is_plain and theirs <= ours


def _is_one_of_several_causes(pair: _Pair) -> bool:
    """Whether the other inputs explain most of the rest, which in a near copy is only noise."""
    values, numbers = pair.filled
    rows = np.flatnonzero(pair.is_filled)
    others = design_matrix([x.take(rows) for x in pair.others()], len(rows), len(rows) // 10)
    alone, together = (unexplained(numbers, x)[0] for x in (np.c_[values], np.c_[values, others]))
    return bool(together.var() < alone.var() / 2)


def _impurity(classes: np.ndarray) -> float:
    """Return the chance that two rows differ in class."""
    return float(1 - np.square(np.bincount(classes) / len(classes)).sum())


def _lookup_error(codes: np.ndarray, classes: np.ndarray) -> float:
    """Return the errors of guessing each code's commonest class, over those of a blind guess."""
    width = classes.max() + 1
    pairs, counts = np.unique(codes * width + classes, return_counts=True)
    hits = np.zeros(codes.max() + 1, np.intp)
    np.maximum.at(hits, pairs // width, counts)
    return float((len(codes) - hits.sum()) / (len(codes) - np.bincount(classes).max()))


def _line_error(values: np.ndarray, numbers: np.ndarray) -> float:
    """Return the fraction of variance that a straight line leaves."""
    ours, theirs = values - values.mean(), numbers - numbers.mean()
    scale = np.linalg.norm(ours) * np.linalg.norm(theirs)
    return float(1 - (ours @ theirs / scale) ** 2) if scale else 1.0


def _is_one_to_one(codes: np.ndarray, numbers: np.ndarray) -> bool:
    return codes.max() + 1 == len(np.unique(numbers)) == len(np.unique(codes + 1j * numbers))
