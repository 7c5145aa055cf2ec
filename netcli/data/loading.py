"""From a `data` section to encoded splits: to train on, or to score a stored run on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.data.cache import cache_entry, read_cached, write_cached
from netcli.data.dataset import Dataset, Field, Split
from netcli.data.fingerprint import Fingerprint, digest_arrays
from netcli.data.fitting import Fitter
from netcli.data.kinds import kind_for, kind_of
from netcli.data.memory import ENCODED_FRACTION, PARSED_FRACTION, Allocator
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows, about_file
from netcli.data.sources.config_selector import ConfigSelector
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.splits import Parts, split_source
from netcli.data.summary import (
    describe_decisions,
    describe_readings,
    describe_sources,
    describe_split,
)
from netcli.encoders import ImageInput
from netcli.encoders.warnings import WarningTotals
from netcli.errors import Locate, Place, counted, input_error, nowhere, quoted
from netcli.spec.data import DataSpec
from netcli.spec.sources import RandomSource, Source
from netcli.system.threads import in_background

RANDOM_STREAMS = {"train": 101, "validation": 102, "test": 103}
COMPARED_ROWS = 4096  # at a time


@dataclass(frozen=True)
class LoadedSplit:
    split: Split
    rows: Rows  # those that the split's positions point into
    warnings: list[str]
    change: str = ""  # a warning, if the rows are not those that a stored run scored


@dataclass(frozen=True)
class Loader:
    """Reads, splits and encodes a config's sources. `locate` finds a key of its `data` section."""

    data: DataSpec
    seed: int
    locate: Locate = nowhere
    allocate: Allocator = field(default_factory=lambda: Allocator(ENCODED_FRACTION))

    def read_training(self, needs_target: bool, reread: Sequence[int] = ()) -> Rows:
        reader = SourceReader(
            self.data.train,
            ConfigSelector(self.data, self.locate, needs_target, reread),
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

    def split_as_trained(self, rows: Rows, preprocessor: Preprocessor) -> tuple[Rows, Parts]:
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
        return rows, split_source(rows, targets, self.data, self.seed, kind.is_ordered)

    def load_fraction(
        self, rows: Rows, preprocessor: Preprocessor, name: str
    ) -> LoadedSplit | None:
        """Return the part of the training source that is the split `name`, unless it is empty."""
        (rows, parts), kind = self.split_as_trained(rows, preprocessor), kind_of(preprocessor)
        if (part := parts.get(name)) is None:
            return None
        if kind.samples_are_rows:
            ordered = np.sort(part)
            rows, part = rows.take(ordered), np.searchsorted(ordered, part)
        splits, warnings = kind.make_splits(rows, preprocessor, {name: part}, self.allocate)
        return LoadedSplit(splits[name], rows, [*rows.warnings, *warnings])

    def load_holdout(self, source: Source, preprocessor: Preprocessor, name: str) -> LoadedSplit:
        """Return all of another source as the split `name`."""
        locate, seed = partial(self.locate, name), (self.seed, RANDOM_STREAMS[name])
        reader = SourceReader(source, StoredSelector(preprocessor), self.data.root, locate, seed)
        return _load_other(reader, preprocessor, name, self.allocate)

    def load(self, needs_target: bool, stored: Preprocessor | None) -> Dataset:
        data, rows = self.data, self.read_training(needs_target)
        source_digest = in_background(rows.digest)
        if stored:
            kind, preprocessor, checks, decisions = kind_of(stored), stored, list[str](), []
            rows, parts = self.split_as_trained(rows, stored)
        else:
            kind = kind_for(data)
            schema = kind.infer_schema(rows, data, self.locate)
            rows = self._with_spelling(rows, schema.lacking_spelling(rows))
            rows = kind.prepare(schema.apply(rows), schema.targets, None)
            parts = split_source(rows, schema.targets, data, self.seed, kind.is_ordered)
            fitter = Fitter(rows, np.sort(parts["train"]), schema, data, self.locate)
            preprocessor, checks = kind.fit(fitter)
            decisions = list(describe_decisions(schema, data))
            decisions += describe_readings(rows, preprocessor, schema, data)
        own, skipped = kind.make_splits(rows, preprocessor, parts, self.allocate)
        warnings, splits = [*rows.warnings, *skipped, *checks], {"train": own["train"]}
        if "weight" in rows.keys:
            weights = kind.sample_weights(rows, np.sort(parts["train"]), preprocessor)
            splits["train"] = replace(own["train"], weights=Field(weights))

        files, digests = {}, {}
        for name, holdout in data.holdouts.items():
            if isinstance(holdout, Source):
                other = self.load_holdout(holdout, preprocessor, name)
                splits[name], files[name] = other.split, other.rows.file
                warnings += other.warnings
                if not isinstance(holdout, RandomSource):
                    digests[name] = split_digest(other.split)
                    warnings += _reuse_warnings(name, other, rows, own["train"])
            elif name in own:
                splits[name] = own[name]
            elif holdout:
                few = "groups" if "group" in rows.keys else counted(len(rows), "row")
                warnings.append(f"{few} are too few to spare any for {name}")
        if (images := _image_inputs(preprocessor)) and rows.layout:  # `rows` has only their paths
            digests["images"] = digest_arrays(
                *(x.inputs[name].values for x in own.values() for name in images)
            )

        size = kind.describe_size(rows, preprocessor)
        summary = [("data", describe_sources(rows.file, size, splits, files))]
        summary += describe_split(rows, data) if len(own) > 1 else ()
        summary += [*kind.summarise(rows, preprocessor), *decisions]
        summary += [("read", decision) for decision in rows.decisions]
        splits, fingerprint = (
            _with_shared_dtypes(splits),
            str(Fingerprint(source_digest(), digests)),
        )
        held_out = splits.get("validation"), splits.get("test")
        return Dataset(splits["train"], *held_out, preprocessor, fingerprint, summary, warnings)


def load_dataset(
    data: DataSpec,
    seed: int,
    locate: Locate = nowhere,
    needs_target: bool = True,
    stored: Preprocessor | None = None,
) -> Dataset:
    """Read, split and encode the data. Fit a preprocessor, unless one is `stored`."""
    entry = cache_entry(data, seed, needs_target)
    if entry and (cached := read_cached(entry)) and stored in (None, cached.preprocessor):
        return _with_cache_line(cached, f"reusing the rows in {entry}")
    dataset = (loader := Loader(data, seed, locate)).load(needs_target, stored)
    if not loader.allocate.has_spilled:
        return dataset
    # The cache would not notice a change to an image file.
    may_cache = not stored and not _image_inputs(dataset.preprocessor)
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


def _image_inputs(preprocessor: Preprocessor) -> list[str]:
    return [name for name, fitted in preprocessor.inputs.items() if isinstance(fitted, ImageInput)]


def _with_cache_line(dataset: Dataset, text: str) -> Dataset:
    return replace(dataset, summary=[*dataset.summary, ("cache", text)])


def _reuse_warnings(name: str, other: LoadedSplit, rows: Rows, training: Split) -> list[str]:
    """Warn if `other` is the training source again. The fields of `training` hold all its rows."""

    def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
        blocks = (slice(at, at + COMPARED_ROWS) for at in range(0, len(first), COMPARED_ROWS))
        return len(first) == len(second) and all(
            np.array_equal(first[x], second[x]) for x in blocks
        )

    file, inputs = Path(other.rows.file), other.split.inputs
    is_reused = file.resolve() == Path(rows.file).resolve() or (
        len(other.rows) == len(rows)
        and (
            all(are_equal(inputs[key].values, x.values) for key, x in training.inputs.items())
            or other.rows.digest() == rows.digest()
        )
    )
    return [
        f"{file.name} holds the training rows, so the {name} scores say nothing about new data; "
        f"hold rows out with a fraction, as in `{name}: 0.2`"
    ] * is_reused


def _with_shared_dtypes(splits: dict[str, Split]) -> dict[str, Split]:
    def shared(name: str, own: Field) -> Field:
        dtype = np.result_type(*(split.inputs[name].values for split in splits.values()))
        return replace(own, values=own.values.astype(dtype, copy=False))

    return {
        key: replace(split, inputs={name: shared(name, x) for name, x in split.inputs.items()})
        for key, split in splits.items()
    }
