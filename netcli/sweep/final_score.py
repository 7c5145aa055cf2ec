"""The score of a sweep's winner, on rows that no trial was judged by."""

from dataclasses import replace
from pathlib import Path

from netcli.backends import Backend
from netcli.checkpoints.held_out import load_split
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.evaluation.evaluate import scorer_for
from netcli.evaluation.scoring import Score
from netcli.spec import Config
from netcli.training.project import with_folders_resolved

TEST_FRACTION = 0.2  # unless the config sets `data.test`


def final_score(run: Path, config: Config, backend: Backend) -> tuple[Score | None, list[str]]:
    """Score a trial on the test rows of `config`, and return any warnings too."""
    try:
        trained = TrainedModel.read(run).as_tested()
        loaded = load_split(
            replace(trained.checkpoint, config=with_folders_resolved(config)[0]), "test"
        )
    except InputError as error:  # the trials stand, even if this one's folder has been deleted
        return None, [f"there is no test score: {error.problems[0].message}"]
    if not loaded:
        return None, ["there are no test rows, and the best of many validation scores flatters"]
    scorer, weights = scorer_for(trained, loaded.split, backend)
    score = scorer.score(weights, loaded.split)
    return score, loaded.warnings + score.warnings("test")
