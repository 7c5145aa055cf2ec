"""From a config's sources to encoded splits. Every command takes the same road:

    source - Rows - Schema - split - Preprocessor.fit - transform - Dataset

A stored run skips `Schema` and `fit`, and uses the `Preprocessor` in its checkpoint.
"""

from netcli.data.dataset import Chunk, Dataset, Field, Split
from netcli.data.kinds import kind_of
from netcli.data.loading import load_dataset, load_source
from netcli.data.preprocessor import Preprocessor

__all__ = [
    "Chunk",
    "Dataset",
    "Field",
    "Preprocessor",
    "Split",
    "kind_of",
    "load_dataset",
    "load_source",
]
