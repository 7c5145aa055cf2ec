"""What the reading of a source needs to know of a config, or of a stored run."""

from collections.abc import Collection, Mapping
from typing import Any

from netcli.data.layout import Layout
from netcli.data.rows import Rows
from netcli.readers.table import REVISION, Header, Revision


class Selector:
    """Gives a source's columns or arrays their roles."""

    is_training = False  # whether the source is the training source
    missing: tuple[str, ...]  # the user's own markers for a missing value
    labels: dict[str, str]  # for a source with none of its own
    needs_target: bool
    reads_targets: bool  # if the source has any
    is_series: bool
    is_in_time_order: bool
    trained: Layout | None  # the training source's layout, when reading another
    stored: Layout | None  # that layout, if a run has it, also when reading the training source

    @property
    def revision(self) -> Revision:
        return self.stored.revision if self.stored else REVISION

    @property
    def sizes(self) -> Mapping[str, float]:
        """The root mean square of each numeric column's training values."""
        return {}

    @property
    def categories(self) -> Collection[str]:
        """The training data's categories and classes."""
        return ()

    @property
    def expected_names(self) -> set[str]:
        """Columns that will be asked for by name, which reveal a header."""
        raise NotImplementedError

    @property
    def unique_names(self) -> Collection[str]:
        """Names that a header must not repeat."""
        raise NotImplementedError

    @property
    def classes(self) -> Collection[str]:
        """The classes of the training source, when reading another with its targets."""
        return ()

    @property
    def reads_images(self) -> bool:
        """Whether the trained model has an input of images, when reading another source."""
        return False

    @property
    def reads_one_text(self) -> bool:
        """Whether the trained model's only input is a column of text."""
        return False

    @property
    def predicts_masks(self) -> bool:
        """Whether the trained model's target is a mask."""
        return False

    @property
    def allows_one_column(self) -> bool:
        return self.is_series

    def select_columns(self, file: str, header: Header, width: int) -> Layout:
        raise NotImplementedError

    def select_texts(self, folder: str, header: tuple[str, ...]) -> Layout:
        """Lay out a folder of texts: each one's path, its text and perhaps its class."""
        raise NotImplementedError

    def select_arrays(self, file: str, names: tuple[str, ...]) -> Layout | None:
        """Return an archive's layout, or None if its arrays are plainly `x` and perhaps `y`."""
        raise NotImplementedError

    def reads_whole(self, shape: tuple[int, ...]) -> bool:
        """Whether a lone array is one input, rather than columns to choose from."""
        raise NotImplementedError

    def reads_as_table(self, arrays: Mapping[str, Any] | Any) -> bool:
        """Whether a matrix or named vectors from Python are a table's columns."""
        return False

    def spelled_columns(self, layout: Layout) -> set[int]:
        """Return the inputs and targets that hold words, among which `1,5` is not a number."""
        raise NotImplementedError

    def clean(self, rows: Rows) -> Rows:
        """Rewrite odd cells as training did."""
        return rows

    def unused_columns(self, layout: Layout) -> list[int]:
        """Return the columns to read besides, since they may show how to split the rows."""
        return []

    def check_folder(self, folder: str, target: str) -> None:
        """Raise if a folder of images, whose targets are named `target`, cannot be read so."""
