"""The layers, one file for each family. Each reads a batch, whose first axis it never touches."""

from netcli.nn.layers import convolution, embeddings, normalisation, pooling, recurrent
from netcli.nn.layers.arguments import Bias, Init
from netcli.nn.layers.basic import dense
from netcli.nn.layers.inputs import InputShapeError
from netcli.nn.layers.multihead import attention

__all__ = [
    "Bias",
    "Init",
    "InputShapeError",
    "attention",
    "convolution",
    "dense",
    "embeddings",
    "normalisation",
    "pooling",
    "recurrent",
]
