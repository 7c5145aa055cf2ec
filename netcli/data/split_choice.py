"""Choosing a split that tests the model as it will be used, and saying why."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netcli.data.seen import Found
from netcli.data.series import key_codes
from netcli.data.split_record import (
    Parts,
    SplitRecord,
    codes_to_parts,
    in_source_order,
    parts_to_codes,
)
from netcli.data.splits import (
    Fractions,
    class_strata,
    fractions_of,
    is_by_time,
    require_enough,
    row_moments,
    split_by_group,
    split_by_time,
    split_rows,
    split_source,
)
from netcli.data.structure import Structure
from netcli.errors import counted, listed
from netcli.spec.data import DataSpec, Fold

STOPPING_FRACTION = 0.1  # of a fold's training rows
PERIODS = 50  # of a split by time, whose rows count as one in a confidence interval
MAX_SPAN = 0.25  # of the whole time; entities that last longer are in both its past and its future
MIN_TRAINED_FRACTION = 0.2  # of each common class, in a split by time
MIN_NEW_ROWS = 50  # for a warm start to split them apart from the earlier run's
MIN_HELD_OUT_ROWS = 100  # of those, unless that is over half

OVERRIDE = "`split: random` overrides this"


class Rule(NamedTuple):
    """`take(rows, fractions)` splits some of the rows, and returns indices into those."""

    take: Callable[[np.ndarray, Fractions], Parts]
    reason: str
    groups: np.ndarray | None = None  # that stay whole
    moments: np.ndarray | None = None
    is_plain: bool = False  # whether `split_source` gives the same


@dataclass(frozen=True)
class SplitChooser:
    structure: Structure
    data: DataSpec
    seed: int
    is_ordered: bool
    seen: Found | None  # by the model that the run starts from

    def latest(self, training: np.ndarray) -> np.ndarray | None:
        """Return the latest of the `training` rows, if a table is split by time."""
        if self.is_ordered or (moments := self._rule.moments) is None:
            return None
        return np.asarray(
            training[moments[training] >= np.quantile(moments[training], 0.9, method="lower")]
        )

    def choose(self) -> tuple[Parts, SplitRecord]:
        rows, rule = self.structure.rows, self._rule
        if rule.is_plain:
            targets = self.structure.schema.targets
            parts = split_source(rows, targets, self.data, self.seed, self.is_ordered)
        else:
            parts = rule.take(np.arange(len(rows)), fractions_of(self.data))
        reason, is_plain = rule.reason, rule.is_plain
        if self.seen and any(
            self.seen.barred_from(x)[parts[x]].any() for x in parts if x != "train"
        ):
            parts = self._split_new(rule, self.seen) or self._split_unseen(rule, self.seen)
            is_plain = False
            reason += "; the rows that `init_from` has seen are not tested on"
        if isinstance(fold := self.data.validation, Fold):
            require_enough(rows, parts, rule.moments is not None, fold, rule.groups)
            own = in_source_order(parts["train"])
            inner = rule.take(own, {"stopping": STOPPING_FRACTION})
            parts, is_plain = parts | {name: own[part] for name, part in inner.items()}, False
        groups = rule.groups if rule.moments is None else _periods(rule.moments)
        codes = None if is_plain else parts_to_codes(parts, len(rows))
        is_by_periods = rule.moments is not None and not self.is_ordered
        record = SplitRecord(
            codes, None if self.is_ordered else groups, reason, None, is_by_periods
        )
        return parts if codes is None else codes_to_parts(codes), record

    @cached_property
    def _rule(self) -> Rule:
        """Its functions must not refer to `self`: the cycle would keep every raw cell alive."""
        rows, data, seed = self.structure.rows, self.data, self.seed
        if "group" in rows.keys:
            codes = given = key_codes(rows.keys["group"], "group")
            if (
                not self.is_ordered
                and (joined := self.structure.with_copies(given)).max() < given.max()
            ):
                codes = joined

            def take(some: np.ndarray, fractions: Fractions) -> Parts:
                return split_by_group(_renumbered(codes[some]), fractions, seed)

            reason = f"rows with the same {rows.keys['group'].name} stay together"
            return Rule(take, reason, codes, is_plain=codes is given)
        if self.is_ordered or is_by_time(rows, data):
            reason = f"the last rows{' of each series' * ('series' in rows.keys)} are held out"
            if "time" in rows.keys and not (rows.clock and "series" in rows.keys):
                reason = f"the latest rows by {rows.keys['time'].name} are held out"
            return _by_time(row_moments(rows), None, reason)._replace(is_plain=True)
        strata = class_strata(rows, self.structure.schema.targets)
        if data.split:
            return self._at_random(strata, None, ", as `split` says")
        return self._by_drift(strata) or self._by_likeness(strata)

    def _by_likeness(self, strata: np.ndarray) -> Rule:
        groups, entity = self.structure.entities, self.structure.entity
        if groups is None:
            return self._at_random(strata, None, ", as no copies, groups or drift were found")
        copies = counted(len(groups) - int(groups.max()) - 1, "copy", "copies")
        rule = self._at_random(
            strata, groups, f", and rows with the same inputs ({copies}) stay together; {OVERRIDE}"
        )
        if entity:
            reason = f"rows with the same {entity.name} are alike, so they stay together"
            return rule._replace(reason=f"{reason}; {OVERRIDE}")
        return rule

    def _at_random(self, strata: np.ndarray, groups: np.ndarray | None, why: str) -> Rule:
        is_stratified, seed = self.data.split != "random", self.seed

        def take(some: np.ndarray, fractions: Fractions) -> Parts:
            if groups is None:
                return split_rows(strata[some], fractions, is_stratified, seed)
            _, firsts, codes = np.unique(groups[some], return_index=True, return_inverse=True)
            parts = split_rows(strata[some[firsts]], fractions, True, seed, np.bincount(codes))
            return {name: np.flatnonzero(np.isin(codes, part)) for name, part in parts.items()}

        how = " of each class" * bool(is_stratified and strata.any())
        return Rule(take, f"random rows{how} are held out{why}", groups, is_plain=groups is None)

    def _by_drift(self, strata: np.ndarray) -> Rule | None:
        structure = self.structure
        if not (index := structure.drift):
            return None
        moments = index.moments(structure.rows.column)
        moments = np.nan_to_num(moments, nan=np.nanmin(moments))  # such a row only trains
        groups, together = structure.copies, ""
        if (entity := structure.entity) and structure.entities is not None:
            spans = -_lowest(-moments, structure.entities) - _lowest(moments, structure.entities)
            if np.median(spans) <= MAX_SPAN * np.ptp(moments):
                groups, together = structure.entities, f", with all rows of each {entity.name}"
            elif entity.decides_target:
                return None
        reason = (
            f"the rows drift over {listed(index.names)}, so the latest are held out{together}; "
            + OVERRIDE
        )
        rule = _by_time(moments if groups is None else _lowest(moments, groups), groups, reason)
        # Classes that were collected one after another do not drift: the last would go unlearned.
        trained = rule.take(np.arange(len(moments)), {"test": 0.3})["train"]
        sizes, kept = np.bincount(strata), np.bincount(strata[trained], minlength=strata.max() + 1)
        is_lost = (sizes >= len(strata) / 10) & (kept < MIN_TRAINED_FRACTION * sizes)
        return None if is_lost.any() else rule

    def _split_new(self, rule: Rule, seen: Found) -> Parts | None:
        """Split the rows that are new to the earlier run as usual, so that most are learned.

        Its own held-out rows stay held out, unless later rows are now learned.
        """
        fractions, is_old = fractions_of(self.data), np.any(seen, axis=0)
        is_trained, is_barred = seen.trained, seen.barred_from("test")
        if rule.groups is not None:
            flags = is_old, is_trained, is_barred
            is_old, is_trained, is_barred = (np.isin(rule.groups, rule.groups[x]) for x in flags)
        new = np.flatnonzero(~is_old)
        if len(new) < MIN_NEW_ROWS or any(isinstance(x, Fold) for x in fractions.values()):
            return None
        held_out = sum(x for x in fractions.values() if isinstance(x, float))
        wanted = min(MIN_HELD_OUT_ROWS, len(new) / 2, held_out * len(is_old))
        scale = max(wanted / (held_out * len(new)), 1)
        scaled = {name: scale * x for name, x in fractions.items() if isinstance(x, float)}
        parts = {name: new[part] for name, part in rule.take(new, scaled).items()}
        is_left, earlier = is_old.copy(), {"test": ~is_barred, "validation": ~is_trained}
        for name in (x for x in earlier if x in parts and rule.moments is None):
            parts[name] = np.union1d(parts[name], own := np.flatnonzero(is_left & earlier[name]))
            is_left[own] = False
        return parts | {"train": np.union1d(parts["train"], np.flatnonzero(is_left))}

    def _split_unseen(self, rule: Rule, seen: Found) -> Parts:
        """Take the test rows from those that are new, and validation from those not trained on."""
        count = len(seen.trained)
        is_left, parts = np.ones(count, bool), {}
        for name, fraction in fractions_of(self.data).items():
            is_barred = seen.barred_from(name)
            if rule.groups is not None:
                is_barred = np.isin(rule.groups, rule.groups[is_barred])
            part = free = np.flatnonzero(is_left & ~is_barred)
            if not isinstance(fraction, Fold):
                # Test leaves validation some new rows, unless the earlier run's will do.
                spare = 0.7 if name == "test" and not (seen.validated & ~seen.trained).any() else 1
                fraction = min(fraction * count / max(len(free), 1), spare)
            if len(free) and fraction != 1:
                part = free[rule.take(free, {name: fraction})[name]]
            parts[name], is_left[part] = part, False
        if rule.moments is not None and not is_left.all():  # nothing is learned from the future
            is_left &= seen.trained | (rule.moments <= rule.moments[~is_left].min())
        return {"train": np.flatnonzero(is_left), **parts}


def _by_time(moments: np.ndarray, groups: np.ndarray | None, reason: str) -> Rule:
    return Rule(
        lambda some, fractions: split_by_time(moments[some], fractions), reason, groups, moments
    )


def _lowest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each row, the lowest value in its group."""
    lowest = np.full(groups.max() + 1, np.inf)
    np.minimum.at(lowest, groups, values)
    return np.asarray(lowest[groups])


def _periods(moments: np.ndarray) -> np.ndarray:
    starts = np.quantile(moments, np.arange(PERIODS) / PERIODS, method="lower")
    return np.asarray(starts.searchsorted(moments, "right"))


def _renumbered(codes: np.ndarray) -> np.ndarray:
    return np.asarray(np.unique(codes, return_inverse=True)[1])
