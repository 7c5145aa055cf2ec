"""The role of each column of a table, and the settings that say so."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from netcli.autoconfig.draft import ColumnRole, Role, Setting, one_or_all
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.encoders import ClassTarget
from netcli.encoders.numeric import is_all_numbers
from netcli.errors import input_error, quoted


@dataclass(frozen=True)
class Roles:
    table: TableProfile
    request: Request
    columns: list[ColumnRole]

    @staticmethod
    def of(table: TableProfile, request: Request, given: Mapping[str, tuple[Role, str]]) -> "Roles":
        """`given` has the role and the reason for any column whose schema does not decide it."""
        columns, given = [], dict(given)
        if table.group in table.targets:
            raise input_error("the target cannot be the --group too", help="name another column")
        if table.group:
            given.setdefault(table.group, ("group", "rows that share it stay in one split"))
        for name, schema in table.schemas.items():
            own: tuple[Role, str] = (
                ("target", "") if name in table.targets else (schema.role, schema.reason)
            )
            fraction = table.missing_fraction(name)
            columns.append(ColumnRole(name, table.type_of(name), fraction, *given.get(name, own)))
        return Roles(table, request, columns)

    def inputs(self, *types: str) -> list[str]:
        """Name the inputs of these types, or else all of them."""
        inputs = (each for each in self.columns if each.role == "input")
        return [each.name for each in inputs if not types or each.type in types]

    def notes(self) -> list[str]:
        notes = [
            f"{quoted(marker)} is read as a missing value. If it is a value, set `missing: []`."
            for marker in self.table.missing
        ]
        if self.request.targets:
            return notes
        (name,) = self.table.targets
        return [
            f"The target is the last column, {quoted(name)}. Choose another with --target.",
            *notes,
        ]

    def settings(self) -> Iterator[Setting]:
        table = self.table
        yield Setting("target", one_or_all(table.written([*table.targets])), self._task_comment())
        if self.request.task:
            yield Setting("task", self.request.task)
        if table.missing:
            yield Setting("missing", table.missing)
        if table.group:
            yield Setting("split", {"group": table.keys[table.group]})
        if ids := [each.name for each in self.columns if each.role == "id"]:
            yield Setting("id", table.written(ids), "passed on to predictions, not learned from")
        if ignored := {each.name: each.reason for each in self.columns if each.role == "ignore"}:
            reasons = "; ".join(dict.fromkeys(ignored.values()))
            yield Setting("ignore", table.written([*ignored]), reasons)

    def _task_comment(self) -> str:
        (name, target), *others = self.table.targets.items()
        if others or not isinstance(target, ClassTarget):
            return "" if others or target.class_names else "a number"
        is_guess = is_all_numbers(self.table.columns[name]) and not self.request.task
        other = "; for a quantity, add `task: regression`" * (is_guess and len(target.classes) > 2)
        return f"{len(target.classes):,} classes{other}"
