"""From an ensemble's members to its checkpoint."""

import math
from collections.abc import Mapping, Sequence

from netcli.checkpoints.checkpoint import Checkpoint, PartialEpoch
from netcli.checkpoints.ensemble import EnsembleRecord
from netcli.data import Preprocessor
from netcli.graph import Array
from netcli.system.streamed import ShardedArray
from netcli.training.ensemble.members import Member
from netcli.training.project import Project


def record_so_far(project: Project, members: Sequence[Member]) -> EnsembleRecord:
    """Return an unfinished ensemble, which predicts with its best member alone."""

    def score(member: Member) -> float:
        value = member.record.score
        return math.inf if value is None else project.monitor.signed(value)

    leader = min(members, key=score)
    records = {
        x.name: x.record.model_copy(update={"weight": float(x is leader), "refits": ()})
        for x in members
    }
    return EnsembleRecord(members=records, folds=len(leader.learners))


def final_record(
    project: Project, members: Sequence[Member], refitted: Preprocessor
) -> EnsembleRecord:
    """Return the finished ensemble. `refitted` encodes the rows for any refitted networks."""
    assert project.ensemble_rows
    rows = project.ensemble_rows.refitted * any(each.record.refits for each in members)
    tested = project.dataset.preprocessor
    return EnsembleRecord(
        members={each.name: each.record for each in members},
        folds=len(members[0].learners),
        is_finished=True,
        refitted_rows=rows,
        tested_encoders=tested if rows and refitted is not tested else None,
    )


def checkpoint_of(
    project: Project,
    record: EnsembleRecord,
    arrays: Mapping[str, Array | ShardedArray],
    refitted: Preprocessor,
    steps: int,
    checks: int,
) -> Checkpoint:
    dataset = project.dataset
    return Checkpoint(
        {},
        project.config,
        refitted if record.tested_encoders else dataset.preprocessor,
        dataset.record,
        dataset.fingerprint,
        project.training.batching.batch_size,
        steps,
        checks,
        PartialEpoch(),
        ensemble=record,
    ).with_arrays({**project.frozen.weights, **arrays})
