"""From a `data` section to encoded splits: to train on, or to score a stored run on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.data.cache import cache_entry, read_cached, write_cached
from netcli.data.dataset import Dataset, Field, Split
from netcli.data.dates import order_warnings, with_source_formats
from netcli.data.entities import entity_codes
from netcli.data.fingerprint import Fingerprint, digest_arrays
from netcli.data.kinds import kind_of
from netcli.data.memory import ENCODED_FRACTION, PARSED_FRACTION, Allocator
from netcli.data.overlap import (
    LoadedSplit,
    overlap_warnings,
    rows_seen,
    shared_group_warnings,
    without_seen,
)
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows, about_file
from netcli.data.schema import Schema
from netcli.data.seen import Seen
from netcli.data.shards import deal_out, encode_in_parts
from netcli.data.shift import fit_profiles, shift_warnings
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.sources.table_parts import reading_in_parts
from netcli.data.split_record import WHOLE, Parts, SplitRecord, in_source_order, parts_to_codes
from netcli.data.structure import Structure
from netcli.data.summary import (
    Line,
    describe_sources,
    describe_split,
)
from netcli.data.target_encoding import cross_fit
from netcli.data.training_source import (
    NO_PRECEDENT,
    RANDOM_STREAMS,
    Fitted,
    Precedent,
    TrainingSource,
)
from netcli.errors import InputError, Locate, counted, nowhere
from netcli.readers.folders import image_paths
from netcli.spec.data import DataSpec, Fold
from netcli.spec.sources import RandomSource, Source
from netcli.system.mapped import is_mapped
from netcli.system.ranks import SINGLE_PROCESS, Ranks
from netcli.system.remote import Remote
from netcli.system.threads import in_background


@dataclass(frozen=True)
class Loader(TrainingSource):
    """Encodes the training source's splits, and the other sources."""

    allocate: Allocator = field(default_factory=lambda: Allocator(ENCODED_FRACTION))
    images: list[Path] = field(default_factory=list)  # that it has read, outside the sources

    def load_fraction(
        self, rows: Rows, preprocessor: Preprocessor, record: SplitRecord, name: str
    ) -> LoadedSplit | None:
        """Return the part of the training source that is the split `name`, unless it is empty."""
        fitted, kind = self.as_trained(rows, preprocessor, record), kind_of(preprocessor)
        if (part := fitted.parts.get(name)) is None:
            return None
        rows, groups = fitted.rows, record.groups
        if kind.samples_are_rows:
            ordered = in_source_order(part)
            rows, part = rows.take(ordered), np.searchsorted(ordered, part)
            groups = None if groups is None else groups.take(ordered, mode="clip")
        splits, warnings = kind.make_splits(rows, preprocessor, {name: part}, self.allocate)
        loaded = LoadedSplit(_with_groups(splits[name], groups), rows, [*rows.warnings, *warnings])
        return self._checked_fraction(loaded, name, part, preprocessor, record.seen)

    def _checked_fraction(
        self,
        loaded: LoadedSplit,
        name: str,
        part: np.ndarray,
        preprocessor: Preprocessor,
        seen: Seen | None,
    ) -> LoadedSplit:
        """A split by time or by a given group takes no account of copies, so its scores must."""
        if not seen or (name != "test" and seen.run > 1 and not seen.is_inherited):
            return loaded
        if preprocessor.window and not seen.is_inherited:  # a series may really repeat itself
            return loaded
        if seen.run == 1 and self.data.split in (None, "random", "stratified"):
            return loaded
        return without_seen(loaded, name, preprocessor, seen, part)

    def seen_as_trained(self, rows: Rows, preprocessor: Preprocessor) -> Seen:
        """Work out what a run with no record of its split has seen."""
        fitted, source = self.as_trained(rows, preprocessor, SplitRecord()), self.data.validation
        given = (
            self.load_holdout(source, preprocessor, "validation")
            if isinstance(source, Source)
            else None
        )
        schema = Schema({}, [*preprocessor.targets] if rows.targets else [], ())
        structure = Structure(fitted.rows, schema, preprocessor.image_inputs)
        return rows_seen(structure, fitted.parts, given, preprocessor)

    def load_holdout(self, source: Source, preprocessor: Preprocessor, name: str) -> LoadedSplit:
        """Return all of another source as the split `name`."""
        locate, seed = partial(self.locate, name), (self.seed, RANDOM_STREAMS[name])
        reader = SourceReader(source, StoredSelector(preprocessor), self.data.root, locate, seed)
        remote = self.remote_for(kind_of(preprocessor))
        loaded = _load_other(reader, preprocessor, name, self.allocate, remote)
        self.images.extend(_listed_images(loaded.rows, preprocessor))
        return loaded

    def load(self, needs_target: bool, precedent: Precedent) -> Dataset:
        data = self.data
        rows = self.read_training(needs_target, is_new=not precedent.preprocessor)
        source_digest = in_background(rows.digest)
        if stored := precedent.preprocessor:
            fitted = self.as_trained(rows, stored, precedent.record or SplitRecord())
        else:
            fitted = self.fit(rows, precedent)
        fitted, own, skipped = self._encode(fitted)
        whole = own.pop(WHOLE, None)
        fitted = fitted if stored else _with_profiles(fitted, own["train"])
        rows, preprocessor, record = fitted.rows, fitted.preprocessor, fitted.record
        warnings = [*rows.warnings, *skipped, *fitted.warnings]

        given = {
            name: self.load_holdout(holdout, preprocessor, name)
            for name, holdout in data.holdouts.items()
            if isinstance(holdout, Source)
        }
        if structure := fitted.structure:
            seen = rows_seen(structure, fitted.parts, given.get("validation"), preprocessor)
            seen = seen.including(precedent.earlier.seen) if precedent.earlier else seen
            record = replace(record, seen=seen)
            warnings += overlap_warnings(structure, fitted.parts, data)
            if preprocessor.group != seen.entity:
                warnings += shared_group_warnings(
                    rows.take(fitted.parts["train"]), given, preprocessor.group
                )

        splits = {name: split for name, split in own.items() if name not in data.holdouts}
        notes: list[str] = []
        for name, holdout in data.holdouts.items():
            if name in given:
                loaded = without_seen(given[name], name, preprocessor, record.seen)
            elif name in own:
                loaded, part = LoadedSplit(own[name], rows, []), fitted.parts[name]
                loaded = self._checked_fraction(loaded, name, part, preprocessor, record.seen)
            else:
                warnings += [_too_few_warning(name, rows, precedent)] * bool(holdout)
                continue
            splits |= {name: loaded.split} if loaded.split else {}
            warnings, notes = warnings + loaded.warnings, [*notes, *loaded.notes]

        digests = _other_digests(fitted, own, given, data)
        summary = _summary(fitted, splits, given, data, is_split=len(own) > 1)
        summary += [("copies", note) for note in notes]
        splits = _with_shared_dtypes(splits)
        is_nested = isinstance(data.validation, Fold) and record.parts is not None
        return Dataset(
            splits["train"],
            splits.get("validation"),
            splits.get("test"),
            splits.get("stopping" if is_nested else "validation"),
            preprocessor,
            record,
            str(Fingerprint(source_digest(), digests)),
            summary,
            warnings,
            whole,
        )

    def _encode(self, fitted: Fitted) -> tuple[Fitted, dict[str, Split], list[str]]:
        """Return the samples of each part of the training source, with any warnings."""
        rows, parts, preprocessor = fitted.rows, dict(fitted.parts), fitted.preprocessor
        remote = self.remote_for(kind := kind_of(preprocessor))
        self.images.extend(_listed_images(rows, preprocessor))
        try:
            own, warnings = _make_splits(rows, preprocessor, parts, self.allocate, remote)
        except InputError:
            if "stopping" not in parts:
                raise
            # Too few rows for a window. The fold's last epoch counts, rather than its best.
            parts["train"] = np.sort(np.append(parts["train"], parts.pop("stopping")))
            record = replace(fitted.record, parts=parts_to_codes(parts, len(rows)))
            return self._encode(replace(fitted, parts=parts, record=record))
        own = {name: _with_groups(split, fitted.record.groups) for name, split in own.items()}
        cross_fit(preprocessor, own["train"], self.seed)
        if "weight" in rows.keys:
            weights = kind.sample_weights(rows, in_source_order(parts["train"]), preprocessor)
            for name in own.keys() & {"train", WHOLE}:
                own[name] = replace(own[name], weights=Field(weights))
        return fitted, own, warnings


