"""A `data` section to encoded splits, for training and for scoring later."""

from dataclasses import replace
from pathlib import Path

from netcli.datasets import cautions, records, texts
from netcli.datasets.dataset import Dataset, Split
from netcli.datasets.encoding import Encoding
from netcli.datasets.fingerprint import COLUMNS_PREFIX, Fingerprint, digest_split
from netcli.datasets.reading.files import MissingFileError, NeverInFileError
from netcli.datasets.reading.layout import Locate, nowhere
from netcli.datasets.reading.rows import Rows
from netcli.datasets.shelf import Shelf
from netcli.errors import Place, input_error
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source

DATA_HINT = "name the rows to score with `--data`"
RESTORE_HINT = f"restore the file, or {DATA_HINT}"


def load_dataset(data: DataSpec, seed: int, locate: Locate, needs_target: bool = True) -> Dataset:
    """Read and split the data, fit an encoding to the training rows, and encode every split."""
    if texts.is_text(data):
        return texts.load_text(data, locate)
    return records.load_records(data, seed, locate, needs_target)


def load_held_out(
    data: DataSpec, seed: int, encoding: Encoding, fingerprint: str
) -> tuple[str, Split, list[str]]:
    """A run's test split, or else its validation split: its name, its rows and any warnings."""
    try:
        return _find_held_out(data, seed, encoding, Fingerprint.parse(fingerprint))
    except MissingFileError as error:
        hint = DATA_HINT if isinstance(error, NeverInFileError) else RESTORE_HINT
        raise MissingFileError(replace(error.problems[0], help=hint)) from None


def load_source(source: Source, encoding: Encoding) -> tuple[Split, list[str]]:
    """Every row of `source` that has its targets, under a stored encoding, and any warnings."""
    _, split, warnings = load_new(source, encoding, Path(), 0, "test")
    return split, warnings


def _find_held_out(
    data: DataSpec, seed: int, encoding: Encoding, fingerprint: Fingerprint
) -> tuple[str, Split, list[str]]:
    for name, share in reversed(data.holdouts.items()):
        if isinstance(share, Source):
            file, split, warnings = load_new(share, encoding, data.root, seed, name)
            trained = fingerprint.others.get(name)
            if trained and trained != digest_split(split, encoding):
                warnings.append(cautions.about_changed_rows(name, file))
            return name, split, warnings
        if share and (found := find_share(data, seed, encoding, fingerprint, name)):
            return name, *found
    raise input_error(
        "this run has neither test nor validation rows",
        help=DATA_HINT,
    )


def load_new(
    source: Source, encoding: Encoding, root: Path, seed: int, name: str
) -> tuple[str, Split, list[str]]:
    if encoding.text:
        text = texts.read_text(source, root, nowhere)
        return text.file, texts.encode_text(text, encoding.text, name), []
    with Shelf() as shelf:
        return records.load_new(source, encoding, root, seed, name, nowhere, shelf)


def find_share(
    data: DataSpec, seed: int, encoding: Encoding, fingerprint: Fingerprint, name: str
) -> tuple[Split, list[str]] | None:
    def require_unchanged(file: str, found: str) -> None:
        if found != fingerprint.train:
            raise input_error(
                f"these data have changed since training, so the {name} rows cannot be found",
                Place(file),
                help=RESTORE_HINT,
            )

    if encoding.text:
        text = texts.read_text(data.train, data.root, nowhere)
        require_unchanged(text.file, text.fingerprint())
        return texts.text_share(text, encoding.text, data, name), []
    rows = records.read_training_source(data, seed, nowhere, bool(encoding.targets))
    former = None if fingerprint.train.startswith(COLUMNS_PREFIX) else rows.former_fingerprint
    require_unchanged(rows.file, (former or rows.fingerprint)())
    if not _are_encoded_by(rows, encoding):
        raise input_error(
            "this checkpoint is damaged: its encoders do not fit the columns that its config names",
            help=DATA_HINT,
        )
    with Shelf() as shelf:
        return records.rows_share(rows, encoding, data, seed, name, shelf)


def _are_encoded_by(rows: Rows, encoding: Encoding) -> bool:
    found, stored = rows.layout, encoding.layout
    if found and not (stored and (found.inputs, found.targets) == (stored.inputs, stored.targets)):
        return False
    targets = {target.name for target in encoding.targets}
    return list(rows.inputs) == list(encoding.inputs) and targets <= rows.targets.keys()
