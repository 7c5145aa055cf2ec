"""Files to encoded arrays and splits."""

from netcli.datasets.dataset import Dataset, Split
from netcli.datasets.encoding import ClassTarget, Encoding, NumberTarget
from netcli.datasets.layout import Locate
from netcli.datasets.loading import load_dataset, load_held_out, load_source

__all__ = [
    "ClassTarget",
    "Dataset",
    "Encoding",
    "Locate",
    "NumberTarget",
    "Split",
    "load_dataset",
    "load_held_out",
    "load_source",
]