def load_dataset(
    data: DataSpec,
    seed: int,
    locate: Locate = nowhere,
    needs_target: bool = True,
    precedent: Precedent = NO_PRECEDENT,
    ranks: Ranks = SINGLE_PROCESS,
) -> Dataset:
    """Read, split and encode the data. Fit a preprocessor, unless the `precedent` has one.

    With several `ranks`, the first makes every decision as one process would, and each of them
    ends up with its own part of the rows.
    """
    entry = None if precedent.earlier else cache_entry(data, seed, needs_target, ranks=ranks)
    cached = read_cached(entry, Remote(ranks)) if entry else None
    if cached := _agreed(cached if cached and _follows(cached, precedent) else None, ranks):
        return _with_cache_line(cached, f"reusing the rows in {entry}")
    stored = precedent.preprocessor.layout if precedent.preprocessor else None
    if ranks.count == 1:
        dataset = (loader := Loader(data, seed, locate, stored)).load(needs_target, precedent)
    else:
        loader = Loader(data, seed, locate, stored, remote := Remote(ranks))
        dataset = remote.lead(lambda: deal_out(remote, loader.load(needs_target, precedent)))
    splits = dataset.splits.values()
    fields = (x for split in splits for x in (*split.inputs.values(), *split.targets.values()))
    if not ranks.all_reduce_max(any(is_mapped(x.local_values) for x in fields)):
        return dataset
    is_new, cached = precedent == NO_PRECEDENT, None
    if entry and is_new and write_cached(entry, dataset, loader.images):
        cached = read_cached(entry, Remote(ranks), is_trusted=True)
    if cached := _agreed(cached, ranks):
        return _with_cache_line(cached, f"too large for memory, so the rows are kept in {entry}")
    return _with_cache_line(
        dataset, "too large for memory, so the rows are read from a scratch file"
    )


