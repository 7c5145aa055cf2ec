"""The part that each column of a table plays, and the settings that say so."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from netcli.autoconfig.draft import Finding, Role, Setting, one_or_all
from netcli.autoconfig.request import Request
from netcli.autoconfig.survey import Survey
from netcli.datasets.column import Column, quoted
from netcli.datasets.columns.choosing import has_few_repeats
from netcli.datasets.numeric import is_all_numbers
from netcli.datasets.profiles import copies
from netcli.datasets.reading.times import read_dates
from netcli.errors import InputError

Casting = Mapping[str, tuple[Role, str]]  # by column: its role, and the reason


@dataclass(frozen=True)
class Roles:
    survey: Survey
    request: Request
    findings: list[Finding]

    @staticmethod
    def of(survey: Survey, request: Request, given: Casting) -> "Roles":
        findings = [
            Finding(name, found.type, found.missing_share, *given.get(name) or _role(name, survey))
            for name, found in survey.profiles.items()
        ]
        return Roles(survey, request, findings)

    def inputs(self, *types: str) -> list[str]:
        """Those of these types, or else all."""
        inputs = (each for each in self.findings if each.role == "input")
        return [each.name for each in inputs if not types or each.type in types]

    def notes(self) -> list[str]:
        notes = [
            f"{quoted(marker)} is read as a missing value. If it is a value, remove `missing`."
            for marker in self.survey.missing
        ]
        if self.request.targets:
            return notes
        (name,) = self.survey.targets
        return [
            f"The target is the last column, {quoted(name)}. Choose another with --target.",
            *notes,
        ]

    def settings(self) -> Iterator[Setting]:
        survey = self.survey
        yield Setting("target", one_or_all(survey.written([*survey.targets])), self._about_task())
        if self.request.task:
            yield Setting("task", self.request.task)
        if survey.missing:
            yield Setting("missing", survey.missing)
        if ids := [each.name for each in self.findings if each.role == "id"]:
            yield Setting("id", survey.written(ids), "passed on to predictions, not learned from")
        if ignored := {each.name: each.reason for each in self.findings if each.role == "ignore"}:
            reasons = "; ".join(dict.fromkeys(ignored.values()))
            yield Setting("ignore", survey.written([*ignored]), reasons)
        # Left unsaid, dates, booleans or texts with few values would be read as categories,
        # and codes such as `007` as numbers.
        types = {name: "date" for name in self.inputs("date") if _has_dates(survey.columns[name])}
        types |= dict.fromkeys(self.inputs("boolean"), "boolean")
        codes = (name for name in self.inputs("category") if is_all_numbers(survey.columns[name]))
        types |= dict.fromkeys(codes, "category")
        if types := types | dict.fromkeys(self.inputs("text"), "text"):
            yield Setting("columns", {survey.keys[name]: kind for name, kind in types.items()})

    def _about_task(self) -> str:
        (name, target), *others = self.survey.targets.items()
        if others or target.kind == "labels":
            return ""
        if target.kind == "number":
            return "a number"
        is_guess = self.survey.profiles[name].type == "number" and not self.request.task
        other = "; for a quantity, add `task: regression`" * (is_guess and len(target.classes) > 2)
        return f"{len(target.classes):,} classes{other}"


def _role(name: str, survey: Survey) -> tuple[Role, str]:
    found = survey.profiles[name]
    if name in survey.targets:
        return "target", ""
    if found.is_constant:
        return "ignore", "the same in every row"
    for target in survey.targets:
        if copies(survey.columns[name], survey.columns[target]):
            return "ignore", f"a copy of the target {quoted(target)}"
    if found.type == "id":
        return "id", "it only tells rows apart"
    if found.type == "category" and has_few_repeats(found.distinct, survey.row_count):
        return "id", "its values repeat too seldom to learn from"
    return "input", ""


def _has_dates(column: Column) -> bool:
    """Whether they can be read without asking which number is the day."""
    try:
        read_dates(column, None)
    except InputError:
        return False
    return True
