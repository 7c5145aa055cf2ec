"""Encoding a later run's rows as an earlier run did, so that its weights keep their meaning."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

import numpy as np

from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.schema import ColumnSchema, Schema
from netcli.data.summary import Line
from netcli.encoders import Encoder, Target
from netcli.encoders.inputs.base import take_rows
from netcli.errors import counted, listed, quoted
from netcli.spec.columns import ColumnSpec

OVERRIDE = "`refit_encoders: true` under `init_from` fits them anew"


@dataclass(frozen=True)
class Continuation:
    earlier: Preprocessor
    keeps_targets: bool = True  # false if the head starts afresh
    keeps_width: bool = True  # false if other layers do, which may then read more columns

    def suits(self, rows: Rows, schema: Schema) -> bool:
        """A number of quite another size shows that these are other data."""
        pairs = ((x, self._target(x)) for x in schema.targets if self.keeps_targets)
        return not self.earlier.text and all(
            old.has_scale_of(rows.targets[new.name], rows.file) for new, old in pairs if old
        )

    def schema(self, inferred: Schema) -> Schema:
        """Give columns the types and roles that they had, unless the config gives others."""
        encoders = {x.name: x for each in self.earlier.inputs.values() for x in each.encoders}
        read, layout, left_out = self.earlier.spans_by_column().keys(), self.earlier.layout, set()
        if encoders and layout and self.keeps_width and encoders.keys() <= inferred.columns.keys():
            left_out = set(layout.header or ()) - read
        cleanings, columns = dict(inferred.cleanings), {}
        for name, found in inferred.columns.items():
            columns[name] = own = self._column(name, found, encoders.get(name), left_out)
            old, new = self.earlier.cleanings.get(name), cleanings.pop(name, None)
            if old and new and own.spec.type is found.spec.type:
                new = new.replace(missing=tuple(dict.fromkeys(old.missing + new.missing)))
            elif own != found:
                new = old
            cleanings |= {name: new} if new else {}
        return replace(inferred, columns=columns, cleanings=cleanings)

    def _column(
        self, name: str, found: ColumnSchema, encoder: Encoder | None, left_out: Set[str]
    ) -> ColumnSchema:
        if not found.is_inferred or (found.leak and found.leak.is_certain):
            return found
        if encoder:
            is_same = found.spec.type is type(encoder)
            spec = found.spec if is_same else ColumnSpec.of(type(encoder))
            return replace(found, spec=spec, role="input", reason=found.reason * bool(found.leak))
        if found.is_asked or found.role != "input" or name not in left_out:
            return found
        reason = "the run in `init_from` did not read it"
        return replace(found, role="id" if name in self.earlier.ids else "ignore", reason=reason)

    @property
    def _has_encoders(self) -> bool:
        return any(each.encoders for each in self.earlier.inputs.values())

    def ordered(self, rows: Rows) -> Rows:
        """Return the rows with each input's columns in their earlier order."""
        if not (layout := rows.layout):
            return rows
        inputs = dict(layout.inputs)
        for name, group in layout.inputs.items():
            positions = dict(zip(layout.names(group), group, strict=True))
            if sorted(old := self.earlier.columns_of(name)) == sorted(positions):
                inputs[name] = tuple(positions[column] for column in old)
        return (
            rows if inputs == layout.inputs else rows.restricted_to(layout.replace(inputs=inputs))
        )

    def preprocessor(self, fitted: Preprocessor, training: Rows) -> Preprocessor:
        """Return the earlier inputs and targets, with whatever new values `fitted` has."""
        inputs = dict(fitted.inputs)
        for name, new in fitted.inputs.items():
            old = self.earlier.inputs.get(name)
            if type(old) is type(new) and self.earlier.columns_of(name) == fitted.columns_of(name):
                inputs[name] = new.continuing(old, training.inputs[name])
        targets = []
        for target in fitted.targets:
            if self.keeps_targets and (earlier := self._target(target)):
                values = training.targets[target.name]
                present = np.flatnonzero(target.is_present(values, training.file))
                target = target.continuing(earlier, take_rows(values, present), training.file)
            targets.append(target)
        return fitted.replace(inputs=inputs, targets=tuple(targets))

    def _target(self, new: Target) -> Target | None:
        """Return the earlier target, unless this is another. Arrays number any task's classes."""
        old = next((x for x in self.earlier.targets if x.name == new.name), None)
        names = new.class_names
        are_indices = not self._has_encoders and names == tuple(map(str, range(len(names))))
        if not old or old.kind != new.kind or (are_indices and len(names) < len(old.class_names)):
            return None
        return old

    def describe(self, preprocessor: Preprocessor) -> Iterator[Line]:
        """Say what is new."""
        old = {x.name: x for each in self.earlier.inputs.values() for x in each.encoders}
        news = []
        for encoder in (x for each in preprocessor.inputs.values() for x in each.encoders):
            known = set(old[encoder.name].value_labels) if encoder.name in old else None
            if known and (count := sum(label not in known for label in encoder.value_labels)):
                news.append(f"{counted(count, 'new value')} of {quoted(encoder.name)}")
        for target in preprocessor.targets:
            before = set(x.class_names) if (x := self._target(target)) else set()
            if before < set(target.class_names) and before:
                added = [quoted(name) for name in target.class_names if name not in before]
                news.append(
                    f"the new {'class' if len(added) == 1 else 'classes'} {listed(added, most=3)}"
                )
        if self._has_encoders or news:
            additions = f", with {listed(news, most=4)}" * bool(news)
            yield "start", f"the encoders of the earlier run{additions}; {OVERRIDE}"
