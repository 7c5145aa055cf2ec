"""Finding the training source's columns or arrays in another source."""

from dataclasses import dataclass

from netcli.datasets.column import quoted
from netcli.datasets.encoding import MAIN_INPUT, Encoding, Layout
from netcli.datasets.reading.layout import Header
from netcli.errors import Place, counted, input_error, listed


@dataclass(frozen=True)
class Match:
    """Lays out a source as the training source was: by name if both have names, else by place."""

    encoding: Encoding

    @property
    def expected_names(self) -> set[str]:
        layout = self.encoding.layout
        if layout is None or layout.header is None:
            return set()
        groups = (layout.targets or layout.inputs).values()
        return {layout.header[position] for group in groups for position in group}

    @property
    def needs_target(self) -> bool:
        return bool(self.encoding.targets)

    @property
    def is_series(self) -> bool:
        return self.encoding.window is not None

    @property
    def is_in_time_order(self) -> bool:
        return self.is_series

    def reads_whole(self, shape: tuple[int, ...]) -> bool:
        layout = self.encoding.layout
        return not self.needs_target and (layout is None or shape[1:] != (layout.width,))

    def of_table(self, file: str, header: Header, width: int) -> Layout:
        if (trained := self._trained()) is None:
            raise input_error(
                "the training data were arrays, so nothing says how to read these columns",
                Place(file),
                help="give these rows as an .npz, or as `{inputs: FILE, targets: FILE}`",
            )
        if header is not None and trained.header is not None:
            return _by_name(trained, trained.header, header, file, "column")
        if width != trained.width:
            raise input_error(
                f"this table has {counted(width, 'column')}, but the training data had "
                f"{trained.width:,}",
                Place(file),
                help="unless both files have a header, their columns must be in the same places",
            )
        return trained

    def of_archive(self, file: str, names: tuple[str, ...]) -> Layout | None:
        """None where the arrays can only be `x` and `y`."""
        trained = self._trained()
        if trained is None or trained.header is None:
            return None
        is_complete = all(trained.header[position] in names for position in trained.used)
        if not is_complete and MAIN_INPUT in names and list(trained.inputs) == [MAIN_INPUT]:
            return None
        return _by_name(trained, trained.header, names, file, "array")

    def _trained(self) -> Layout | None:
        """Without the columns that served only to split the training source."""
        if (layout := self.encoding.layout) is None:
            return None
        keys = {role: at for role, at in layout.keys.items() if self.is_series and role != "group"}
        return layout.model_copy(update={"keys": keys})


def _by_name(
    trained: Layout, names: tuple[str, ...], header: tuple[str, ...], file: str, noun: str
) -> Layout:
    if absent := [names[position] for position in trained.used if names[position] not in header]:
        raise input_error(
            f"this file lacks {listed(map(quoted, absent))}, which the training data had",
            Place(file),
            help=f"its {noun}s are {listed(map(quoted, header))}",
        )
    moved = {position: header.index(names[position]) for position in trained.used}

    def found(groups: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        return {name: tuple(moved[at] for at in group) for name, group in groups.items()}

    return Layout(
        header=header,
        width=len(header),
        inputs=found(trained.inputs),
        targets=found(trained.targets),
        keys={role: moved[position] for role, position in trained.keys.items()},
    )
