"""The layers, one file for each family. The first axis of every input is the batch."""

from netcli.nn.layers import (
    convolution,
    embeddings,
    forecasting,
    normalisation,
    pooling,
    recurrent,
    tabular,
    theta,
)
from netcli.nn.layers.arguments import Bias, Init
from netcli.nn.layers.basic import dense
from netcli.nn.layers.inputs import InputShapeError
from netcli.nn.layers.multihead import attend, attention

__all__ = [
    "Bias",
    "Init",
    "InputShapeError",
    "attend",
    "attention",
    "convolution",
    "dense",
    "embeddings",
    "forecasting",
    "normalisation",
    "pooling",
    "recurrent",
    "tabular",
    "theta",
]
