"""Fitting target and count statistics, and cross-fitting them so that no row sees its own label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice

import numpy as np

from netcli.data.dataset import Field, Split
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.target_selection import MIN_VALUES, Candidate, estimate_smoothing, select
from netcli.encoders import ColumnsInput, Target
from netcli.encoders.inputs.base import require_columns, take_rows
from netcli.encoders.target_statistics import (
    MAX_DENSE_CELLS,
    MAX_KEY,
    MAX_KEYS,
    KeyedColumn,
    Statistic,
    TargetStatistics,
    pack,
)
from netcli.readers.column import Column
from netcli.readers.table import Allocate
from netcli.system.sharded_rows import map_shards

FOLDS = 10
MIN_ROWS = 100
MAX_CLASSES = 8
MAX_SCORE = 6.0  # in standard deviations, so that one wild target does not swamp its cell
MAX_SAMPLE_ROWS, MIN_SAMPLE_ROWS = 32_768, 2_000  # that columns are chosen on
MAX_SAMPLE_CELLS = 2_000_000
PROBE_ROWS = 200  # enough to see that a column has fractions
MAX_TABLE_VALUES = 2_000_000  # in all the tables of an input
MIN_SEEN_FRACTION = 0.05  # of the rows, whose cell occurs in another fold
# A feature that barely varies is mostly the noise of the folds, so it is not scaled up.
MIN_MEAN_STD, MIN_COUNT_STD = 0.1, 0.5
FOLD_STREAM, SAMPLE_STREAM = 104, 105


@dataclass(frozen=True)
class _Labelled:
    """The rows that statistics are taken over."""

    encoding: TargetStatistics
    indices: Sequence[np.ndarray]  # for each of its `keyed` columns
    outcomes: np.ndarray  # a row for each of its outcomes
    folds: np.ndarray

    @cached_property
    def _deviations(self) -> np.ndarray:
        # All folds share one prior. A fold's own would tell the model which labels the fold has.
        return np.asarray(self.outcomes - np.array(self.encoding.priors)[:, None])

    def fit(self, members: tuple[int, ...], max_cells: int) -> tuple[Statistic, np.ndarray, float]:
        """Return a new statistic, each row's place in it, and the fraction seen in other folds."""
        size = len(self.outcomes) + 1
        plain = Statistic(members=members, smoothing=1, means=(0,) * size, stds=(1,) * size)
        plain, places = self.tabulate(plain, max_cells)
        plain = plain.replace(smoothing=estimate_smoothing(places, self.outcomes))
        features = self.out_of_fold(plain, places)
        stds = np.maximum(features.std(axis=0), [*[MIN_MEAN_STD] * (size - 1), MIN_COUNT_STD])
        scaled = plain.replace(
            means=tuple(features.mean(axis=0).tolist()), stds=tuple(stds.tolist())
        )
        return self.with_table(scaled, places), places, float(np.mean(features[:, -1] > 0))

    def tabulate(self, statistic: Statistic, max_cells: int) -> tuple[Statistic, np.ndarray]:
        """Return the statistic with the commonest cells of these rows, and each row's place."""
        cells, codes = _factorize(self.encoding.cells(statistic.members, self.indices))
        counts = np.bincount(codes) * (cells > 0)
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(max_cells, (counts > 0).sum())])
        places = np.zeros(len(cells), np.intp)
        places[kept] = np.arange(1, len(kept) + 1)
        min_count = int(counts[kept].min()) if len(kept) else 1
        is_cut = len(kept) < np.count_nonzero(counts)
        packed = pack(cells[kept] if len(kept) else np.ones(1), "<u4")  # a table is never empty
        statistic = statistic.replace(packed_cells=packed, min_count=min_count if is_cut else 1)
        return statistic, places[codes]

    def with_table(self, statistic: Statistic, places: np.ndarray) -> Statistic:
        """Return the statistic with the features that all these rows give to each cell."""
        size = len(statistic.known) + 1
        counts, *sums = (np.bincount(places, x, size) for x in (None, *self._deviations))
        for totals in (counts, *sums):
            totals[0] = 0
        table = self._features(statistic, counts, sums, 1)
        return statistic.replace(packed_table=pack(table, "<f4"))

    def out_of_fold(self, statistic: Statistic, places: np.ndarray) -> np.ndarray:
        """Return each row's features, from the rows of the other folds."""
        slots = places * FOLDS + self.folds
        counts, *sums = (
            np.bincount(places, x).take(places) - np.bincount(slots, x).take(slots)
            for x in (None, *self._deviations)
        )
        is_seen = (places > 0) & (counts >= statistic.min_count)
        sums = [each * is_seen for each in sums]
        return self._features(statistic, counts * is_seen, sums, FOLDS / (FOLDS - 1))

    def _features(
        self, statistic: Statistic, counts: np.ndarray, sums: list[np.ndarray], count_scale: float
    ) -> np.ndarray:
        priors = np.array(self.encoding.priors)[:, None]
        means = priors + np.array(sums) / (counts + statistic.smoothing)
        if self.encoding.is_log_odds:
            means = means.clip(1e-6, 1 - 1e-6)
            means = np.log(means / (1 - means))
        features = np.vstack([means, np.log1p(counts * count_scale)])
        features -= np.array(statistic.means)[:, None]
        features /= np.array(statistic.stds)[:, None]
        return features.T