def _agreed(cached: Dataset | None, ranks: Ranks) -> Dataset | None:
    """Return `cached` only if every rank has found its part of the same dataset."""
    return cached if len(set(ranks.all_gather(cached and cached.fingerprint))) == 1 else None


def load_source(source: Source, preprocessor: Preprocessor) -> LoadedSplit:
    """Return every row of `source` that has its targets, encoded as the training rows were."""
    reader = SourceReader(source, StoredSelector(preprocessor), seed=(0, RANDOM_STREAMS["test"]))
    return _load_other(reader, preprocessor, "test", Allocator(ENCODED_FRACTION))


def split_digest(split: Split) -> str:
    """Digest the encoded rows, so that an unused column makes no difference."""
    arrays = [each.values for each in (*split.inputs.values(), *split.targets.values())]
    return digest_arrays(*arrays, split.positions)


def _load_other(
    reader: SourceReader,
    preprocessor: Preprocessor,
    name: str,
    allocate: Allocator,
    remote: Remote | None = None,
) -> LoadedSplit:
    kind = kind_of(preprocessor)
    reader = replace(
        reader, allocate=Allocator(PARSED_FRACTION), read_parts=reading_in_parts(remote)
    )
    rows = kind.read_new(reader, preprocessor)
    trained, preprocessor = preprocessor, with_source_formats(preprocessor, rows.columns)
    rows = rows.with_warnings(*order_warnings(trained, preprocessor))
    rows = kind.prepare(rows, preprocessor.targets, preprocessor)
    parts = {name: np.arange(len(rows))}
    splits, skipped = _make_splits(rows, preprocessor, parts, allocate, remote)
    split = splits[name]
    checks = shift_warnings(preprocessor, rows, split.input_values)
    for column in rows.named(preprocessor.group) if kind.samples_are_rows else ():
        split = _with_groups(split, entity_codes(column))
    return LoadedSplit(split, rows, [*rows.warnings, *skipped, *checks])


