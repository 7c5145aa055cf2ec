"""Pseudo-rehearsal (Robins, 1995): made-up rows, with the earlier model's answers as their targets.

A network forgets whatever its new rows lack. These rows stand in for the old ones, which may be
gone. They are only ever trained on.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from netcli.backends import load_backend
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Dataset, Field, Split
from netcli.data.training_source import MAX_KNOWN_FRACTION
from netcli.encoders import ClassTarget, ColumnsInput, Encoder, NumberTarget, Target
from netcli.errors import InputError, counted, input_error
from netcli.evaluation.conformal import Sample, read_conformal
from netcli.graph import Array
from netcli.inference.explainer import column_owners, stored_background
from netcli.inference.runner import Runner
from netcli.readers.column import sample_indices
from netcli.system.sharded_rows import append_rows

ROWS_FOR_EACH_NEW = 2
MAX_ROWS, MAX_VALUES = 8192, 2**20  # which a checkpoint stores, so that the run can resume
SWAPPED_FRACTION = 0.5  # of the cells of a typical row
MIN_EXPECTED_ROWS = 5  # with a category, for its absence to be more than chance
# The earlier model still holds if its intervals at this level cover so many of the new rows.
LEVEL, MIN_COVERAGE, MIN_JUDGED_ROWS = 0.8, 0.65, 20
REHEARSAL_STREAM = 107

Rehearsal = dict[str, Array]  # the rows of each input, and then of each target


def make_rehearsal(
    earlier: Checkpoint, dataset: Dataset, seed: int, is_balanced: bool
) -> Rehearsal:
    """Return no rows unless this is a table, with the earlier run's columns but other rows."""
    if not _can_rehearse(earlier, dataset):
        return {}
    teacher = _Teacher(
        earlier, Runner(TrainedModel.of(earlier), load_backend("reference")), dataset
    )
    width = sum(each.row_shape[0] for each in dataset.preprocessor.inputs.values())
    count = min(ROWS_FOR_EACH_NEW * len(dataset.train), MAX_ROWS, MAX_VALUES // width + 1)
    random = np.random.default_rng([seed, REHEARSAL_STREAM])
    inputs = teacher.made_up_rows(count, random)
    targets = teacher.answers(inputs, random)
    is_kept = teacher.has_absent_category(inputs)
    has_text = any(each.word_spans() for each in earlier.preprocessor.inputs.values())
    if not has_text:  # a made-up text is empty, so it stands for no class
        is_kept = is_kept | teacher.still_holds() | teacher.has_absent_class(targets)
    if is_balanced:  # a class with no rows has a huge weight
        is_kept = is_kept & ~teacher.has_absent_class(targets)
    arrays = [*inputs.values(), *targets.values()]
    is_kept = is_kept & np.all(
        [np.isfinite(x).reshape(count, -1).all(axis=1) for x in arrays], axis=0
    )
    return {str(at): x[is_kept] for at, x in enumerate(arrays)} if is_kept.any() else {}


def with_rehearsal(dataset: Dataset, rehearsal: Rehearsal) -> Dataset:
    """Return the dataset with these rows at the end of its training split, and in its record."""
    if not rehearsal:
        return replace(dataset, record=replace(dataset.record, rehearsal={}))
    train = dataset.train
    fields, first = [*train.inputs.values(), *train.targets.values()], train.source_rows
    added = [rehearsal.get(str(at), np.zeros(0)) for at in range(len(fields))]
    count = len(added[0])
    if any(x.shape != (count, *y.values.shape[1:]) for x, y in zip(added, fields, strict=True)):
        raise input_error("this checkpoint is damaged: its rehearsal does not fit its encoders")
    if train.weights:
        fields, added = [*fields, train.weights], [*added, np.ones(count)]
    if train.groups:
        own = train.groups.values.max() + 1 + np.arange(count)
        fields, added = [*fields, train.groups], [*added, own]
    longer = {
        id(field.values): Field(append_rows(field.values, rows.astype(field.values.dtype)))
        for field, rows in zip(fields, added, strict=True)
    }

    def extended(split: Split) -> Split:
        """The splits of one source share their fields."""
        inputs, targets = (
            {name: longer.get(id(x.values), x) for name, x in each.items()}
            for each in (split.inputs, split.targets)
        )
        weights, groups = (x and longer.get(id(x.values), x) for x in (split.weights, split.groups))
        return replace(split, inputs=inputs, targets=targets, weights=weights, groups=groups)

    others = {name: extended(x) for name, x in dataset.splits.items() if name != "train"}
    stopping = dataset.stopping and extended(dataset.stopping)
    line = f"{counted(count, 'made-up row')}, answered by the earlier model, keep what it learned"
    return replace(
        dataset,
        train=extended(train).only(np.append(train.positions, first + np.arange(count))),
        validation=others.get("validation"),
        test=others.get("test"),
        stopping=others.get("validation") if dataset.stopping is dataset.validation else stopping,
        record=replace(dataset.record, rehearsal=rehearsal),
        summary=[*dataset.summary, ("start", line)],
    )


def _can_rehearse(earlier: Checkpoint, dataset: Dataset) -> bool:
    old, new, known = earlier.preprocessor, dataset.preprocessor, dataset.record.inherited
    if new.window or not earlier.summaries or list(old.inputs) != list(new.inputs):
        return False
    inputs = zip(new.inputs.values(), old.inputs.values(), strict=True)
    return (
        (known is None or known.mean() <= MAX_KNOWN_FRACTION)
        and all(isinstance(x, ColumnsInput) and x.extends(before) for x, before in inputs)
        and len(old.targets) == len(new.targets)
        and all(map(_is_continued, new.targets, old.targets))
    )


def _is_continued(target: Target, old: Target) -> bool:
    if (target.name, target.kind, target.row_shape) != (old.name, old.kind, old.row_shape):
        return False
    if isinstance(target, NumberTarget):
        return target.training_mean is not None
    return target.can_calibrate and set(old.class_names) <= set(target.class_names)


@dataclass(frozen=True)
class _Teacher:
    """The earlier model. It reads the new run's encoded rows, unless they have a new category."""

    checkpoint: Checkpoint
    runner: Runner
    dataset: Dataset

    def made_up_rows(self, count: int, random: "np.random.Generator") -> dict[str, Array]:
        """Swap cells among the typical rows, and give rare categories a turn too."""
        preprocessor, background = self.checkpoint.preprocessor, stored_background(self.checkpoint)
        (names, owners), size = column_owners(preprocessor), len(next(iter(background.values())))
        donors = random.integers(size, size=(count, len(names)))
        is_swapped = random.random(donors.shape) < SWAPPED_FRACTION
        donors = np.where(is_swapped, donors, random.integers(size, size=(count, 1)))
        rows = {
            name: np.take_along_axis(x, donors[:, owners[name]] % len(x), axis=0)
            for name, x in background.items()
        }
        for name, encoder, at in self._categories():
            own = random.random(count) < SWAPPED_FRACTION**2
            rows[name][own, at] = random.integers(len(encoder.value_labels), size=own.sum()) + 1
        return {name: preprocessor.inputs[name].with_derived(x) for name, x in rows.items()}

    def answers(self, rows: Mapping[str, Array], random: "np.random.Generator") -> dict[str, Array]:
        """Classes are drawn from their probabilities, so that the model stays as unsure."""
        answers, targets = {}, self.dataset.preprocessor.targets
        by_name = {
            x.name: (x, y)
            for x, y in zip(self.runner.model.targets, self.runner.run(rows), strict=True)
        }
        for target in targets:
            old, outputs = by_name[target.name]
            if isinstance(target, ClassTarget):
                totals = old.explained_values(outputs).cumsum(axis=1)[:, :-1]
                drawn = (totals < random.random((len(outputs), 1))).sum(axis=1)
                outputs = np.array([*map(target.index_of, old.class_names)], np.int32)[drawn]
            elif target.class_names:
                outputs = (random.random(outputs.shape) < old.explained_values(outputs)) * 1.0
            answers[target.name] = outputs
        return answers

    def has_absent_class(self, answers: Mapping[str, Array]) -> Array:
        train = self.dataset.train
        flags = [
            np.isin(answers[x.name], train.targets[x.name].at(train.positions), invert=True)
            for x in self.dataset.preprocessor.targets
            if x.holds_indices
        ]
        return np.asarray(np.any(flags, axis=0))

    def has_absent_category(self, rows: Mapping[str, Array]) -> Array:
        train, flags = self.dataset.train, []
        for name, encoder, at in self._categories():
            if profile := self.checkpoint.preprocessor.profiles.get(encoder.name):
                is_common = np.multiply(profile.fractions, len(train)) >= MIN_EXPECTED_ROWS
                common = np.array(profile.labels)[is_common] + 1
                absent = np.setdiff1d(common, train.inputs[name].values[train.positions, at])
                flags.append(np.isin(rows[name][:, at], absent))
        return np.asarray(np.any(flags, axis=0))

    def still_holds(self) -> bool:
        """Whether it is as right on the new rows as it was on the old. It knows no new class."""
        old, train = self.checkpoint.preprocessor, self.dataset.train
        new_classes, old_classes = (
            [x.class_names for x in y.targets] for y in (self.dataset.preprocessor, old)
        )
        positions = np.sort(train.positions)[sample_indices(len(train), MAX_ROWS)]
        for name, encoder, at in self._categories():
            positions = positions[
                train.inputs[name].values[positions, at] <= len(encoder.value_labels)
            ]
        if new_classes != old_classes or len(positions) < MIN_JUDGED_ROWS:
            return False
        rows = train.inputs_at(positions)
        try:
            bounds = read_conformal(self.checkpoint, self.runner.model.targets)
            samples = (
                Sample(outputs, train.targets[each.target.name].at(positions), old.summarise(rows))
                for each, outputs in zip(bounds, self.runner.run(rows), strict=True)
            )
            pairs = zip(bounds, samples, strict=True)
            return all(x.measure(sample, LEVEL)[0].mean() >= MIN_COVERAGE for x, sample in pairs)
        except InputError:  # it had too few held-out rows to say how right it was
            return False

    def _categories(self) -> Iterator[tuple[str, Encoder, int]]:
        """Yield each column of categories, with its input and its place in a stored row."""
        for name, fitted in self.checkpoint.preprocessor.inputs.items():
            assert isinstance(fitted, ColumnsInput)
            yield from ((name, *each) for each in fitted.category_positions)