@dataclass(frozen=True)
class TargetEncoder:
    """Gives a table's inputs their statistics, from the `training` rows alone."""

    rows: Rows
    training: np.ndarray  # increasing
    groups: np.ndarray | None  # for all the rows
    latest: np.ndarray | None  # the last of the training rows, in a split by time
    seed: int
    earlier: Preprocessor | None = None  # of the run that a warm start takes weights from

    def fit(self, preprocessor: Preprocessor, keeps_earlier: bool = False) -> Preprocessor:
        """`keeps_earlier` says that the rows are new to the earlier run, and encoded as it did."""
        if preprocessor.window or not preprocessor.targets:
            return preprocessor
        inputs = {
            name: (keeps_earlier and self._frozen(name, each, preprocessor.targets[0]))
            or self._fit_input(name, each, preprocessor.targets[0])
            for name, each in preprocessor.inputs.items()
            if isinstance(each, ColumnsInput) and any(x.key_type for x in each.columns)
        }
        return preprocessor.replace(inputs=preprocessor.inputs | inputs)

    def _fit_input(self, name: str, fitted: ColumnsInput, target: Target) -> ColumnsInput:
        earlier = self._earlier_input(name, fitted)
        is_wanted = earlier.target_statistics if earlier else len(self.training) >= MIN_ROWS
        if not is_wanted or len(target.row_shape) > (0 if target.holds_indices else 1):
            return fitted
        columns = require_columns(self.rows.inputs[name], self.rows.file)
        values = take_rows(self.rows.targets[target.name], self.training)
        encoded = target.transform(values, self.rows.file)
        positions, is_log_odds = _choose_outcomes(target, encoded), bool(target.class_names)
        if not positions:
            return fitted
        if self.earlier and earlier and (old := earlier.target_statistics):
            names, own = self.earlier.targets[0].class_names, target.class_names
            is_named = names and max(old.outcomes) < len(names) and set(names) <= set(own)
            same = tuple(own.index(names[at]) for at in old.outcomes) if is_named else old.outcomes
            positions = _outcomes_like(same, positions)
        outcomes = _outcomes(encoded, positions)
        if earlier:
            chosen = list(map(tuple, earlier.target_encoded))
        else:
            sample, independent = self._sample(sum(bool(x.key_type) for x in fitted.columns))
            candidates = dict(_candidates(fitted, columns, self.training[sample]))
            chosen = select(candidates, outcomes[:, sample[:independent]])
        if not chosen:
            return fitted
        keyed, indices = {}, {}
        for at in sorted({at for members in chosen for at in members}):
            keys = fitted.columns[at].cell_keys(columns[at].take(self.training))
            keyed[at], indices[at] = _index_column(at, keys)
        encoding = TargetStatistics(
            keyed=tuple(keyed.values()),
            statistics=(),
            outcomes=positions,
            priors=tuple(outcomes.mean(axis=1).tolist()),
            is_log_odds=is_log_odds,
        )
        groups = None if self.groups is None else self.groups[self.training]
        folds = _assign_folds(len(self.training), groups, self.seed)
        labelled = _Labelled(encoding, list(indices.values()), outcomes, folds)
        max_cells = _max_cells(len(chosen), encoding)
        found = (labelled.fit(tuple(map([*keyed].index, x)), max_cells) for x in chosen)
        statistics = tuple(
            each for each, places, seen in found if earlier or self._recurs(places, seen)
        )
        if not statistics:
            return fitted
        return fitted.replace(target_statistics=encoding.replace(statistics=statistics))

    def _frozen(self, name: str, fitted: ColumnsInput, target: Target) -> ColumnsInput | None:
        """The earlier statistics know the categories that these rows lack, so they are kept."""
        earlier = self._earlier_input(name, fitted)
        if not (self.earlier and earlier and (encoding := earlier.target_statistics)):
            return None
        columns = [[(x.name, x.kind) for x in each.columns] for each in (earlier, fitted)]
        if columns[0] != columns[1] or self.earlier.targets[0].name != target.name:
            return None
        return fitted.replace(target_statistics=encoding.replace(is_frozen=True))

    def _earlier_input(self, name: str, fitted: ColumnsInput) -> ColumnsInput | None:
        """Return the input of a warm start's model, whose choice of columns its weights need."""
        found = self.earlier.inputs.get(name) if self.earlier else None
        if not isinstance(found, ColumnsInput):
            return None
        old, new = ([each.key_type for each in x.columns] for x in (found, fitted))
        return found if old == new or not found.target_statistics else None

    def _sample(self, columns: int) -> tuple[np.ndarray, int]:
        """Return shuffled indices into `training`, and how many of the first share no group."""
        order = np.random.default_rng((self.seed, SAMPLE_STREAM)).permutation(len(self.training))
        size = independent = int(
            np.clip(MAX_SAMPLE_CELLS // columns, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
        )
        if self.groups is not None and self.latest is None:  # by time, they are only periods
            firsts = np.unique(self.groups[self.training[order]], return_index=True)[1]
            order = np.append(order[np.sort(firsts)], np.delete(order, firsts))
            independent = len(firsts)
        return order[:size], independent

    def _recurs(self, places: np.ndarray, seen_fraction: float) -> bool:
        """Whether new rows will have known cells about as often as the training rows do."""
        if seen_fraction < MIN_SEEN_FRACTION or self.latest is None:
            return seen_fraction >= MIN_SEEN_FRACTION
        is_late = np.isin(self.training, self.latest, kind="table")
        was_seen = np.bincount(places, ~is_late) > 0
        was_seen[0] = False
        return bool(was_seen[places[is_late]].sum() >= is_late.sum() * seen_fraction / 2)


def cross_fit(preprocessor: Preprocessor, train: Split, seed: int) -> None:
    """Overwrite the statistics of the rows of `train` with those of the other folds."""
    for name, encoding in _encodings(preprocessor).items():
        rows, labelled = _labelled_rows(preprocessor, name, train, seed)
        values = train.inputs[name].values
        first = values.shape[1] - encoding.width
        for number, statistic in enumerate(encoding.statistics):
            places = encoding.table_rows(statistic, labelled.indices)
            span = encoding.span(number)
            values[rows, first + span.start : first + span.stop] = labelled.out_of_fold(
                statistic, places
            )


def with_statistics_of(
    preprocessor: Preprocessor, split: Split, seed: int, allocate: Allocate = np.empty
) -> tuple[Preprocessor, Split]:
    """Return a preprocessor with statistics over the rows of `split`, and those, cross-fitted.

    The other rows of its fields get the new statistics, as new rows would. The columns, smoothing
    and standardisation stay the same, and so do the arguments.
    """
    for name, encoding in _encodings(preprocessor).items():
        _, labelled = _labelled_rows(preprocessor, name, split, seed)
        max_cells = _max_cells(len(encoding.statistics), encoding)
        tables = (
            labelled.with_table(*labelled.tabulate(x, max_cells)) for x in encoding.statistics
        )
        refitted = encoding.replace(statistics=tuple(tables))
        fitted = preprocessor.inputs[name].replace(target_statistics=refitted)
        preprocessor = preprocessor.replace(inputs=preprocessor.inputs | {name: fitted})
        values = map_shards(split.inputs[name].values, partial(_encoded_anew, refitted, allocate))
        split = replace(split, inputs=split.inputs | {name: Field(values)})
    cross_fit(preprocessor, split, seed)
    return preprocessor, split


def _encoded_anew(encoding: TargetStatistics, allocate: Allocate, stored: np.ndarray) -> np.ndarray:
    values = allocate(stored.shape, stored.dtype.type)
    values[...] = stored
    indices = _stored_indices(encoding, values, np.arange(len(values)))
    values[:, -encoding.width :] = encoding.transform(indices)
    return values


def _encodings(preprocessor: Preprocessor) -> dict[str, TargetStatistics]:
    return {
        name: each.target_statistics
        for name, each in preprocessor.inputs.items()
        if isinstance(each, ColumnsInput)
        and each.target_statistics
        and not each.target_statistics.is_frozen
    }


def _labelled_rows(
    preprocessor: Preprocessor, name: str, split: Split, seed: int
) -> tuple[np.ndarray, _Labelled]:
    """Return a split's positions in increasing order, and the rows at them."""
    encoding, rows = _encodings(preprocessor)[name], np.sort(split.positions)
    indices = _stored_indices(encoding, split.inputs[name].values, rows)
    outcomes = _outcomes(split.targets[preprocessor.targets[0].name].at(rows), encoding.outcomes)
    folds = _assign_folds(len(rows), split.groups.at(rows) if split.groups else None, seed)
    return rows, _Labelled(encoding, indices, outcomes, folds)


def _stored_indices(
    encoding: TargetStatistics, values: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    return list(values[rows, -len(encoding.keyed) :].T.astype(np.int64, order="C"))


def _assign_folds(count: int, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Return each row's fold. The rows of a group share one."""
    codes = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    random = np.random.default_rng((seed, FOLD_STREAM))
    return np.asarray(random.permutation(codes.max() + 1)[codes] % FOLDS)


def _choose_outcomes(target: Target, encoded: np.ndarray) -> tuple[int, ...]:
    """Return the commonest classes, or one of only two; or the position of the first number."""
    if not target.class_names:
        return (0,)
    totals = np.bincount(encoded) if target.holds_indices else encoded.sum(axis=0, dtype=float)
    ranked = [
        at for at in np.argsort(-totals, kind="stable").tolist() if 0 < totals[at] < len(encoded)
    ]
    is_binary = target.holds_indices and len(ranked) == 2
    return (max(ranked),) if is_binary else tuple(ranked[:MAX_CLASSES])


def _outcomes_like(earlier: tuple[int, ...], own: tuple[int, ...]) -> tuple[int, ...]:
    """Return as many outcomes as a warm start's weights read, and the same ones if possible."""
    return earlier if set(earlier) <= set(own) else tuple(islice(cycle(own), len(earlier)))


def _outcomes(encoded: np.ndarray, positions: Sequence[int]) -> np.ndarray:
    if encoded.ndim == 1:
        return np.array([encoded == at for at in positions], np.float64)
    return np.array([encoded[:, at] for at in positions], np.float64).clip(-MAX_SCORE, MAX_SCORE)


def _candidates(
    fitted: ColumnsInput, columns: Sequence[Column], rows: np.ndarray
) -> Iterator[tuple[int, Candidate]]:
    """Yield the columns of labels, and those of many whole numbers, at these rows."""
    for at, encoder in enumerate(fitted.columns):
        is_ordered = encoder.key_type == "number"
        if not encoder.key_type or (
            is_ordered and (encoder.cell_keys(columns[at].take(rows[:PROBE_ROWS])) % 1 > 0).any()
        ):
            continue
        keys = encoder.cell_keys(columns[at].take(rows))
        values, codes = _factorize(np.where(_is_whole(keys), keys, MAX_KEY).astype(np.int64))
        if not is_ordered or len(values) >= MIN_VALUES:
            yield at, Candidate(codes, len(values), is_ordered)


def _index_column(at: int, keys: np.ndarray) -> tuple[KeyedColumn, np.ndarray]:
    """Return a column's commonest values, and each row's index among them."""
    is_whole = _is_whole(keys)
    values, codes = _factorize(keys[is_whole].astype(np.int64))
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_KEYS])
    places, indices = np.zeros(len(values), np.int64), np.zeros(len(keys), np.int64)
    places[kept] = np.arange(1, len(kept) + 1)
    indices[is_whole] = places[codes]
    known = values[kept] if len(kept) else np.zeros(1)
    return KeyedColumn(column=at, packed_keys=pack(known, "<f8")), indices


def _is_whole(keys: np.ndarray) -> np.ndarray:
    return np.asarray((np.floor(keys) == keys) & (np.abs(keys) <= MAX_KEY))


def _factorize(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct integers in order, and each one's index. A narrow range needs no sort."""
    if not len(numbers) or np.ptp(numbers) > max(MAX_DENSE_CELLS, 4 * len(numbers)):
        return np.unique(numbers, return_inverse=True)
    offsets = numbers - (low := numbers.min())
    is_present = np.bincount(offsets) > 0
    return np.flatnonzero(is_present) + low, (is_present.cumsum() - 1).take(offsets)


def _max_cells(count: int, encoding: TargetStatistics) -> int:
    return MAX_TABLE_VALUES // (count * (len(encoding.outcomes) + 2))
