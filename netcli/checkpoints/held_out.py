"""A stored run's validation or test rows again, checked against the run's fingerprint."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.migrations import is_same_source, is_same_split
from netcli.data import Dataset
from netcli.data.fingerprint import Fingerprint
from netcli.data.loading import Loader
from netcli.data.overlap import LoadedSplit, without_seen
from netcli.data.seen import Seen
from netcli.data.sources.reading import NeverInFileError
from netcli.errors import InputError, Place, input_error
from netcli.readers.files import MissingFileError
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source

DATA_HINT = "name the rows to score with `--data`"
RESTORE_HINT = f"restore the file, or {DATA_HINT}"


def load_held_out(checkpoint: Checkpoint) -> tuple[str, LoadedSplit]:
    """Return the run's test split, or else its validation split, with its name."""
    try:
        for name in ("test", "validation"):
            if loaded := load_split(checkpoint, name):
                return name, loaded
    except MissingFileError as error:
        hint = DATA_HINT if isinstance(error, NeverInFileError) else RESTORE_HINT
        raise MissingFileError(replace(error.problems[0], help=hint)) from None
    raise input_error("this run has neither test nor validation rows to score", help=DATA_HINT)


def load_split(checkpoint: Checkpoint, name: str) -> LoadedSplit | None:
    """Return the split `name`, if the run has one. It has a warning if its own file has changed."""
    spec, preprocessor = checkpoint.config.spec, checkpoint.preprocessor
    loader = Loader(spec.data, spec.seed, stored=preprocessor.layout)
    stored = Fingerprint.parse(checkpoint.fingerprint)
    if not (holdout := spec.data.holdouts[name]):
        return None
    if isinstance(holdout, Source):
        loaded = loader.load_holdout(holdout, preprocessor, name)
        digest = stored.others.get(name)
        is_same = not digest or is_same_split(digest, loaded.split, preprocessor)
        loaded = without_seen(loaded, name, preprocessor, checkpoint.record.seen)
        if is_same or not loaded.split:
            return loaded if loaded.split else None
        warning = (
            f"{Path(loaded.rows.file).name} has changed since training, so these are not the "
            f"{name} rows that the run scored"
        )
        return replace(loaded, warnings=[*loaded.warnings, warning], change=warning)
    rows = loader.read_training(needs_target=bool(preprocessor.targets))
    if not is_same_source(stored.train, rows.digest(), spec.data):
        message = f"these data have changed since training, so the {name} rows cannot be found"
        raise input_error(message, Place(rows.file), help=RESTORE_HINT)
    fraction = loader.load_fraction(rows, preprocessor, checkpoint.record, name)
    return fraction if fraction and fraction.split else None


def seen_by(checkpoint: Checkpoint) -> Seen | None:
    """Return the rows that a run has seen. If it did not record them, its data must be at hand."""
    if seen := checkpoint.record.seen:
        return seen.after_refit() if checkpoint.refitted_rows else seen
    spec, preprocessor = checkpoint.config.spec, checkpoint.preprocessor
    loader = Loader(spec.data, spec.seed, stored=preprocessor.layout)
    with suppress(InputError):
        rows = loader.read_training(needs_target=bool(preprocessor.targets))
        if is_same_source(
            Fingerprint.parse(checkpoint.fingerprint).train, rows.digest(), spec.data
        ):
            return loader.seen_as_trained(rows, preprocessor)
    return None


def has_other_source(saved: Checkpoint, data: DataSpec, seed: int) -> bool:
    """Whether the training source differs from the one in a checkpoint's fingerprint."""
    loader = Loader(data, seed, stored=saved.preprocessor.layout)
    rows = loader.read_training(needs_target=bool(data.targets))
    return not is_same_source(Fingerprint.parse(saved.fingerprint).train, rows.digest(), data)


def changed_source(fingerprint: str, dataset: Dataset, data: DataSpec) -> str | None:
    """Name the first part of a stored fingerprint that `dataset` does not match, if any."""
    stored, present = map(Fingerprint.parse, (fingerprint, dataset.fingerprint))
    if not is_same_source(stored.train, present.train, data):
        return "train"
    for name, digest in stored.others.items():
        split = dataset.splits.get(name)
        if present.others.get(name) != digest and not (
            split and is_same_split(digest, split, dataset.preprocessor)
        ):
            return name
    return None
