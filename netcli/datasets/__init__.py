"""Files to encoded arrays and splits."""

from netcli.datasets.consistency import contradictions
from netcli.datasets.dataset import Chunk, Dataset, Field, Split
from netcli.datasets.encoding import (
    ClassTarget,
    Encoding,
    Input,
    LabelsTarget,
    NumberTarget,
    Target,
    TextEncoding,
)
from netcli.datasets.loading import load_dataset, load_held_out, load_source
from netcli.datasets.reading.layout import Locate
from netcli.datasets.streaming import stream_unlabelled
from netcli.datasets.upgrade import upgraded_encoding

__all__ = [
    "Chunk",
    "ClassTarget",
    "Dataset",
    "Encoding",
    "Field",
    "Input",
    "LabelsTarget",
    "Locate",
    "NumberTarget",
    "Split",
    "Target",
    "TextEncoding",
    "contradictions",
    "load_dataset",
    "load_held_out",
    "load_source",
    "stream_unlabelled",
    "upgraded_encoding",
]
