"""What a finished ensemble stores for `predict --interval` and `--explain`."""

from collections.abc import Sequence

import numpy as np

from netcli.backends import Arrays
from netcli.data import Split
from netcli.evaluation.conformal import Sample, can_bound, fit_conformal
from netcli.evaluation.out_of_fold import Outputs, OutputScorer
from netcli.evaluation.summaries import (
    MAX_HELD_OUT_ROWS,
    MAX_OTHER_ROWS,
    background_arrays,
    some_rows,
    summarise_rows,
)
from netcli.graph import Array
from netcli.readers.column import sample_indices
from netcli.training.ensemble.members import Member, averaged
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
    outputs = {name: x[kept] for name, x in averaged(members).items()}
    held_out, folds = samples(judged.only(judged.positions[kept]), outputs), []
    is_refitted = rows.refitted >= MIN_REFITTED_ROWS and any(each.refits for each in members)
    if is_refitted and (count := len(rows.training)) > 1:
        refitted = rows.whole.only(rows.whole.positions[-rows.refitted :])
        refitted = some_rows(refitted, MAX_OTHER_ROWS, scorer.scorer)
        outputs = averaged(members, [each.only(refitted.positions) for each in rows.training])
        by_fold = zip(*(np.split(x, count) for x in outputs.values()), strict=True)
        folds = [samples(refitted, dict(zip(outputs, own, strict=True))) for own in by_fold]
    for target in targets:
        own = [each[target.name] for each in folds]
        arrays |= fit_conformal(target, held_out[target.name], folds=own)
    return arrays
