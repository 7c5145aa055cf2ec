"""Which rows each of an ensemble's networks learns from, and which rows judge it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netcli.data import Dataset, Split
from netcli.data.folds import assign_folds
from netcli.data.memory import ENCODED_FRACTION, Allocator
from netcli.data.target_encoding import with_statistics_of
from netcli.errors import input_error
from netcli.readers.column import sample_indices
from netcli.spec import Config

MAX_KEPT_OUTPUTS = 2**23  # of a member; beyond this, a sample of the held-out rows judges it


@dataclass(frozen=True)
class EnsembleRows:
    """Every network's step is built for `whole`, so that those of a member share their kernels."""

    whole: Split  # all that a refit learns from
    training: list[Split]  # this and the next are by fold
    judging: list[Split]
    refitted: int  # how many rows of `whole` are validation or test rows

    @property
    def judged(self) -> Split:
        """The rows of all the folds, in the order of a member's outputs."""
        return self.judging[0].only(np.concatenate([each.positions for each in self.judging]))

    def mapped(self, change: Callable[[Split], Split]) -> "EnsembleRows":
        """Return the rows with `change` applied to each split."""
        training, judging = ([*map(change, each)] for each in (self.training, self.judging))
        return EnsembleRows(change(self.whole), training, judging, self.refitted)

    @staticmethod
    def of(config: Config, dataset: Dataset, output_size: int) -> "EnsembleRows":
        """`output_size` is the number of values that the model predicts for a row."""
        ensemble = config.spec.ensemble
        assert ensemble
        pool, stopping = dataset.train, dataset.stopping
        if not (whole := dataset.whole):
            if stopping and stopping is not dataset.validation:  # spare rows of a cross-validation
                pool = pool.joined(stopping)
            whole = pool
            for name, holdout in config.spec.data.holdouts.items():
                if isinstance(holdout, float) and name in dataset.splits:
                    whole = whole.joined(dataset.splits[name])
            pool = whole.only(pool.positions)

        if ensemble.folds == 1:
            if not stopping:
                place = config.document.place("ensemble", "folds")
                message = "with one fold, the members are judged on validation rows; there are none"
                raise input_error(message, place, help="set `data.validation`, or use more folds")
            training, judging = [pool.only(dataset.train.positions)], [stopping]
        else:
            training, judging = _folds(pool, dataset, config)
        most = max(1, MAX_KEPT_OUTPUTS // (output_size * len(judging)))
        judging = [x.only(x.positions[sample_indices(len(x), most)]) for x in judging]
        return EnsembleRows(whole, training, judging, len(whole) - len(pool))


def _folds(pool: Split, dataset: Dataset, config: Config) -> tuple[list[Split], list[Split]]:
    """Return each fold's training rows, and its own. Few groups or rows make fewer folds."""
    assert config.spec.ensemble
    seed, preprocessor = config.spec.seed, dataset.preprocessor
    allocate = Allocator(ENCODED_FRACTION)
    is_new, folds = ~_is_inherited(pool, dataset), np.full(len(pool), -1)
    if is_new.any():
        new = pool.only(pool.positions[is_new])
        folds[is_new] = assign_folds(new, dataset, config.spec.ensemble.folds, seed)
    if len(numbers := np.unique(folds[is_new])) < 2:
        place = config.document.key_place("ensemble")
        if is_new.all():
            raise input_error("there are too few training rows to divide into folds", place)
        raise input_error(
            "the weights in `init_from` may have learned the rows that the folds hold out",
            place,
            help="add rows that are new to them, or train without `init_from`",
        )
    training, judging = [], []
    for is_held in (folds == number for number in numbers):
        # Statistics that knew the fold's targets would let a network read them back.
        rows = pool.only(pool.positions[~is_held])
        training.append(with_statistics_of(preprocessor, rows, seed, allocate)[1])
        judging.append(training[-1].only(np.sort(pool.positions[is_held])))
    return training, judging


def _is_inherited(pool: Split, dataset: Dataset) -> np.ndarray:
    """Whether an earlier run learned each row or its group, or made the row up."""
    record, is_known = dataset.record, np.zeros(pool.source_rows, bool)
    if record.inherited is None and not record.rehearsal:
        return np.zeros(len(pool), bool)
    is_known[len(is_known) - record.rehearsed_rows :] = True
    if record.inherited is not None:
        is_known[: len(record.inherited)] = record.inherited
    flags = is_known[pool.positions]
    if pool.groups and not dataset.record.is_by_time:
        groups = pool.groups.at(pool.positions)
        flags = np.isin(groups, groups[flags])
    return np.asarray(flags)
