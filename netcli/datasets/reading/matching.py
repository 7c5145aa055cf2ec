"""Finding the training source's columns or arrays in another source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netcli.datasets.column import quoted
from netcli.datasets.encoding import MAIN_INPUT, Encoding, Layout, TensorInput
from netcli.datasets.reading.layout import Header, column_name
from netcli.errors import Place, counted, input_error, listed


@dataclass(frozen=True)
class Match:
    """Lays out a source as the training source was: by name if both have names, else by place."""

    encoding: Encoding
    is_labelled: bool = True  # rows to predict need no targets

    @property
    def expected_names(self) -> set[str]:
        layout = self.encoding.layout
        if layout is None or layout.header is None:
            return set()
        groups = layout.targets if self.needs_target else layout.inputs
        return {layout.header[position] for group in groups.values() for position in group}

    @property
    def needs_target(self) -> bool:
        return self.is_labelled and bool(self.encoding.targets)

    @property
    def is_series(self) -> bool:
        return self.encoding.window is not None

    @property
    def is_in_time_order(self) -> bool:
        return self.is_series

    @property
    def needs_one_column(self) -> bool:
        layout = self._trained()
        return layout is not None and len(self._needed(layout)) == 1

    def reads_whole(self, shape: tuple[int, ...]) -> bool:
        layout = self.encoding.layout
        return not self.needs_target and (layout is None or shape[1:] != (layout.width,))

    def of_table(self, file: str, header: Header, width: int) -> Layout:
        if (trained := self._trained()) is None:
            return self._as_one_tensor(file, header, width)
        if header is not None and trained.header is not None:
            return self._by_name(trained, header, file, "column")
        if width == trained.width:
            return trained
        forms = self._forms(trained)
        if width not in forms:
            others = listed(map(str, forms.keys() - {trained.width}), "or")
            raise input_error(
                f"this table has {counted(width, 'column')}, but the training data had "
                f"{trained.width:,}" + (f" ({others} without unneeded ones)" if others else ""),
                Place(file),
                help="unless both files have a header, their columns must be in the same places",
            )
        names = tuple(column_name(trained.header, position) for position in forms[width])
        return _moved(trained, {old: new for new, old in enumerate(forms[width])}, names)

    def of_archive(self, file: str, names: tuple[str, ...]) -> Layout | None:
        """None where the arrays can only be `x` and `y`."""
        trained = self._trained()
        if trained is None or trained.header is None:
            return None
        is_complete = all(trained.header[at] in names for at in self._needed(trained))
        if not is_complete and MAIN_INPUT in names and list(trained.inputs) == [MAIN_INPUT]:
            return None
        return self._by_name(trained, names, file, "array")

    def _trained(self) -> Layout | None:
        """Without the columns that served only to split or weigh the training source."""
        if (layout := self.encoding.layout) is None:
            return None
        roles = ("time", "series") if self.is_series else ()
        keys = {role: at for role, at in layout.keys.items() if role in roles}
        # A series' targets, if it has them, show where its past ends.
        targets = layout.targets if self.is_labelled or self.is_series else {}
        images = [name for name, fitted in self.encoding.inputs.items() if fitted.kind == "image"]
        ids = layout.ids or tuple(layout.inputs[name][0] for name in images)
        return layout.model_copy(update={"keys": keys, "targets": targets, "ids": ids})

    def _needed(self, trained: Layout) -> list[int]:
        targets = trained.targets if self.is_labelled else {}
        return trained.model_copy(update={"targets": targets, "ids": ()}).used

    def _forms(self, trained: Layout) -> dict[int, list[int]]:
        """By width, which of the training columns a table holds. The likelier form wins a tie."""
        assert self.encoding.layout
        every, needed = set(range(trained.width)), set(self._needed(trained))
        targets = {at for group in self.encoding.layout.targets.values() for at in group}
        weight = {at for role, at in self.encoding.layout.keys.items() if role == "weight"}
        forms = [every, every - weight, needed | set(trained.ids) | targets, needed]
        if not self.is_labelled:
            forms = [form - targets | needed for form in forms] + forms
        else:
            forms = forms[:2]
        return {len(form): sorted(form) for form in reversed(forms)}

    def _by_name(self, trained: Layout, header: tuple[str, ...], file: str, noun: str) -> Layout:
        names = [column_name(trained.header, position) for position in range(trained.width)]
        places = {name: position for position, name in enumerate(header)}
        if absent := [names[at] for at in self._needed(trained) if names[at] not in places]:
            raise input_error(
                f"this file lacks {listed(map(quoted, absent))}, which the training data had",
                Place(file),
                help=f"its {noun}s are {listed(map(quoted, header))}",
            )
        found = {at: places[names[at]] for at in trained.used if names[at] in places}
        return _moved(trained, found, header)

    def _as_one_tensor(self, file: str, header: Header, width: int) -> Layout:
        (name, fitted), *others = self.encoding.inputs.items()
        is_tensor = isinstance(fitted, TensorInput) and math.prod(fitted.shape) == width
        if self.needs_target or others or not is_tensor:
            raise input_error(
                "the training data were arrays, so nothing says how to read these columns",
                Place(file),
                help="give these rows as an .npz, or as `{inputs: FILE, targets: FILE}`",
            )
        return Layout(header=header, width=width, inputs={name: tuple(range(width))}, targets={})


def _moved(trained: Layout, places: Mapping[int, int], header: tuple[str, ...]) -> Layout:
    """`trained` with its columns in new `places`, and without those that have none."""

    def found(group: Sequence[int]) -> tuple[int, ...]:
        return tuple(places[position] for position in group if position in places)

    return Layout(
        header=header,
        width=len(header),
        inputs={name: found(group) for name, group in trained.inputs.items()},
        targets={name: found(group) for name, group in trained.targets.items() if found(group)},
        keys={role: places[position] for role, position in trained.keys.items()},
        ids=found(trained.ids),
        time_format=trained.time_format,
    )
