"""From a `data` section to encoded splits: to train on, or to score a stored run on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from netcli.data.cache import cache_entry, read_cached, write_cached
from netcli.data.dataset import Dataset, Field, Split
from netcli.data.dates import order_warnings, with_source_formats
from netcli.data.fingerprint import Fingerprint, digest_arrays
from netcli.data.fitting import Fitter
from netcli.data.kinds import kind_for, kind_of
from netcli.data.layout import Layout
from netcli.data.memory import ENCODED_FRACTION, PARSED_FRACTION, Allocator
from netcli.data.overlap import EarlierRun, LoadedSplit, overlap_warnings, rows_seen, without_seen
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows, about_file
from netcli.data.schema import Schema
from netcli.data.seen import Seen
from netcli.data.sources.config_selector import ConfigSelector
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.split_choice import SplitChooser
from netcli.data.split_record import Parts, SplitRecord, codes_to_parts, parts_to_codes
from netcli.data.splits import split_source
from netcli.data.structure import Structure
from netcli.data.summary import (
    Line,
    describe_decisions,
    describe_readings,
    describe_sources,
    describe_split,
)
from netcli.encoders import Target
from netcli.encoders.warnings import WarningTotals
from netcli.errors import InputError, Locate, Place, counted, input_error, nowhere, quoted
from netcli.spec.data import DataSpec, Fold
from netcli.spec.sources import RandomSource, Source
from netcli.system.threads import in_background

RANDOM_STREAMS = {"train": 101, "validation": 102, "test": 103}


@dataclass(frozen=True)
class Precedent:
    """What other runs have settled for this one."""

    preprocessor: Preprocessor | None = None  # of a run that has started
    record: SplitRecord | None = None  # of that run, or of one whose split this must share
    earlier: EarlierRun | None = None


NO_PRECEDENT = Precedent()


@dataclass(frozen=True)
class _Fitted:
    """The training source, split and with its preprocessor."""

    rows: Rows
    parts: Parts
    preprocessor: Preprocessor
    record: SplitRecord
    structure: Structure | None = None  # this and the rest only for a new run
    warnings: Sequence[str] = ()
    decisions: Sequence[Line] = ()


@dataclass(frozen=True)
class Loader:
    """Reads, splits and encodes a config's sources. `locate` finds a key of its `data` section."""

    data: DataSpec
    seed: int
    locate: Locate = nowhere
    allocate: Allocator = field(default_factory=lambda: Allocator(ENCODED_FRACTION))
    stored: Layout | None = None  # a stored run's, whose rules then read the training source

    def read_training(
        self, needs_target: bool, reread: Sequence[int] = (), is_new: bool = False
    ) -> Rows:
        reader = SourceReader(
            self.data.train,
            ConfigSelector(self.data, self.locate, needs_target, reread, is_new, self.stored),
            self.data.root,
            partial(self.locate, "train"),
            (self.seed, RANDOM_STREAMS["train"]),
            Allocator(PARSED_FRACTION),
        )
        return kind_for(self.data).read_training(reader, self.data)

    def _with_spelling(self, rows: Rows, positions: tuple[int, ...]) -> Rows:
        """Read the training source again, with these columns as text. Its digest stays the same."""
        if not positions:
            return rows
        again = self.read_training(bool(rows.targets), positions)
        assert again.layout
        return replace(again, digest=rows.digest, layout=again.layout.replace(reread=positions))

    def _as_trained(self, rows: Rows, preprocessor: Preprocessor, record: SplitRecord) -> _Fitted:
        """Prepare and split the training source as the run that fitted `preprocessor` did."""
        if not _can_encode(preprocessor, rows):
            raise input_error(
                "this checkpoint is damaged: its encoders do not fit the columns that its config "
                "names"
            )
        if rows.layout and (stored := preprocessor.layout):
            for old, new in zip(
                *(x.names(stored.used) for x in (stored, rows.layout)), strict=True
            ):
                if old != new:
                    message = f"the column {quoted(old)} has become {quoted(new)} since training"
                    raise input_error(message, Place(rows.file), help="restore its name")
            rows = preprocessor.clean(
                self._with_spelling(rows, stored.reread)
                .restricted_to(stored)
                .with_missing(preprocessor.missing)
            )
        kind, targets = kind_of(preprocessor), preprocessor.targets if rows.targets else ()
        rows = kind.prepare(rows, targets, None)
        return _Fitted(rows, self._recorded_parts(rows, targets, record), preprocessor, record)

    def _recorded_parts(self, rows: Rows, targets: Sequence[Target], record: SplitRecord) -> Parts:
        if record.parts is None:
            return split_source(rows, targets, self.data, self.seed, kind_for(self.data).is_ordered)
        if len(record.parts) != len(rows) or "train" not in (parts := codes_to_parts(record.parts)):
            raise input_error("these are not the rows that the run split", Place(rows.file))
        return parts

    def _fit(self, rows: Rows, precedent: Precedent) -> _Fitted:
        """Infer the schema, choose the split, and fit a preprocessor to the training rows."""
        data, kind = self.data, kind_for(self.data)
        schema = kind.infer_schema(rows, data, self.locate)
        rows = self._with_spelling(rows, schema.lacking_spelling(rows))
        rows = kind.prepare(schema.apply(rows), schema.targets, None)
        structure = Structure(rows, schema, schema.image_inputs(rows))
        if not data.split and not kind.is_ordered:
            structure = structure.with_entity_and_drift()
        rows, schema = structure.rows, structure.schema
        if record := precedent.record:
            parts = self._recorded_parts(rows, schema.targets, record)
        else:
            found = precedent.earlier.find(rows, data) if precedent.earlier else None
            parts, record = SplitChooser(
                structure, data, self.seed, kind.is_ordered, found
            ).choose()
        preprocessor, warnings = kind.fit(
            Fitter(rows, np.sort(parts["train"]), schema, data, self.locate)
        )
        decisions = [*describe_decisions(schema, data)]
        decisions += describe_readings(rows, preprocessor, schema, data)
        return _Fitted(rows, parts, preprocessor, record, structure, warnings, decisions)

    def load_fraction(
        self, rows: Rows, preprocessor: Preprocessor, record: SplitRecord, name: str
    ) -> LoadedSplit | None:
        """Return the part of the training source that is the split `name`, unless it is empty."""
        fitted, kind = self._as_trained(rows, preprocessor, record), kind_of(preprocessor)
        if (part := fitted.parts.get(name)) is None:
            return None
        rows, groups = fitted.rows, record.groups
        if kind.samples_are_rows:
            ordered = np.sort(part)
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
        """A split by time or by a given group takes no account of copies, so its test rows must."""
        if name != "test" or not seen:
            return loaded
        if preprocessor.window and not seen.is_inherited:  # a series may really repeat itself
            return loaded
        if seen.run == 1 and self.data.split in (None, "random", "stratified"):
            return loaded
        return without_seen(loaded, name, preprocessor, seen, part)

    def seen_as_trained(self, rows: Rows, preprocessor: Preprocessor) -> Seen:
        """Work out what a run with no record of its split has seen."""
        fitted, source = self._as_trained(rows, preprocessor, SplitRecord()), self.data.validation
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
        return _load_other(reader, preprocessor, name, self.allocate)

    def load(self, needs_target: bool, precedent: Precedent) -> Dataset:
        data = self.data
        rows = self.read_training(needs_target, is_new=not precedent.preprocessor)
        source_digest = in_background(rows.digest)
        if stored := precedent.preprocessor:
            fitted = self._as_trained(rows, stored, precedent.record or SplitRecord())
        else:
            fitted = self._fit(rows, precedent)
        fitted, own, skipped = self._encode(fitted)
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
            warnings += overlap_warnings(structure, fitted.parts, given, data)

        splits = {name: split for name, split in own.items() if name not in data.holdouts}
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
            warnings += loaded.warnings

        digests = {
            name: split_digest(loaded.split)
            for name, loaded in given.items()
            if not isinstance(data.holdouts[name], RandomSource)
        }
        if (images := preprocessor.image_inputs) and rows.layout:  # `rows` has only their paths
            digests["images"] = digest_arrays(
                *(x.inputs[name].values for x in own.values() for name in images)
            )
        kind = kind_of(preprocessor)
        files = {name: loaded.rows.file for name, loaded in given.items() if name in splits}
        size = kind.describe_size(rows, preprocessor)
        summary = [("data", describe_sources(rows.file, size, splits, files))]
        summary += describe_split(rows, data, record) if len(own) > 1 else ()
        summary += [*kind.summarise(rows, preprocessor), *fitted.decisions]
        summary += [("read", decision) for decision in rows.decisions]
        for other in (loaded.rows for loaded in given.values()):
            summary += [("read", line) for line in about_file(other.file, other.decisions)]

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
        )

    def _encode(self, fitted: _Fitted) -> tuple[_Fitted, dict[str, Split], list[str]]:
        """Return the samples of each part of the training source, with any warnings."""
        rows, parts, preprocessor = fitted.rows, dict(fitted.parts), fitted.preprocessor
        kind = kind_of(preprocessor)
        try:
            own, warnings = kind.make_splits(rows, preprocessor, parts, self.allocate)
        except InputError:
            if "stopping" not in parts:
                raise
            # Too few rows for a window. The fold's last epoch counts, rather than its best.
            parts["train"] = np.union1d(parts["train"], parts.pop("stopping"))
            record = replace(fitted.record, parts=parts_to_codes(parts, len(rows)))
            return self._encode(replace(fitted, parts=parts, record=record))
        own = {name: _with_groups(split, fitted.record.groups) for name, split in own.items()}
        if "weight" in rows.keys:
            weights = kind.sample_weights(rows, np.sort(parts["train"]), preprocessor)
            own["train"] = replace(own["train"], weights=Field(weights))
        return fitted, own, warnings


