"""Giving the training source's columns or arrays the roles that a config names."""

import re
from collections.abc import Sequence

from netcli.data.layout import ARRAY_TARGET, AS_NUMBERS, MAIN_INPUT, Layout, Role
from netcli.data.naming import Naming
from netcli.data.sources.selector import Selector
from netcli.encoders.columns.date import DateOptions
from netcli.errors import (
    InputError,
    Locate,
    Place,
    Problem,
    did_you_mean,
    input_error,
    listed,
    quoted,
)
from netcli.readers.folders import NO_TARGET_HINT
from netcli.readers.names import match_names
from netcli.readers.table import Header, column_name
from netcli.spec.columns import ColumnSpec
from netcli.spec.data import DataSpec, SplitByColumn, is_input_name

LABELS_TARGET = "labels"  # what several multilabel columns are called together
MAX_UNUSED = 8  # the columns that are read only to choose a split
_TIME_NAME = re.compile("date|time", re.IGNORECASE)

Location = tuple[str | int, ...]  # of a key in `data`


def named_columns(data: DataSpec, header: Header = None) -> dict[Location, int | str]:
    """Return every column that `data` mentions, by where it does."""
    lists: dict[Location, Sequence[int | str]] = {
        ("target",): data.targets,
        ("features",): data.features or (),
        ("ignore",): data.ignore,
        ("id",): data.id,
        **{("inputs", name): group.columns for name, group in data.inputs.items()},
        ("window", "known"): data.window.known if data.window else (),
    }
    named = {(*key, i): column for key, items in lists.items() for i, column in enumerate(items)}
    if isinstance(data.target, int | str):
        named = {("target",): named.pop(("target", 0)), **named}
    keys: dict[Location, int | str | None] = {("weight",): data.weight}
    if data.window:
        keys |= {("window", "time"): data.window.time, ("window", "series"): data.window.series}
    if isinstance(data.split, SplitByColumn):
        keys |= {("split", "time"): data.split.time, ("split", "group"): data.split.group}
    for key in data.columns:  # a mapping's keys are all text
        is_position = re.fullmatch(r"-?[0-9]{1,9}", key) and key not in (header or ())
        keys["columns", key] = int(key) if is_position else key
    return named | {location: column for location, column in keys.items() if column is not None}


def column_specs(data: DataSpec, layout: Layout) -> dict[int, ColumnSpec]:
    """Return what `data.columns` says, by position."""
    positions = _positions(named_columns(data, layout.header), layout.header, layout.width)
    return {at: data.columns[str(key[1])] for key, at in positions.items() if key[0] == "columns"}


def listed_inputs(data: DataSpec, layout: Layout) -> set[int]:
    """Return the columns that the config asks for as inputs, one by one."""
    positions = _positions(named_columns(data), layout.header, layout.width)
    return {*_under(positions, "features"), *_under(positions, "inputs"), *layout.known}


