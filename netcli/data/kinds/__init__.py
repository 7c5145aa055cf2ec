"""The kinds of data, one to a file. A kind says how a source's rows become a model's samples."""

from netcli.data.kinds.conversations import Conversations
from netcli.data.kinds.corpus import Corpus
from netcli.data.kinds.forecasts import Forecasts
from netcli.data.kinds.independent import IndependentRows
from netcli.data.kinds.segmentation import Segmentation
from netcli.data.kinds.text import Text
from netcli.data.kinds.windows import Windows
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.spec.data import DataSpec

__all__ = ["Text", "kind_for", "kind_of", "kind_to_fit"]

# The first that accepts the data is their kind.
KINDS = Conversations(), Corpus(), Text(), Forecasts(), Windows(), Segmentation(), IndependentRows()


def kind_for(data: DataSpec) -> IndependentRows:
    """Return the kind of data that a config describes."""
    return next(kind for kind in KINDS if kind.accepts(data))


def kind_to_fit(data: DataSpec, rows: Rows, schema: Schema) -> IndependentRows:
    """Return the kind of data that a config describes, now that its targets are known."""
    return next(kind for kind in KINDS if kind.accepts(data) and kind.suits(rows, schema))


def kind_of(preprocessor: Preprocessor) -> IndependentRows:
    """Return the kind of data that a preprocessor was fitted to."""
    return next(kind for kind in KINDS if kind.was_fitted(preprocessor))