def _make_splits(
    rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocator, remote: Remote | None
) -> tuple[dict[str, Split], list[str]]:
    kind = kind_of(preprocessor)
    if not (sharded := encode_in_parts(remote, rows, preprocessor) if remote else {}):
        return kind.make_splits(rows, preprocessor, parts, allocate)
    others = {name: each for name, each in preprocessor.inputs.items() if name not in sharded}
    splits, warnings = kind.make_splits(rows, preprocessor.replace(inputs=others), parts, allocate)
    for key, split in splits.items():
        inputs = {name: sharded.get(name) or split.inputs[name] for name in preprocessor.inputs}
        splits[key] = replace(split, inputs=inputs)
    return splits, warnings


def _listed_images(rows: Rows, preprocessor: Preprocessor) -> Iterator[Path]:
    for name in preprocessor.image_inputs:
        for column in values if isinstance(values := rows.inputs[name], list) else ():
            paths = image_paths(column.file, column.factorize()[0])
            yield from (x for x in paths if ".." in x.parts or not x.is_relative_to(rows.file))


def _with_profiles(fitted: Fitted, train: Split) -> Fitted:
    training, groups = in_source_order(fitted.parts["train"]), fitted.record.groups
    profiles = fit_profiles(fitted.preprocessor, fitted.rows, train.input_values, training, groups)
    return replace(fitted, preprocessor=fitted.preprocessor.replace(profiles=profiles))


def _other_digests(
    fitted: Fitted, own: Mapping[str, Split], given: Mapping[str, LoadedSplit], data: DataSpec
) -> dict[str, str]:
    """Digest what the training source's own digest does not cover."""
    digests = {
        name: split_digest(loaded.split)
        for name, loaded in given.items()
        if not isinstance(data.holdouts[name], RandomSource)
    }
    if (images := fitted.preprocessor.image_inputs) and fitted.rows.layout:  # it has only paths
        pixels = (split.inputs[name].values for split in own.values() for name in images)
        digests["images"] = digest_arrays(*pixels)
    return digests


def _summary(
    fitted: Fitted,
    splits: Mapping[str, Split],
    given: Mapping[str, LoadedSplit],
    data: DataSpec,
    is_split: bool,
) -> list[Line]:
    rows, preprocessor, kind = fitted.rows, fitted.preprocessor, kind_of(fitted.preprocessor)
    files = {name: loaded.rows.file for name, loaded in given.items() if name in splits}
    decisions = [*rows.decisions]
    for other in (loaded.rows for loaded in given.values()):
        decisions += about_file(other.file, other.decisions)
    return [
        (
            "data",
            describe_sources(rows.file, kind.describe_size(rows, preprocessor), splits, files),
        ),
        *(describe_split(rows, data, fitted.record) if is_split else ()),
        *kind.summarise(rows, preprocessor),
        *fitted.decisions,
        *(("read", decision) for decision in decisions),
    ]


def _follows(dataset: Dataset, precedent: Precedent) -> bool:
    if precedent.preprocessor not in (None, dataset.preprocessor):
        return False
    ours, theirs = (x.to_arrays() for x in (dataset.record, precedent.record or dataset.record))
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[x], theirs[x]) for x in ours)


def _with_groups(split: Split, groups: np.ndarray | None) -> Split:
    return split if groups is None else replace(split, groups=Field(groups))


def _too_few_warning(name: str, rows: Rows, precedent: Precedent) -> str:
    if precedent.earlier:
        return f"too few rows are new to `init_from` to spare any for {name}"
    few = "groups" if "group" in rows.keys else counted(len(rows), "row")
    return f"{few} are too few to spare any for {name}"


def _with_cache_line(dataset: Dataset, text: str) -> Dataset:
    return replace(dataset, summary=[*dataset.summary, ("cache", text)])


def _with_shared_dtypes(splits: dict[str, Split]) -> dict[str, Split]:
    def shared(name: str, own: Field) -> Field:
        dtype = np.result_type(*(split.inputs[name].values for split in splits.values()))
        return replace(own, values=own.values.astype(dtype, copy=False))

    return {
        key: replace(split, inputs={name: shared(name, x) for name, x in split.inputs.items()})
        for key, split in splits.items()
    }
