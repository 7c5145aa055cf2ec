"""Tables and arrays, from a `data` section to encoded splits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.datasets import cautions
from netcli.datasets.blocks import encode_in_blocks, row_blocks
from netcli.datasets.cache import Entry
from netcli.datasets.column import quoted
from netcli.datasets.columns.choosing import about_unread_dates, given_specs
from netcli.datasets.dataset import Dataset, Field, Split, position_dtype
from netcli.datasets.encoding import MAIN_INPUT, Encoding, Layout, Target, Window
from netcli.datasets.fingerprint import Fingerprint, digest_arrays, digest_split
from netcli.datasets.images.files import is_image_name
from netcli.datasets.inputs import fit_inputs, fitted_columns
from netcli.datasets.reading.layout import Choice, Locate, named_columns
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.sources import Reader
from netcli.datasets.series import as_series, carried_forward, with_time_format
from netcli.datasets.shelf import Shelf
from netcli.datasets.splits import deal
from netcli.datasets.summary import describe_columns, summarise
from netcli.datasets.targets import encode_target, fit_target, has_target, require_shape
from netcli.datasets.tasks import infer_targets, with_positive
from netcli.datasets.weights import row_weights
from netcli.datasets.windows import ahead, cut_windows
from netcli.errors import Place, counted, input_error, listed
from netcli.spec.data import DataSpec
from netcli.spec.sources import RandomSource, Source

RANDOM_STREAMS = {"train": 101, "validation": 102, "test": 103}


def load_records(data: DataSpec, seed: int, locate: Locate, needs_target: bool) -> Dataset:
    entry = Entry.of(data, seed, needs_target)
    if entry and (cached := entry.read()):
        return cached
    with Shelf() as shelf:
        dataset = _load(data, seed, locate, needs_target, shelf)
        if not shelf.has_file:
            return dataset
        note = "too large for memory, so the rows are read from a scratch file"
        # The cache would not notice a change to an image file.
        has_images = any(fitted.kind == "image" for fitted in dataset.encoding.inputs.values())
        if entry and not has_images and entry.write(dataset, shelf):
            note = f"too large for memory, so the rows are kept in {entry.path}"
    return replace(dataset, summary=[*dataset.summary, ("cache", note)])


def _load(data: DataSpec, seed: int, locate: Locate, needs_target: bool, shelf: Shelf) -> Dataset:
    rows = read_training_source(data, seed, locate, needs_target)
    if rows.targets and Path(rows.file).is_dir():  # folders are classes, whatever their names
        data = data.model_copy(update={"task": data.task or "classification"})
    targets = infer_targets(rows, data, locate)
    rows = prepared(rows, targets, is_series=data.window is not None)
    parts = deal(rows, targets, data, seed)
    training = np.sort(parts["train"])  # a column is read far faster in its own order
    encoding = _fit(rows, training, targets, data, locate)
    shares, skipped = _encode(rows, encoding, parts, shelf)
    warnings = [*rows.warnings, *skipped]
    columns = fitted_columns(rows, encoding)
    warnings += about_unread_dates(columns, training, given_specs(rows, data))
    warnings += cautions.about_training(rows, training, encoding, data)

    weights = _weights(rows, training, encoding)
    splits = {"train": replace(shares["train"], weights=weights)}
    files, digests = {}, {}
    for name, share in data.holdouts.items():
        if isinstance(share, Source):
            where = partial(locate, name)
            file, split, new_warnings = load_new(
                share, encoding, data.root, seed, name, where, shelf
            )
            splits[name], files[name] = split, file
            warnings += new_warnings
            if not isinstance(share, RandomSource):
                digests[name] = digest_split(split, encoding)
                if _is_reused(split, file, shares["train"], rows.file):
                    warnings.append(cautions.about_reused_rows(name, file))
        elif name in shares:
            splits[name] = shares[name]
        elif share:
            few = "groups" if "group" in rows.keys else counted(len(rows), "row")
            warnings.append(f"{few} are too few to spare any for {name}")
    images = [name for name, fitted in encoding.inputs.items() if fitted.kind == "image"]
    if images and rows.layout:  # a table's own digest is of their paths alone
        pixels = [split.inputs[name].values for split in shares.values() for name in images]
        digests["images"] = digest_arrays(*pixels)
    splits = _with_shared_dtypes(splits)

    return Dataset(
        train=splits["train"],
        validation=splits.get("validation"),
        test=splits.get("test"),
        encoding=encoding,
        fingerprint=str(Fingerprint(rows.fingerprint(), digests)),
        summary=summarise(rows, splits, files, encoding, data),
        columns=describe_columns(encoding),
        warnings=warnings,
    )


def read_training_source(data: DataSpec, seed: int, locate: Locate, needs_target: bool) -> Rows:
    reader = Reader(data.root, data.missing, Choice(data, locate, needs_target))
    return reader.read(data.train, (seed, RANDOM_STREAMS["train"]), partial(locate, "train"))


def rows_share(
    rows: Rows, encoding: Encoding, data: DataSpec, seed: int, name: str, shelf: Shelf
) -> tuple[Split, list[str]] | None:
    """The fraction of the training source that is the split `name`, unless it has no rows."""
    rows = prepared(rows, encoding.targets, is_series=encoding.window is not None)
    if (part := deal(rows, encoding.targets, data, seed).get(name)) is None:
        return None
    if not encoding.window:  # the other rows need no encoding
        ordered = np.sort(part)
        rows, part = rows.take(ordered), np.searchsorted(ordered, part)
    splits, skipped = _encode(rows, encoding, {name: part}, shelf)
    return splits[name], [*rows.warnings, *skipped]


def load_new(
    source: Source,
    encoding: Encoding,
    root: Path,
    seed: int,
    name: str,
    locate: Locate,
    shelf: Shelf,
) -> tuple[str, Split, list[str]]:
    """All of another source as the split `name`: its file, its rows and any warnings."""
    reader = Reader(root, encoding.missing, Match(encoding), encoding.labels)
    rows = as_trained(reader.read(source, (seed, RANDOM_STREAMS[name]), locate), encoding)
    rows = prepared(rows, encoding.targets, encoding.window is not None, trained=encoding.window)
    splits, skipped = _encode(rows, encoding, {name: np.arange(len(rows))}, shelf)
    warnings = [*rows.warnings, *skipped, *cautions.about_new_rows(rows, encoding)]
    return rows.file, splits[name], warnings


def as_trained(rows: Rows, encoding: Encoding, is_labelled: bool = True) -> Rows:
    """The rows under the trained names, which a folder or a pair of arrays lacks."""
    names = [target.name for target in encoding.targets] if is_labelled else []
    if Path(rows.file).is_dir() or is_image_name(rows.file):
        if [fitted.kind for fitted in encoding.inputs.values()] != ["image"]:
            raise input_error(
                "these rows are images alone, but the training data were not",
                Place(rows.file),
                help="give a file in the training data's form",
            )
        rows = replace(rows, inputs=dict(zip(encoding.inputs, rows.inputs.values(), strict=True)))
    if list(rows.inputs) != list(encoding.inputs) or len(rows.targets) < len(names):
        raise input_error(
            f"these rows have one input{' and one target' if names else ''}, but the training "
            f"data had {listed(map(quoted, [*encoding.inputs, *names]))}",
            Place(rows.file),
            help="give them in the training data's form",
        )
    return replace(rows, targets=dict(zip(names, rows.targets.values(), strict=False)))


def _weights(rows: Rows, training: np.ndarray, encoding: Encoding) -> Field | None:
    """A window counts as much as the row of its last target."""
    if (weights := row_weights(rows, training)) is None:
        return None
    if encoding.window:
        return Field(weights[ahead(len(rows), encoding.window.reach - 1)])
    return Field(weights)


def prepared(
    rows: Rows, targets: Sequence[Target], is_series: bool, trained: Window | None = None
) -> Rows:
    """A series keeps all its rows, for their past values; other rows need every target."""
    if is_series:
        return carried_forward(as_series(rows, trained))
    is_labelled = np.ones(len(rows), dtype=bool)
    for target in targets:
        is_labelled &= has_target(rows.targets[target.name], target, rows.file)
    if not is_labelled.any():
        raise input_error("no row has a value for every target", Place(rows.file))
    if not is_labelled.all():
        warning = cautions.about_unlabelled(rows, is_labelled)
        rows = rows.take(np.flatnonzero(is_labelled)).warned(warning)
    return with_time_format(rows)


def _fit(
    rows: Rows, training: np.ndarray, targets: Sequence[Target], data: DataSpec, locate: Locate
) -> Encoding:
    fitted = [
        fit_target(rows.targets[target.name], training, target, rows.file) for target in targets
    ]
    window = None
    if data.window:
        horizons = data.window.horizon if targets else ()
        window = Window(
            length=data.window.length, horizons=horizons, stride=data.window.stride, step=rows.step
        )
    inputs = fit_inputs(rows, training, data, locate)
    return Encoding(
        inputs=inputs,
        targets=with_positive(fitted, data.positive, locate("positive")),
        window=window,
        layout=rows.layout or _layout_beside_arrays(rows, inputs[MAIN_INPUT].shape, data, locate),
        missing=data.missing,
        labels=rows.labels,
    )


def _layout_beside_arrays(
    rows: Rows, shape: tuple[int, ...], data: DataSpec, locate: Locate
) -> Layout | None:
    """Arrays need no `target`, but a position says where it is in tables scored beside them."""
    for (key, *_), column in named_columns(data).items():
        if key != "target" or isinstance(column, str) or not rows.targets:
            raise input_error(
                f"`{key}` chooses among a table's columns, but {rows.file} gives arrays",
                locate(key),
                help=f"remove `{key}`",
            )
    if not data.targets:
        return None
    width = math.prod(shape) + len(data.targets)
    return Choice(data, locate, needs_target=True).of_table(rows.file, None, width)


def _encode(
    rows: Rows, encoding: Encoding, parts: dict[str, np.ndarray], shelf: Shelf
) -> tuple[dict[str, Split], list[str]]:
    if encoding.window:
        return cut_windows(rows, encoding, encoding.window, parts, shelf)
    inputs = {
        name: Field(encode_in_blocks(rows.inputs[name], fitted, rows.file, shelf))
        for name, fitted in encoding.inputs.items()
    }
    targets = {
        target.name: Field(encode_target(rows.targets[target.name], target, rows.file))
        for target in encoding.targets
    }
    for target in encoding.targets:
        require_shape(targets[target.name].values.shape[1:], target, rows.file)
    whole = Split(inputs, targets, np.arange(len(rows), dtype=position_dtype(len(rows))))
    return {name: whole.only(part) for name, part in parts.items()}, []


def _is_reused(split: Split, file: str, training: Split, training_file: str) -> bool:
    """The fields of `training` hold every row of its file."""

    def is_same(first: np.ndarray, second: np.ndarray) -> bool:
        blocks = row_blocks(len(first), first[0].size)
        return len(first) == len(second) and all(
            np.array_equal(first[b], second[b]) for b in blocks
        )

    return Path(file).resolve() == Path(training_file).resolve() or all(
        is_same(field.values, training.inputs[name].values) for name, field in split.inputs.items()
    )


def _with_shared_dtypes(splits: dict[str, Split]) -> dict[str, Split]:
    def shared(name: str, field: Field) -> Field:
        dtype = np.result_type(*(split.inputs[name].values for split in splits.values()))
        return replace(field, values=field.values.astype(dtype, copy=False))

    return {
        key: replace(split, inputs={name: shared(name, f) for name, f in split.inputs.items()})
        for key, split in splits.items()
    }
