"""A sweep's search space, validated before any trial runs."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from netcli.documents.document import Document, Location, combined_error
from netcli.errors import InputError, Place, Problem, did_you_mean, input_error
from netcli.model import Model
from netcli.spec import Config
from netcli.spec.loading import config_from_document
from netcli.spec.located import Located
from netcli.spec.ranges import (
    EXAMPLE,
    MAX_RANGES,
    Choices,
    Numbers,
    Range,
    SampledValue,
    parse_range,
    spelling,
    with_values,
)
from netcli.spec.templates import defaults_of
from netcli.sweep.comparability import comparability_problems, without_test_file
from netcli.sweep.default_ranges import default_ranges
from netcli.training.project import Project
from netcli.training.warm_start.source import WarmStartSource
from netcli.training.warm_start.weights import load_warm_start

Values = Mapping[str, SampledValue]  # by key

_RUN_LENGTH_KEYS = {("train", "epochs"), ("train", "steps")}


@dataclass(frozen=True)
class Space:
    """A base config and the ranges to search, by config key."""

    base: Config
    path: Path  # of the config file
    ranges: dict[str, Choices | Numbers]
    is_default: bool = False  # if so, each range has the config's own value in its middle

    @staticmethod
    def of(base: Config, path: Path, with_defaults: bool = False) -> "Space":
        """Parse the `sweep` section, and validate each range alone against the base config.

        `with_defaults` searches the default ranges, if the config gives none.
        """
        section = Located.of(base.document).get("sweep")
        if is_default := with_defaults and not section.value:
            ranges = dict(islice(default_ranges(base).items(), MAX_RANGES))
            section = Located.of(Document(ranges, value_places={(): Place(str(path))}))
        if not isinstance(section.value, dict | None):
            raise input_error("`sweep` maps keys to ranges", section.place, help=f"as in {EXAMPLE}")
        if len(section.entries) > MAX_RANGES:
            raise input_error(f"a sweep has at most {MAX_RANGES} ranges", section.key_place)
        space, problems = Space(base, path, {}, is_default), list[Problem]()
        seen: dict[Location, str] = {}
        for key, written in section.entries.items():
            try:
                each = space.ranges[key] = parse_range(key, written)
                seen[space._location(each, seen)] = key
                problems += space._problems_in(each)
            except InputError as error:
                problems += error.problems
        if problems:
            raise combined_error(problems)
        return space

    @property
    def summary(self) -> list[tuple[str, str]]:
        lines = [f"{key}: {each}" for key, each in self.ranges.items()]
        return [("" if number else "sweep", line) for number, line in enumerate(lines)]

    @property
    def first_values(self) -> Values:
        """With default ranges, the first trial is the config itself, which the rest must beat."""
        intervals = {key: x.interval for key, x in self.ranges.items() if isinstance(x, Numbers)}
        return {key: math.sqrt(x.low * x.high) for key, x in intervals.items() if self.is_default}

    def config(self, values: Values) -> Config:
        """Return the base config with a trial's `values` applied."""
        pairs = [(each, each.value(values[key])) for key, each in self.ranges.items()]
        return config_from_document(with_values(self.base.document, pairs)[0], self.path.parent)

    def require_buildable(self, project: Project) -> None:
        """Raise unless some sample value of each range builds a model on the data.

        This finds errors that show only with the data, such as a misspelt column.
        """
        problems: list[Problem] = []
        for each in () if self.is_default else self.ranges.values():
            failures = []
            for value in each.samples:
                try:
                    _build(without_test_file(self._config_with(each, value)), project)
                    break
                except InputError as error:
                    failures.append(_attribute_to_value(error.problems[0], each, value))
            else:
                problems.append(failures[0])
        if problems:
            raise combined_error(problems)

    def _config_with(self, each: Range, value: Located) -> Config:
        return config_from_document(
            with_values(self.base.document, [(each, value)])[0], self.path.parent
        )

    def _location(self, each: Range, seen: Mapping[Location, str]) -> Location:
        """Return the config location that a range sets. Raise if it overlaps or cannot be swept."""
        (location,) = with_values(self.base.document, [(each, each.samples[0])])[1]
        for other, key in seen.items():
            if all(map(operator.eq, location, other)) or {location, other} == _RUN_LENGTH_KEYS:
                hint = "keep one; a choice may be a whole layer or optimizer, with its arguments"
                raise input_error(f"this overlaps `{key}`", each.place, help=hint)
        match location:
            case ("sweep" | "generate" as section, *_):
                raise input_error(f"`{section}` has no effect on a trial", each.place)
            case ("blocks", str(block), "args", str(name), *_):
                known = defaults_of(Located.of(self.base.document).get("blocks").get(block))
                if name not in known:
                    message = f"{block} has no argument `{name}`"
                    raise input_error(message, each.place, help=did_you_mean(name, known))
        return location

    def _problems_in(self, each: Range) -> list[Problem]:
        """Return a range's problems, one per place, since a wrong key fails for every value."""
        problems: dict[Place | None, Problem] = {}
        for value in each.samples:
            try:
                found = list(
                    comparability_problems(self.base, self._config_with(each, value), each.place)
                )
            except InputError as error:
                found = [_attribute_to_value(problem, each, value) for problem in error.problems]
            for problem in found:
                problems.setdefault(problem.place, problem)
            if found and isinstance(each, Numbers):
                break
        return list(problems.values())


def _build(config: Config, base: Project) -> None:
    if not config.members and config.spec.data == without_test_file(base.config).spec.data:
        training = Model(config, base.dataset.preprocessor).training_step(base.dataset.train)
        if source := WarmStartSource.of(config):
            load_warm_start(training, source)
    else:
        Project.load(config)


def _attribute_to_value(problem: Problem, each: Range, value: Located) -> Problem:
    """Move a problem that `value` causes elsewhere in the config to the value's own place."""
    range_places = [each.place, *value.document().value_places.values()]
    if (at := problem.place) and any((x.file, x.line) == (at.file, at.line) for x in range_places):
        return problem
    message = f"with `{spelling(value.plain())}`, {problem.message}"
    return replace(problem, message=message, place=value.place, label=f"see {at}" if at else "")
