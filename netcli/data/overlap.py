"""Checking held-out rows against those that the model has seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netcli.data.copies import (
    MAX_SAFE_REPEATS,
    count_distinct,
    is_among,
    repeated_fraction,
    sorted_distinct,
)
from netcli.data.dataset import Split
from netcli.data.hashing import cell_keys, mix_into, row_hashes
from netcli.data.kinds import kind_of
from netcli.data.memory import blocks
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.seen import Found, Seen
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.split_record import Parts, in_source_order
from netcli.data.structure import Structure
from netcli.errors import InputError, counted
from netcli.spec.data import DataSpec

MAX_QUIET_FRACTION = 0.02  # of a split; so few copies are common, and need no warning
MIN_NEW_FRACTION = 0.05  # of a series or a text; fewer new samples are only the edges of a copy


@dataclass(frozen=True)
class LoadedSplit:
    split: Split
    rows: Rows  # those that the split was made from
    warnings: list[str]
    change: str = ""  # a warning, if the rows are not those that a stored run scored
    notes: Sequence[str] = ()  # for the summary


@dataclass(frozen=True)
class EarlierRun:
    """The run whose weights a new one starts from."""

    preprocessor: Preprocessor
    seen: Seen

    def find(self, structure: Structure, data: DataSpec) -> Found | None:
        """Find its rows among those of a new run's training source, by the columns that it read."""
        if self.seen.run > 1:
            return None
        rows = structure.rows
        reader = SourceReader(data.train, StoredSelector(self.preprocessor), data.root)
        try:
            theirs = kind_of(self.preprocessor).read_new(reader, self.preprocessor)
        except InputError:  # these are other data, or their columns have been renamed
            names = (target.name for target in self.preprocessor.targets)
            theirs = replace(rows, targets=dict(zip(names, rows.targets.values(), strict=False)))
            return self.seen.find(rows, hashes_for(theirs, self.preprocessor, structure.hashes))
        found = self.seen.find(theirs, hashes_for(theirs, self.preprocessor))
        return Found(*(np.isin(rows.source_indices, theirs.source_indices[x]) for x in found))


def hashes_for(
    rows: Rows, preprocessor: Preprocessor, of_inputs: np.ndarray | None = None
) -> np.ndarray:
    """Hash the inputs, and any number to predict: measured anew, that makes a row new."""
    images = preprocessor.image_inputs
    hashes = row_hashes(rows, images) if of_inputs is None else of_inputs
    names = {target.name for target in preprocessor.targets if not target.class_names}
    numbers = {name: values for name, values in rows.targets.items() if name in names}
    if images or not numbers or kind_of(preprocessor).run > 1:
        return hashes
    return mix_into(row_hashes(replace(rows, inputs=numbers), ()), hashes)


def find_seen(
    loaded: LoadedSplit, preprocessor: Preprocessor, seen: Seen, part: np.ndarray | None = None
) -> Found:
    """Return a flag for each sample. `part` has the split's rows, unless those are all of them."""
    rows = loaded.rows
    part = np.arange(len(rows)) if part is None else part
    kind, split, order = kind_of(preprocessor), loaded.split, in_source_order(part)
    found = seen.find(own := rows.take(order), hashes_for(own, preprocessor))
    by_sample = np.empty((len(found), len(split)), bool)
    for block in blocks(len(split), len(found)):
        answers = kind.target_rows(split.only(split.positions[block]), part, preprocessor)
        at = order.searchsorted(answers)
        by_sample[:, block] = [flags[at] for flags in found]
    return Found(*by_sample)


