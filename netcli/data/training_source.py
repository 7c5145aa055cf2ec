"""The training source: read, split, and given a preprocessor, either anew or as a run stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from netcli.data.continuation import Continuation
from netcli.data.fitting import Fitter
from netcli.data.kinds import kind_for, kind_of, kind_to_fit
from netcli.data.kinds.corpus import as_stored
from netcli.data.kinds.independent import IndependentRows
from netcli.data.layout import Layout
from netcli.data.memory import PARSED_FRACTION, Allocator
from netcli.data.overlap import EarlierRun
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.sources.config_selector import ConfigSelector
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.table_parts import reading_in_parts
from netcli.data.split_choice import SplitChooser
from netcli.data.split_record import Parts, SplitRecord, codes_to_parts, in_source_order
from netcli.data.splits import split_source
from netcli.data.structure import Structure
from netcli.data.summary import (
    Line,
    describe_decisions,
    describe_readings,
)
from netcli.data.target_encoding import TargetEncoder
from netcli.data.tasks import with_positive
from netcli.encoders import Target
from netcli.errors import Locate, Place, input_error, nowhere, quoted
from netcli.spec.data import DataSpec
from netcli.system.remote import Remote

RANDOM_STREAMS = {"train": 101, "validation": 102, "test": 103}
MAX_KNOWN_FRACTION = 0.02  # of the rows, whose own targets an earlier run's statistics hold


@dataclass(frozen=True)
class Precedent:
    """What other runs have settled for this one."""

    preprocessor: Preprocessor | None = None  # of a run that has started
    record: SplitRecord | None = None  # of that run, or of one whose split this must share
    earlier: EarlierRun | None = None
    continuation: Continuation | None = None  # of that run's encoders


NO_PRECEDENT = Precedent()


@dataclass(frozen=True)
class Fitted:
    """The training source, split and with its preprocessor."""

    rows: Rows
    parts: Parts
    preprocessor: Preprocessor
    record: SplitRecord
    structure: Structure | None = None  # this and the rest only for a new run
    warnings: Sequence[str] = ()
    decisions: Sequence[Line] = ()


@dataclass(frozen=True)
class TrainingSource:
    """`locate` finds a key of the config's `data` section."""

    data: DataSpec
    seed: int
    locate: Locate = nowhere
    stored: Layout | None = None  # a stored run's, whose rules then read the training source
    remote: Remote | None = None  # to the other ranks, while this one leads them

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
            reading_in_parts(self.remote_for(kind_for(self.data))),
        )
        return kind_for(self.data).read_training(reader, self.data)

    def remote_for(self, kind: IndependentRows) -> Remote | None:
        """Ranks read and encode rows apart only if each row is a sample by itself."""
        return self.remote if kind.samples_are_rows else None

    def _with_spelling(self, rows: Rows, positions: tuple[int, ...]) -> Rows:
        """Read the training source again, with these columns as text. Its digest stays the same."""
        if not positions:
            return rows
        again = self.read_training(bool(rows.targets), positions)
        assert again.layout
        return replace(again, digest=rows.digest, layout=again.layout.replace(reread=positions))

    def as_trained(self, rows: Rows, preprocessor: Preprocessor, record: SplitRecord) -> Fitted:
        """Prepare and split the training source as the run that fitted `preprocessor` did."""
        if not _can_encode(preprocessor, rows):
            raise input_error(
                "this checkpoint is damaged: its encoders do not fit the columns that its config "
                "names"
            )
        rows = as_stored(rows, preprocessor, self.data, self.locate)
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
        return Fitted(rows, self._recorded_parts(rows, targets, record), preprocessor, record)

    def _recorded_parts(self, rows: Rows, targets: Sequence[Target], record: SplitRecord) -> Parts:
        if any(
            x is not None and len(x) != len(rows)
            for x in (record.parts, record.groups, record.inherited)
        ):
            raise input_error("these are not the rows that the run split", Place(rows.file))
        if record.parts is None:
            return split_source(rows, targets, self.data, self.seed, kind_for(self.data).is_ordered)
        if "train" not in (parts := codes_to_parts(record.parts)):
            raise input_error("this checkpoint is damaged: its split has no training rows")
        return parts

    def fit(self, rows: Rows, precedent: Precedent) -> Fitted:
        """Infer the schema, choose the split, and fit a preprocessor to the training rows."""
        data, kind = self.data, kind_for(self.data)
        schema = kind.infer_schema(rows, data, self.locate)
        if (kept := precedent.continuation) and not kept.suits(schema.apply(rows), schema):
            kept = None
        schema = kept.schema(schema) if kept else schema
        rows = schema.apply(self._with_spelling(rows, schema.lacking_spelling(rows)))
        kind = kind_to_fit(data, rows, schema)
        rows = kind.prepare(kept.ordered(rows) if kept else rows, schema.targets, None)
        structure = Structure(rows, schema, schema.image_inputs(rows))
        if not data.split and not kind.is_ordered:
            structure = structure.with_entity_and_drift()
        rows, schema = structure.rows, structure.schema
        found = precedent.earlier.find(structure, data) if precedent.earlier else None
        chooser = SplitChooser(structure, data, self.seed, kind.is_ordered, found)
        if record := precedent.record:
            parts = self._recorded_parts(rows, schema.targets, record)
        else:
            parts, record = chooser.choose()
        if found and found.trained.any():
            record = replace(record, inherited=found.trained)
        fitter = Fitter(rows, in_source_order(parts["train"]), schema, data, self.locate)
        preprocessor, warnings = kind.fit(fitter)
        decisions: list[Line] = []
        if kept:
            preprocessor = kept.preprocessor(preprocessor, rows.take(fitter.training))
            targets = with_positive(preprocessor.targets, data.positive, self.locate("positive"))
            preprocessor = preprocessor.replace(targets=targets)
            decisions += kept.describe(preprocessor)
        group = rows.keys.get("group") or structure.entity
        preprocessor = preprocessor.replace(group=group.name if group else "")
        if (latest := chooser.latest(fitter.training)) is not None:
            own = rows.take(latest).targets
            targets = tuple(x.with_latest(own[x.name]) for x in preprocessor.targets)
            preprocessor = preprocessor.replace(targets=targets)
        if data.target_encoding and rows.targets:
            earlier = precedent.earlier.preprocessor if precedent.earlier else None
            encoder = TargetEncoder(
                rows, fitter.training, record.groups, latest, self.seed, earlier
            )
            are_new = found is not None and found.trained.mean() <= MAX_KNOWN_FRACTION
            preprocessor = encoder.fit(preprocessor, keeps_earlier=bool(kept and are_new))
        decisions += describe_decisions(schema, data)
        decisions += describe_readings(rows, preprocessor, schema, data)
        return Fitted(rows, parts, preprocessor, record, structure, warnings, decisions)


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
