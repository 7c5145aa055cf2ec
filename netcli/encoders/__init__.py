"""How columns become a model's inputs and targets. Nothing here knows of files or splits.

An `Encoder` is all about one type of column, an `Input` about one kind of input to the model, and
a `Target` about one task. Each is fitted once, frozen, and stored in the checkpoint.
"""

from netcli.encoders import columns as columns  # registers the column types
from netcli.encoders.encoder import ENCODERS, ColumnOptions, Encoder
from netcli.encoders.inputs.base import Input, InputOptions, Values
from netcli.encoders.inputs.columns import CategoryInput, ColumnsInput
from netcli.encoders.inputs.image import ImageInput
from netcli.encoders.inputs.series import SeriesInput
from netcli.encoders.inputs.subwords import SubwordsInput
from netcli.encoders.inputs.tensor import TensorInput
from netcli.encoders.inputs.tokens import Tokenizer, TokensInput
from netcli.encoders.targets.base import TARGETS, Target
from netcli.encoders.targets.categorical import CategoricalTarget
from netcli.encoders.targets.classes import ClassTarget
from netcli.encoders.targets.forecast import ForecastTarget
from netcli.encoders.targets.labels import LabelsTarget
from netcli.encoders.targets.masks import MaskTarget
from netcli.encoders.targets.number import NumberTarget
from netcli.encoders.targets.tokens import TokenTarget

__all__ = [
    "ENCODERS",
    "TARGETS",
    "CategoricalTarget",
    "CategoryInput",
    "ClassTarget",
    "ColumnOptions",
    "ColumnsInput",
    "Encoder",
    "ForecastTarget",
    "ImageInput",
    "Input",
    "InputOptions",
    "LabelsTarget",
    "MaskTarget",
    "NumberTarget",
    "SeriesInput",
    "SubwordsInput",
    "Target",
    "TensorInput",
    "TokenTarget",
    "Tokenizer",
    "TokensInput",
    "Values",
]
