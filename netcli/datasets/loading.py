"""A `data` section to encoded splits, for training and for scoring later."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.datasets import cautions
from netcli.datasets.dataset import Dataset, Split
from netcli.datasets.encoding import ClassTarget, Encoding
from netcli.datasets.files import MissingFileError
from netcli.datasets.fingerprint import Fingerprint, digest_arrays
from netcli.datasets.inputs import encode_inputs, fit_encoding
from netcli.datasets.layout import Locate, choose_layout, match_layout, nowhere
from netcli.datasets.sources import Reader, Rows
from netcli.datasets.splits import split_rows
from netcli.datasets.summary import describe_columns, summarise
from netcli.datasets.targets import (
    class_indices,
    encode_target,
    find_classes,
    fit_target,
    labelled_rows,
)
from netcli.errors import Place, counted, input_error
from netcli.spec.data import DataSpec, RandomSource, Source

Classes = tuple[str, ...] | None  # None for regression

RANDOM_STREAMS = {"train": 101, "validation": 102, "test": 103}
RESTORE_CURE = "restore the file, or name the rows to score with `--data`"


def load_dataset(data: DataSpec, seed: int, locate: Locate) -> Dataset:
    """Read and split the data, fit an encoding to the training rows, and encode every split."""
    rows = _read_training_source(data, seed, locate)
    is_random_classes = isinstance(data.train, RandomSource) and data.train.random.classes
    task = data.task or ("classification" if is_random_classes else None)
    classes = find_classes(rows.target, task)
    if classes is None and data.split == "stratified":
        raise input_error(
            "a stratified split needs classes, but the target is read as a number",
            locate("split"),
            help="use `split: random`, or set `task: classification`",
        )
    rows, warnings = _labelled(rows, classes)
    parts = _split(rows, classes, data, seed)
    target = fit_target(rows.target.take(parts["train"]), classes)
    encoding = fit_encoding(rows, parts["train"], target, data, locate)
    encoded = _encode(rows, encoding)

    if isinstance(target, ClassTarget):
        warnings += cautions.about_classes(target, encoded.targets)
    else:
        warnings += cautions.about_regression(rows.target, is_guessed=task is None)
    warnings += cautions.about_training(rows, parts["train"], encoding)

    splits = {"train": encoded.take(parts["train"])}
    files, digests = {}, {}
    for name, share in (("validation", data.validation), ("test", data.test)):
        if isinstance(share, Source):
            reader = _reader_for(encoding, data.root)
            other = reader.read(share, (seed, RANDOM_STREAMS[name]), partial(locate, name))
            splits[name], new_warnings = _encode_new(other, encoding)
            files[name] = other.file
            warnings += new_warnings
            if not isinstance(share, RandomSource):
                digests[name] = _digest(splits[name])
                is_same_file = Path(other.file).resolve() == Path(rows.file).resolve()
                if is_same_file or np.array_equal(splits[name].inputs, encoded.inputs):
                    warnings.append(cautions.about_reused_rows(name, other))
        elif share and len(parts[name]):
            splits[name] = encoded.take(parts[name])
        elif share:
            warnings.append(f"{counted(len(rows), 'row')} are too few to spare any for {name}")
    splits = _with_one_dtype(splits)

    return Dataset(
        train=splits["train"],
        validation=splits.get("validation"),
        test=splits.get("test"),
        encoding=encoding,
        fingerprint=str(Fingerprint(rows.fingerprint(), digests)),
        summary=summarise(rows, splits, files, encoding),
        columns=describe_columns(encoding),
        warnings=warnings,
    )


def load_held_out(
    data: DataSpec, seed: int, encoding: Encoding, fingerprint: str
) -> tuple[str, Split, list[str]]:
    """A run's test split, or else its validation split: its name, its rows and any warnings."""
    try:
        return _find_held_out(data, seed, encoding, Fingerprint.parse(fingerprint))
    except MissingFileError as error:
        raise MissingFileError(replace(error.problems[0], help=RESTORE_CURE)) from None