def load_dataset(
    data: DataSpec,
    seed: int,
    locate: Locate = nowhere,
    needs_target: bool = True,
    precedent: Precedent = NO_PRECEDENT,
) -> Dataset:
    """Read, split and encode the data. Fit a preprocessor, unless the `precedent` has one."""
    entry = None if precedent.earlier else cache_entry(data, seed, needs_target)
    if entry and (cached := read_cached(entry)) and _follows(cached, precedent):
        return _with_cache_line(cached, f"reusing the rows in {entry}")
    stored = precedent.preprocessor.layout if precedent.preprocessor else None
    dataset = (loader := Loader(data, seed, locate, stored=stored)).load(needs_target, precedent)
    if not loader.allocate.has_spilled:
        return dataset
    # The cache would not notice a change to an image file.
    may_cache = precedent == NO_PRECEDENT and not dataset.preprocessor.image_inputs
    is_kept = entry and may_cache and write_cached(entry, dataset)
    where = f"kept in {entry}" if is_kept else "read from a scratch file"
    return _with_cache_line(dataset, f"too large for memory, so the rows are {where}")


def load_source(source: Source, preprocessor: Preprocessor) -> LoadedSplit:
    """Return every row of `source` that has its targets, encoded as the training rows were."""
    reader = SourceReader(source, StoredSelector(preprocessor), seed=(0, RANDOM_STREAMS["test"]))
    return _load_other(reader, preprocessor, "test", Allocator(ENCODED_FRACTION))