class ConfigSelector(Selector):
    """Lays out the training source as a config says."""

    is_training = True

    def __init__(
        self,
        data: DataSpec,
        locate: Locate,
        needs_target: bool,
        reread: Sequence[int] = (),
        is_new: bool = False,
        stored: Layout | None = None,
    ) -> None:
        self.data, self.locate, self.reread, self.stored = data, locate, reread, stored
        self.missing, self.labels, self.trained = data.missing or (), {}, None
        self.needs_target, self.reads_targets = needs_target, True
        self.is_series = data.window is not None
        # Only a new run checks the order: a stored one must find its rows again as they were.
        self.is_in_time_order = is_new and (data.split == "time" or self.is_series)

    @property
    def expected_names(self) -> set[str]:
        return {column for column in named_columns(self.data).values() if isinstance(column, str)}

    @property
    def unique_names(self) -> set[str]:
        return {column for column in self.data.targets if isinstance(column, str)}

    def spelled_columns(self, layout: Layout) -> set[int]:
        specs = column_specs(self.data, layout)
        tasks = {
            at: self.data.task_of(column_name(layout.header, at)) for at in layout.target_positions
        }
        return {
            *(at for at, spec in specs.items() if spec.type.keeps_spelling),
            *(at for at, task in tasks.items() if task == "classification"),
            *self.reread,
        }

    def unused_columns(self, layout: Layout) -> list[int]:
        if self.data.split or self.is_series:
            return []
        unused = sorted(set(range(layout.width)) - set(layout.used))
        names = dict(zip(unused, layout.names(unused), strict=True))
        unused.sort(key=lambda at: -max(Naming.of(names[at]), bool(_TIME_NAME.search(names[at]))))
        return unused[:MAX_UNUSED]

    def check_folder(self, folder: str, target: str) -> None:
        """A folder is like a table of `path` and `target`, which may be named in those roles."""
        harmless = {("target", target), ("target", -1), ("features", "path"), ("id", "path")}
        named = {key: column for (key, *_), column in named_columns(self.data).items()}
        for key, column in (named | ({"window": ""} if self.is_series else {})).items():
            if (key, column) not in harmless:
                message = f"`{key}` is for a table, but {folder} holds images"
                raise input_error(message, self.locate(key), help=f"remove `{key}`")

    def reads_whole(self, shape: tuple[int, ...]) -> bool:
        return not self.needs_target and not named_columns(self.data)

    def select_columns(self, file: str, header: Header, width: int) -> Layout:
        if self.needs_target and not self.data.targets:
            example = f"`target: {header[-1]}`, or " if header else ""
            raise input_error(
                f"`data` needs a `target`, to say which column of {file} to predict",
                self.locate(),
                help=f"add {example}`target: -1` for the last column; {NO_TARGET_HINT}",
            )
        return self._lay_out(named_columns(self.data, header), file, header, width, "column")

    def select_texts(self, folder: str, header: tuple[str, ...]) -> Layout:
        """Unless the config says otherwise, the path is an id and the class is the target."""
        if self.is_series:
            message = f"`window` is for a table, but {folder} holds texts"
            raise input_error(message, self.locate("window"), help="remove `window`")
        named = named_columns(self.data, header)
        taken = {
            at for key, at in _positions(named, header, len(header)).items() if key[0] != "columns"
        }
        defaults: dict[Location, int] = {("id", -1): 0}
        defaults |= {("target",): 2} if len(header) > 2 and not self.data.targets else {}
        named |= {key: at for key, at in defaults.items() if at not in taken}
        return self._lay_out(named, folder, header, len(header), "column")

    def select_arrays(self, file: str, names: tuple[str, ...]) -> Layout | None:
        named = named_columns(self.data)
        is_plain = {MAIN_INPUT, ARRAY_TARGET} <= set(names) or names == (MAIN_INPUT,)
        # A position says where the target is in tables that are scored beside the arrays.
        if is_plain and all(key[0] == "target" and isinstance(named[key], int) for key in named):
            return None
        for location, column in named.items():
            if isinstance(column, int):
                raise input_error(
                    f"the arrays of {file} are chosen by name, not by position",
                    self.locate(*location),
                    help=f"write {listed(map(quoted, names), 'or')}, or remove `{location[0]}`",
                )
        if not self.data.targets and ARRAY_TARGET in set(names) - set(named.values()):
            named[("target",)] = ARRAY_TARGET
        layout = self._lay_out(named, file, names, len(names), "array")
        if self.needs_target and not layout.targets:
            raise input_error(
                f"`data` needs a `target`, to say which array of {file} to predict",
                self.locate(),
                help=f"it holds {listed(map(quoted, names))}; {NO_TARGET_HINT}",
            )
        return layout.replace(inputs=self._separate(layout.inputs, file, names))

    def _lay_out(
        self, named: dict[Location, int | str], file: str, header: Header, width: int, noun: str
    ) -> Layout:
        positions = _positions(named, header, width)
        problems = [
            _unknown_column(named[location], self.locate(*location), file, header, width, noun)
            for location in named
            if location not in positions
        ]
        if problems := problems + self._conflicts(positions):
            raise InputError(*problems)

        roles: tuple[Role, ...] = ("time", "series", "group")
        keys = {
            role: positions[owner, role]
            for owner in ("split", "window")
            for role in roles
            if (owner, role) in positions
        }
        if ("weight",) in positions:
            keys["weight"] = positions["weight",]
        ids = self._ids(positions)
        if not (inputs := self._inputs(positions, {*keys.values(), *ids}, width)):
            key = "ignore" if self.data.features is None else "features"
            raise input_error(f"no {noun} of {file} is left as an input", self.locate(key))
        return Layout(
            header=header,
            width=width,
            inputs=inputs,
            targets=self._targets(_under(positions, "target"), header),
            keys=keys,
            known=_under(positions, "window", "known"),
            ids=ids,
            time_format=self._time_format(positions, keys.get("time")),
            revision=self.revision,
        )

    def _ids(self, positions: dict[Location, int]) -> tuple[int, ...]:
        keys = (key for key, spec in self.data.columns.items() if not spec.type.is_feature)
        typed = (positions["columns", key] for key in keys if ("columns", key) in positions)
        return tuple(dict.fromkeys((*_under(positions, "id"), *typed)))

    def _time_format(self, positions: dict[Location, int], time: int | None) -> str | None:
        for key, spec in self.data.columns.items():
            if isinstance(spec.options, DateOptions) and positions["columns", key] == time:
                return spec.options.format
            if spec.type.kind == "number" and positions["columns", key] == time:
                return AS_NUMBERS
        return None

    def _conflicts(self, positions: dict[Location, int]) -> list[Problem]:
        targets, ignored = (set(_under(positions, key)) for key in ("target", "ignore"))
        excluded = dict.fromkeys(self._ids(positions), "id")
        excluded |= dict.fromkeys(_under(positions, "weight"), "weight")
        typed: dict[int, Location] = {}
        problems = []
        for location, position in positions.items():
            is_known = location[:2] == ("window", "known")
            is_input = location[0] in ("features", "inputs")
            if position in targets and is_known:
                message = "the target cannot be known ahead"
            elif position in targets and is_input and not self.is_series:
                message = "the target cannot be a feature too"
            elif position in ignored and (is_known or location[0] == "inputs"):
                message = "this is also listed under `ignore`"
            elif position in excluded and (is_known or is_input):
                message = f"this is also the `{excluded[position]}`, which is never an input"
            elif position in targets and location[0] in ("id", "weight"):
                message = f"the target cannot be the `{location[0]}` too"
            elif location[0] != "columns":
                continue
            elif position in targets and (position in excluded or not self.is_series):
                message = "`columns` is for inputs; a target's type follows from `task`"
            elif typed.setdefault(position, location) != location:
                message = "this column is given a type twice"
            else:
                continue
            problems.append(Problem(message, self.locate(*location), help="remove it here"))
        return problems

    def _inputs(
        self, positions: dict[Location, int], keys: set[int], width: int
    ) -> dict[str, tuple[int, ...]]:
        groups = {name: _under(positions, "inputs", name) for name in self.data.inputs}
        targets = _under(positions, "target")
        if self.data.features is None:
            chosen = tuple(position for position in range(width) if position not in keys)
        else:
            chosen = _under(positions, "features")
        left_out = {*_under(positions, "ignore"), *_under(positions, "inputs")}
        if self.is_series:
            chosen += (*targets, *_under(positions, "window", "known"))
        else:
            left_out.update(targets)
        rest = tuple(position for position in dict.fromkeys(chosen) if position not in left_out)
        return {name: group for name, group in {MAIN_INPUT: rest, **groups}.items() if group}

    def _targets(self, positions: tuple[int, ...], header: Header) -> dict[str, tuple[int, ...]]:
        names = {position: column_name(header, position) for position in positions}
        labels = [at for at, name in names.items() if self.data.task_of(name) == "multilabel"]
        if len(labels) > 1:
            if any(name == LABELS_TARGET for at, name in names.items() if at not in labels):
                raise input_error(
                    f"the multilabel columns together are called `{LABELS_TARGET}`, and so is "
                    "another target",
                    self.locate("target"),
                    help="rename that column",
                )
            names |= dict.fromkeys(labels, LABELS_TARGET)
        return {name: tuple(at for at in names if names[at] == name) for name in names.values()}

    def _separate(
        self, inputs: dict[str, tuple[int, ...]], file: str, names: tuple[str, ...]
    ) -> dict[str, tuple[int, ...]]:
        """Make each of several arrays outside any group an input under its own name."""
        rest = inputs.get(MAIN_INPUT, ())
        if len(rest) < 2 or MAIN_INPUT in self.data.inputs:
            return inputs
        groups = {name: inputs[name] for name in self.data.inputs}
        for name in (names[position] for position in rest):
            if not is_input_name(name) or name in groups:
                raise input_error(
                    f"the array {quoted(name)} of {file} cannot be an input under that name",
                    self.locate("train"),
                    help=f'give it another, as in `inputs: {{NAME: ["{name}"]}}`, or `ignore` it',
                )
        return {names[position]: (position,) for position in rest} | groups


