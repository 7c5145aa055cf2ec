"""What the user says about the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from netcli.spec.data import DataSpec, Task
from netcli.spec.sources import Source

ColumnKey = int | str  # a position, or a name
Kind = Literal["table", "series", "text", "images", "arrays"]


@dataclass(frozen=True)
class Request:
    """The options of `netcli init`. Whatever is left out is inferred."""

    source: Source
    targets: tuple[ColumnKey, ...] = ()
    task: Task | None = None
    kind: Kind | None = None
    group: ColumnKey | None = None
    time: ColumnKey | None = None
    series: ColumnKey | None = None
    horizons: tuple[int, ...] = ()
    known: tuple[ColumnKey, ...] = ()
    time_limit: float | None = None  # seconds, for training
    pretrained: tuple[str, ...] = ()  # the names of published models; an empty one is the default
    folder: Path = Path()  # of the config

    def data(self, **keys: Any) -> DataSpec:
        """Return a `data` section that trains on the source."""
        source = self.source.model_dump(exclude_unset=True)
        return DataSpec.model_validate({"train": source, **keys})

    @property
    def series_options(self) -> list[str]:
        """The options for a series that are given, as they are typed."""
        values = {
            "--time": self.time,
            "--series": self.series,
            "--horizon": self.horizons or None,
            "--known": self.known or None,
        }
        return [option for option, value in values.items() if value is not None]

    @property
    def asks_for_series(self) -> bool:
        return self.kind == "series" or bool(self.series_options)