def split_digest(split: Split) -> str:
    """Digest the encoded rows, so that an unused column makes no difference."""
    arrays = [each.values for each in (*split.inputs.values(), *split.targets.values())]
    return digest_arrays(*arrays, split.positions)


def _load_other(
    reader: SourceReader, preprocessor: Preprocessor, name: str, allocate: Allocator
) -> LoadedSplit:
    kind = kind_of(preprocessor)
    rows = kind.read_new(replace(reader, allocate=Allocator(PARSED_FRACTION)), preprocessor)
    trained, preprocessor = preprocessor, with_source_formats(preprocessor, rows.columns)
    rows = rows.with_warnings(*order_warnings(trained, preprocessor))
    rows = kind.prepare(rows, preprocessor.targets, preprocessor)
    splits, skipped = kind.make_splits(rows, preprocessor, {name: np.arange(len(rows))}, allocate)
    totals = WarningTotals().add(rows.cell_warnings).add(preprocessor.check(rows))
    checks = about_file(rows.file, totals.lines())
    return LoadedSplit(splits[name], rows, [*rows.warnings, *skipped, *checks])


def _can_encode(preprocessor: Preprocessor, rows: Rows) -> bool:
    """Whether the training source, read as its config says, has all that `preprocessor` needs."""
    found, stored = rows.layout, preprocessor.layout
    if list(rows.inputs) != list(preprocessor.inputs):
        return False
    if found and not (
        stored
        and [*found.targets.values()] == [*stored.targets.values()]
        and max(stored.used) < found.width
        and all(set(group) <= set(found.inputs[name]) for name, group in stored.inputs.items())
        and set(stored.ids) <= {*found.ids, *(at for x in found.inputs.values() for at in x)}
    ):
        return False
    return bool(preprocessor.text) or {x.name for x in preprocessor.targets} <= rows.targets.keys()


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