def _under(positions: dict[Location, int], *key: str) -> tuple[int, ...]:
    """Return the positions that `key` lists, each once."""
    found = (position for location, position in positions.items() if location[: len(key)] == key)
    return tuple(dict.fromkeys(found))


def _positions(named: dict[Location, int | str], header: Header, width: int) -> dict[Location, int]:
    """Return the positions of the `named` columns that exist."""
    by_name = match_names((x for x in named.values() if isinstance(x, str)), header or ())

    def position(column: int | str) -> int | None:
        if isinstance(column, int):
            return column % width if -width <= column < width else None
        return by_name.get(column)

    return {key: at for key, column in named.items() if (at := position(column)) is not None}


def _unknown_column(
    column: int | str, place: Place | None, file: str, header: Header, width: int, noun: str
) -> Problem:
    positions = f"positions run from 0 to {width - 1}, and -1 is the last"
    if isinstance(column, int):
        is_name = header and str(column) in header
        hint = f'to mean the column of that name, write "{column}"' if is_name else positions
        return Problem(f"{file} has no column at position {column}", place, help=hint)
    message = f"{file} has no {noun} {quoted(column)}"
    if header is None:
        hint = f"give a position ({positions}), or read it as `{{path: FILE, header: true}}`"
        return Problem(message, place, "it has no header", hint)
    columns = f"its {noun}s are {listed(map(quoted, header))}"
    return Problem(message, place, columns, did_you_mean(column, header))
