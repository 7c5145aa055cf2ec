"""Which rows each of an ensemble's networks learns from, and which rows judge it."""

from dataclasses import dataclass

import numpy as np

from netcli.data import Dataset, Split
from netcli.data.folds import assign_folds
from netcli.data.joining import join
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

    @staticmethod
    def of(config: Config, dataset: Dataset, output_size: int) -> "EnsembleRows":
        """`output_size` is the number of values that the model predicts for a row."""
        ensemble = config.spec.ensemble
        assert ensemble
        whole, stopping = dataset.train, dataset.stopping
        if stopping and stopping is not dataset.validation:  # spare rows of a cross-validation
            whole = join(whole, stopping)
        pool = whole.positions
        for name, holdout in config.spec.data.holdouts.items():
            if ensemble.refit and isinstance(holdout, float) and name in dataset.splits:
                whole = join(whole, dataset.splits[name])

        place = config.document.place("ensemble", "folds")
        if ensemble.folds == 1:
            if not stopping:
                message = "with one fold, the members are judged on validation rows; there are none"
                raise input_error(message, place, help="set `data.validation`, or use more folds")
            training, judging = [whole.only(dataset.train.positions)], [stopping]
        else:
            seed = config.spec.seed
            folds = assign_folds(whole.only(pool), dataset.preprocessor, ensemble.folds, seed)
            if len(np.unique(folds)) < ensemble.folds:
                units = "groups" if whole.groups else "rows"
                message = f"there are too few different {units} for {ensemble.folds} folds"
                raise input_error(message, place, help="use fewer folds")
            training = [whole.only(pool[folds != at]) for at in range(ensemble.folds)]
            judging = [whole.only(np.sort(pool[folds == at])) for at in range(ensemble.folds)]
        most = max(1, MAX_KEPT_OUTPUTS // (output_size * len(judging)))
        judging = [x.only(x.positions[sample_indices(len(x), most)]) for x in judging]
        return EnsembleRows(whole, training, judging, len(whole) - len(pool))