def without_seen(
    loaded: LoadedSplit,
    name: str,
    preprocessor: Preprocessor,
    seen: Seen | None,
    part: np.ndarray | None = None,
) -> LoadedSplit:
    """Leave out the samples that the model has seen. Of a test split, there may be none left."""
    if not seen:
        return loaded
    found, split = find_seen(loaded, preprocessor, seen, part), loaded.split
    is_seen = found.barred_from(name)
    if not (count := int(is_seen.sum())):
        return loaded
    whose = "training" if found.trained[is_seen].all() else "training or validation"
    what = f"copies of {whose} rows" + f", or share their {seen.entity}" * bool(seen.entity)
    source = Path(loaded.rows.file).name or loaded.rows.file
    if len(split) - count > MIN_NEW_FRACTION * len(split) * (seen.run > 1):
        note = (
            f"{count:,} of the {len(split):,} {name} rows are {what}, and are left out of the score"
        )
        split = split.only(split.positions[~is_seen])
        if count < MAX_QUIET_FRACTION * len(is_seen):
            return replace(loaded, split=split, notes=[f"{source}: {note}"])
    else:
        effect = (
            "there is no test score"
            if name == "test"
            else "their score says nothing about new data"
        )
        note = f"the {name} rows are all {what}, so {effect}"
        note += f"; give other rows, or a fraction, as in `{name}: 0.2`" * (part is None)
        note += f"; for a model of each known {seen.entity}, set `split: random`" * bool(
            seen.entity
        )
        split = split.only(split.positions[:0]) if name == "test" else split
    return replace(loaded, split=split, warnings=[*loaded.warnings, f"{source}: {note}"])


def rows_seen(
    structure: Structure, parts: Parts, validation: LoadedSplit | None, preprocessor: Preprocessor
) -> Seen:
    """Return what a new run will have seen. `validation` is given if it has a source of its own."""
    run, entity, none = kind_of(preprocessor).run, structure.entity, np.zeros(0, np.intp)
    hashes, seen = hashes_for(structure.rows, preprocessor, structure.hashes), Seen(run=run)
    if run == 1 and structure.by_chance:
        is_coarse = count_distinct(hashes) * MAX_SAFE_REPEATS <= len(hashes)
        chance = repeated_fraction(hashes[parts["train"]])
        seen = Seen(by_position=True) if is_coarse else Seen(chance=chance)
    validated = np.concatenate([parts.get(part, none) for part in ("stopping", "validation")])
    held = np.append(validated, parts.get("test", none))
    if run > 1:  # a refit learns the runs of rows that cross from one split to the next
        held = sorted_distinct(np.append(held, parts["train"]))
    held_out = seen.adding(structure.rows, hashes, held, none)
    seen = seen.adding(structure.rows, hashes, parts["train"], validated)
    if entity and entity.decides_target:
        column = structure.rows.column(entity.name)
        seen = seen.with_entities(column.take(np.append(parts["train"], validated)))
        held_out = held_out.with_entities(column.take(held))
    seen = replace(seen, held_out=held_out.trained, held_out_entities=held_out.entities)
    if validation:
        rows = validation.rows
        seen = seen.adding(rows, hashes_for(rows, preprocessor), none, np.arange(len(rows)))
    return seen


def overlap_warnings(structure: Structure, parts: Parts, data: DataSpec) -> Iterator[str]:
    """Warn if the config asks for a split that parts copies."""
    if (
        data.split in ("random", "stratified")
        and not structure.by_chance
        and (copies := structure.copies) is not None
    ):
        held_out = np.delete(copies, parts["train"])
        if count := int(np.isin(held_out, copies[parts["train"]]).sum()):
            yield (
                f"`split: {data.split}` holds out {counted(count, 'copy', 'copies')} of training "
                "rows, so the scores will flatter; without `split`, copies stay together"
            )


def shared_group_warnings(
    training: Rows, given: Mapping[str, LoadedSplit], group: str
) -> Iterator[str]:
    """Warn if a source that was given has rows of the groups that training has."""
    for name, loaded in given.items():
        for column in loaded.rows.named(group):
            known = np.sort(cell_keys(training.column(group)))
            is_shared = is_among(cell_keys(column), known) & ~column.with_na_missing().missing
            if count := int(is_shared.sum()):
                yield (
                    f"{Path(column.file).name}: training has seen the {group} of "
                    f"{counted(count, 'row')}, so the {name} score does not hold for a new one"
                )
