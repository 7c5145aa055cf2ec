"""Finding the training source's columns or arrays in another source."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from netcli.data.layout import MAIN_INPUT, Layout
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.sources.selector import Selector
from netcli.encoders import ImageInput, Input, TensorInput
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.files import suffix_of
from netcli.readers.json_tables import SUFFIXES
from netcli.readers.names import match_names
from netcli.readers.table import Header


class StoredSelector(Selector):
    """Lays out a source as the training source was: by name if it can, or else by position."""

    def __init__(self, preprocessor: Preprocessor, reads_targets: bool = True) -> None:
        self.preprocessor, self.trained = preprocessor, preprocessor.layout
        self.stored = self.trained
        self.missing, self.labels = preprocessor.missing, preprocessor.labels
        self.reads_targets = reads_targets
        self.needs_target = reads_targets and bool(preprocessor.targets)
        self.is_series = self.is_in_time_order = preprocessor.window is not None

    @property
    def expected_names(self) -> set[str]:
        if self.trained is None or self.trained.header is None:
            return set()
        groups = self.trained.targets if self.needs_target else self.trained.inputs
        return {name for group in groups.values() for name in self.trained.names(group)}

    @property
    def unique_names(self) -> Collection[str]:
        wanted = self._wanted
        if not wanted or not wanted.header:
            return ()
        repeated = {name.removesuffix(".1") for name in wanted.header if name.endswith(".1")}
        return set(wanted.names(wanted.used)) - repeated

    @cached_property
    def sizes(self) -> dict[str, float]:
        columns = (x for fitted in self.preprocessor.inputs.values() for x in fitted.encoders)
        fitted: list[Any] = [*columns, *self.preprocessor.targets]
        return {
            each.name: math.hypot(each.mean, each.std)
            for each in fitted
            if hasattr(each, "mean") and hasattr(each, "std")
        }

    @cached_property
    def categories(self) -> set[str]:
        columns = (x for fitted in self.preprocessor.inputs.values() for x in fitted.encoders)
        classes = (name for target in self.preprocessor.targets for name in target.class_names)
        return {*classes, *(name for each in columns for name in getattr(each, "categories", ()))}

    @property
    def classes(self) -> Collection[str]:
        targets = self.preprocessor.targets if self.needs_target else ()
        return {name for target in targets for name in target.class_names}

    @property
    def reads_images(self) -> bool:
        return bool(self.preprocessor.image_inputs)

    @property
    def reads_one_text(self) -> bool:
        inputs = self.preprocessor.inputs
        columns = {x for name in inputs for x in self.preprocessor.columns_of(name)}
        return len(columns) == 1 and not self.is_series and all(map(_reads_text, inputs.values()))

    @property
    def predicts_masks(self) -> bool:
        return self.preprocessor.has_masks

    @property
    def allows_one_column(self) -> bool:
        return self.is_series or len(self._needed) == 1

    def column_names(self) -> tuple[list[str], list[str]]:
        """Return the columns that a source must have, and those that are read if it has them."""
        if (wanted := self._wanted) is None:
            return [], []
        others = [at for at in wanted.used if at not in set(self._needed)]
        return wanted.names(sorted(self._needed)), wanted.names(others)

    def select_columns(self, file: str, header: Header, width: int) -> Layout:
        if (wanted := self._wanted) is None:
            return self._as_one_tensor(file, header, width)
        if header is not None and wanted.header is not None:
            return self._by_name(wanted, header, file, "column")
        if width == wanted.width:
            return wanted
        subsets = self._subsets_by_width(wanted)
        if width not in subsets:
            others = listed(map(str, subsets.keys() - {wanted.width}), "or")
            raise input_error(
                f"this table has {counted(width, 'column')}, but the training data had "
                f"{wanted.width:,}" + (f" ({others} without unneeded ones)" if others else ""),
                Place(file),
                help="unless both files have a header, their columns must be in the same places",
            )
        moves = {old: new for new, old in enumerate(subsets[width])}
        return _with_positions(wanted, moves, tuple(wanted.names(subsets[width])))

    def select_texts(self, folder: str, header: tuple[str, ...]) -> Layout:
        """The text and the class take the names that they had in training."""
        targets = [each.name for each in self.preprocessor.targets] if self.needs_target else []
        if not self.reads_one_text or len(targets) > 1:
            raise input_error(
                "these rows are texts alone, but the training data had other columns",
                Place(folder),
                help="give a file in the training data's form",
            )
        inputs = self.preprocessor.inputs
        names = (header[0], *self.preprocessor.columns_of(next(iter(inputs))), *targets)
        return Layout(
            header=names,
            width=len(names),
            inputs=dict.fromkeys(inputs, (1,)),
            targets=dict.fromkeys(targets, (2,)),
            ids=(0,),
        )

    def select_arrays(self, file: str, names: tuple[str, ...]) -> Layout | None:
        if (wanted := self._wanted) is None or wanted.header is None:
            return None
        is_complete = set(wanted.names(self._needed)) <= set(names)
        if not is_complete and MAIN_INPUT in names and list(wanted.inputs) == [MAIN_INPUT]:
            return None
        return self._by_name(wanted, names, file, "array")

    def reads_whole(self, shape: tuple[int, ...]) -> bool:
        has_columns = self.trained is not None and shape[1:] == (self.trained.width,)
        return not self.needs_target and not has_columns

    def reads_as_table(self, arrays: Mapping[str, Any] | Any) -> bool:
        given, axes = (arrays.values(), 1) if isinstance(arrays, Mapping) else ([arrays], 2)
        are_cells = all(x.ndim == axes and x.dtype.kind in "buifU" for x in given)
        had_columns = not all(each.reads_arrays for each in self.preprocessor.inputs.values())
        return had_columns and are_cells and len({x.shape for x in given}) == 1

    def spelled_columns(self, layout: Layout) -> set[int]:
        spelled: set[int] = set()
        for target, group in zip(self.preprocessor.targets, layout.targets.values(), strict=False):
            spelled.update(group if target.keeps_spelling else ())
        for name, fitted in self.preprocessor.inputs.items():
            group = layout.inputs[name]
            pairs = zip(group, fitted.keeps_spelling(len(group)), strict=True)
            spelled.update(position for position, is_kept in pairs if is_kept)
        return spelled

    def unused_columns(self, layout: Layout) -> list[int]:
        found = (
            at for at, name in enumerate(layout.header or ()) if name == self.preprocessor.group
        )
        return [at for at in found if self.reads_targets and at not in layout.used]

    def clean(self, rows: Rows) -> Rows:
        return self.preprocessor.clean(rows)

    @cached_property
    def _wanted(self) -> Layout | None:
        """The training layout, without the columns that only split or weighed its rows."""
        if (layout := self.trained) is None:
            return None
        roles = ("time", "series") if self.is_series else ()
        keys = {role: at for role, at in layout.keys.items() if role in roles}
        # A series' targets, if it has them, show where its past ends.
        targets = layout.targets if self.reads_targets or self.is_series else {}
        inputs = self.preprocessor.inputs
        paths = (layout.inputs[name][0] for name in inputs if isinstance(inputs[name], ImageInput))
        return layout.replace(keys=keys, targets=targets, ids=layout.ids or tuple(paths))

    @cached_property
    def _needed(self) -> list[int]:
        """The positions, in the training source, of the columns that no source may lack."""
        if (wanted := self._wanted) is None:
            return []
        return wanted.replace(targets=wanted.targets if self.reads_targets else {}, ids=()).used

    def _subsets_by_width(self, wanted: Layout) -> dict[int, list[int]]:
        """Return which training columns a table of each width holds. The likelier wins a tie."""
        assert self.trained
        every, needed = set(range(wanted.width)), set(self._needed)
        targets = set(self.trained.target_positions)
        subsets = [every, every - {self.trained.keys.get("weight")}]
        if not self.reads_targets:
            subsets += [needed | set(wanted.ids) | targets, needed]
            subsets = [subset - targets | needed for subset in subsets] + subsets
        return {len(subset): sorted(subset) for subset in reversed(subsets)}

    def _by_name(self, wanted: Layout, header: tuple[str, ...], file: str, noun: str) -> Layout:
        positions = match_names(wanted.names(wanted.used), header, set(wanted.header or ()))
        if absent := [name for name in wanted.names(self._needed) if name not in positions]:
            hint = f"its {noun}s are {listed(map(quoted, header))}"
            if suffix_of(Path(file)) in SUFFIXES:
                hint += f'; for an empty value, write `null`, as in `"{absent[0]}": null`'
            message = f"this file lacks {listed(map(quoted, absent))}, which the training data had"
            raise input_error(message, Place(file), help=hint)
        pairs = zip(used := wanted.used, wanted.names(used), strict=True)
        moves = {at: positions[name] for at, name in pairs if name in positions}
        renames = {position: name for name, position in positions.items()}
        return _with_positions(wanted, moves, tuple(renames.get(*x) for x in enumerate(header)))

    def _as_one_tensor(self, file: str, header: Header, width: int) -> Layout:
        (name, fitted), *others = self.preprocessor.inputs.items()
        is_tensor = isinstance(fitted, TensorInput) and math.prod(fitted.shape) == width
        if self.needs_target or others or not is_tensor:
            raise input_error(
                "the training data were arrays, so nothing says how to read these columns",
                Place(file),
                help="give these rows as an .npz, or as `{inputs: FILE, targets: FILE}`",
            )
        return Layout(header=header, width=width, inputs={name: tuple(range(width))}, targets={})


def _reads_text(fitted: Input) -> bool:
    """An input with no encoders, and which takes no arrays, cuts a text into tokens."""
    return not fitted.reads_arrays and all(x.kind == "text" for x in fitted.encoders)


def _with_positions(layout: Layout, moves: Mapping[int, int], header: tuple[str, ...]) -> Layout:
    """Return `layout` with its columns at new positions, and without those that have none."""

    def found(group: Sequence[int]) -> tuple[int, ...]:
        return tuple(moves[position] for position in group if position in moves)

    return Layout(
        header=header,
        width=len(header),
        inputs={name: found(group) for name, group in layout.inputs.items()},
        targets={name: found(group) for name, group in layout.targets.items() if found(group)},
        keys={role: moves[position] for role, position in layout.keys.items()},
        ids=found(layout.ids),
        time_format=layout.time_format,
    )