def load_source(source: Source, encoding: Encoding) -> tuple[Split, list[str]]:
    """Every row of `source` that has a target, under a stored encoding, and any warnings."""
    rows = _reader_for(encoding, Path()).read(source, (0, RANDOM_STREAMS["test"]), nowhere)
    return _encode_new(rows, encoding)


def _find_held_out(
    data: DataSpec, seed: int, encoding: Encoding, fingerprint: Fingerprint
) -> tuple[str, Split, list[str]]:
    for name, share in (("test", data.test), ("validation", data.validation)):
        if isinstance(share, Source):
            reader = _reader_for(encoding, data.root)
            rows = reader.read(share, (seed, RANDOM_STREAMS[name]), nowhere)
            split, warnings = _encode_new(rows, encoding)
            if name in fingerprint.held_out and fingerprint.held_out[name] != _digest(split):
                warnings.append(cautions.about_changed_rows(name, rows))
            return name, split, warnings
        if share:
            rows = _read_training_source(data, seed, nowhere)
            if rows.fingerprint() != fingerprint.train:
                raise input_error(
                    f"these data have changed since training, so the {name} rows cannot be found",
                    Place(rows.file),
                    help=RESTORE_CURE,
                )
            rows, warnings = _labelled(rows, _classes_of(encoding))
            if len(part := _split(rows, _classes_of(encoding), data, seed)[name]):
                return name, _encode(rows, encoding).take(part), warnings
    raise input_error(
        "this run has neither test nor validation rows",
        help="name the rows to score with `--data`",
    )


def _read_training_source(data: DataSpec, seed: int, locate: Locate) -> Rows:
    columns = (data.target, *(data.features or ()), *data.ignore)
    names = {column for column in columns if isinstance(column, str)}
    reader = Reader(data.root, data.missing, names, partial(choose_layout, data, locate))
    return reader.read(data.train, (seed, RANDOM_STREAMS["train"]), partial(locate, "train"))


def _reader_for(encoding: Encoding, root: Path) -> Reader:
    layout = encoding.layout
    names = {layout.header[layout.target]} if layout and layout.header else set()
    return Reader(root, encoding.missing, names, partial(match_layout, layout), encoding.labels)


def _classes_of(encoding: Encoding) -> Classes:
    return encoding.target.classes if isinstance(encoding.target, ClassTarget) else None


def _labelled(rows: Rows, classes: Classes) -> tuple[Rows, list[str]]:
    labelled = labelled_rows(rows.target, classes)
    warnings = [*rows.warnings, *cautions.about_unlabelled(rows, labelled)]
    return rows if len(labelled) == len(rows) else rows.take(labelled), warnings


def _split(rows: Rows, classes: Classes, data: DataSpec, seed: int) -> dict[str, np.ndarray]:
    # Test is dealt first, so that changing `validation` leaves the test rows as they are.
    shares = {"test": data.test, "validation": data.validation}
    fractions = {name: share for name, share in shares.items() if isinstance(share, float)}
    indices = class_indices(rows.target, classes) if classes else np.zeros(len(rows), dtype=int)
    return split_rows(indices, fractions, stratified=data.split != "random", seed=seed)


def _encode(rows: Rows, encoding: Encoding) -> Split:
    return Split(encode_inputs(rows, encoding), encode_target(rows.target, encoding.target))


def _encode_new(rows: Rows, encoding: Encoding) -> tuple[Split, list[str]]:
    rows, warnings = _labelled(rows, _classes_of(encoding))
    return _encode(rows, encoding), [*warnings, *cautions.about_new_rows(rows, encoding)]


def _digest(split: Split) -> str:
    """Of the rows as the model sees them, so that an unused column makes no difference."""
    return digest_arrays(split.inputs, split.targets)


def _with_one_dtype(splits: dict[str, Split]) -> dict[str, Split]:
    dtype = np.result_type(*(split.inputs for split in splits.values()))
    return {
        name: replace(split, inputs=split.inputs.astype(dtype, copy=False))
        for name, split in splits.items()
    }
