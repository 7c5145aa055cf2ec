"""What a finished ensemble stores for `predict --interval` and `--explain`."""

from collections.abc import Sequence

import numpy as np

from netcli.backends import Arrays
from netcli.data import Split
from netcli.encoders import CategoricalTarget
from netcli.evaluation.conformal import Sample, can_bound, fit_conformal
from netcli.evaluation.out_of_fold import Outputs, OutputScorer, weighted_mean
from netcli.evaluation.summaries import (
    MAX_HELD_OUT_ROWS,
    MAX_OTHER_ROWS,
    background_arrays,
    some_rows,
    summarise_rows,
)
from netcli.graph import Array
from netcli.readers.column import sample_indices
from netcli.training.ensemble.members import Member, out_of_fold
from netcli.training.project import Project

MIN_REFITTED_ROWS = 20  # to show how much better the folds are together


def summarise(
    project: Project, members: Sequence[Member], scorer: OutputScorer, calibration: Arrays
) -> dict[str, Array]:
    rows, preprocessor = project.ensemble_rows, project.dataset.preprocessor
    arrays = background_arrays(project.dataset, project.config.spec.seed)
    if not (rows and (targets := [*filter(can_bound, scorer.scorer.targets)])):
        return arrays

    def samples(split: Split, outputs: Outputs) -> dict[str, Sample]:
        features = summarise_rows(preprocessor, split)
        found = OutputScorer.of(scorer.scorer.model, split).predictions(outputs, calibration)
        return {target.name: Sample(x, expected, features) for target, x, expected in found}

    kept = sample_indices(len(judged := rows.judged), MAX_HELD_OUT_ROWS)
    outputs = {name: x[kept] for name, x in out_of_fold(members).items()}
    held_out, refit = samples(judged.only(judged.positions[kept]), outputs), []
    is_refitted = any(each.refits for each in members)
    if preprocessor.histories:
        if is_refitted and (test := project.dataset.test):
            test = some_rows(test, MAX_HELD_OUT_ROWS, scorer.scorer)
            together = {name: x.mean(axis=0) for name, x in _outputs(members, test).items()}
            refit = [samples(test, together)]
    elif is_refitted and rows.refitted >= MIN_REFITTED_ROWS:
        pool, others = (
            some_rows(rows.whole.only(each), MAX_OTHER_ROWS, scorer.scorer)
            for each in np.split(rows.whole.positions, [-rows.refitted])
        )
        folds = _outputs(members, others)
        together = {name: x.mean(axis=0) for name, x in folds.items()}
        before, after = _outputs(members, pool), _outputs(members, pool, of_refits=True)
        for each in (each for each in targets if isinstance(each, CategoricalTarget)):
            old, new = (_confidence(each, x[each.name].mean(axis=0)) for x in (before, after))
            together[each.name] *= new / old
        apart = ({name: x[at] for name, x in folds.items()} for at in range(len(rows.training)))
        refit = [samples(others, each) for each in (together, *apart)]
    for target in targets:
        own = [each[target.name] for each in refit]
        arrays |= fit_conformal(target, held_out[target.name], refit=own)
    return arrays


def _outputs(members: Sequence[Member], split: Split, of_refits: bool = False) -> Outputs:
    """Return the members' weighted outputs by fold and row. The refits count as one fold."""
    weights = {each.name: each.record.weight for each in members if each.record.weight}
    outputs = {}
    for member in (each for each in members if each.name in weights):
        learners = (of_refits and member.refits) or member.learners
        own = member.predict([each.kept for each in learners], [split] * len(learners))
        own = {name: x.reshape(len(learners), len(split), -1) for name, x in own.items()}
        outputs[member.name] = {
            name: x.mean(axis=0, keepdims=True) if of_refits else x for name, x in own.items()
        }
    return weighted_mean(outputs, weights)


def _confidence(target: CategoricalTarget, outputs: Array) -> float:
    """A refit trains for longer than the folds, so it is more confident, right or wrong."""
    return float(np.abs(target.log_odds(outputs)).min(axis=1).mean()) or 1.0
