"""The vision transformer (Dosovitskiy and others, 2021), and DINOv2 (Oquab and others, 2024)."""

from typing import ClassVar, Literal, NamedTuple

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, constant
from netcli.nn.layers.arguments import Positive, Rate
from netcli.pretrained.family import ACTIVATIONS, Activation, Depth, ImageFamily, Size, family
from netcli.pretrained.modules import Modules

CUBIC_SHARPNESS = -0.75  # PyTorch's


class _Names(NamedTuple):
    """Those of the modules in a block."""

    attention_norm: str = "layernorm_before"
    mlp_norm: str = "layernorm_after"
    expansion: str = "intermediate.dense"
    output: str = "output.dense"


@family("vit")
class Vit(ImageFamily):
    pooling = "first"
    names: ClassVar[_Names] = _Names()

    hidden_size: Size = 768
    num_hidden_layers: Depth = 12
    num_attention_heads: Size = 12
    intermediate_size: Size = 3072
    hidden_act: Activation = "gelu"
    hidden_dropout_prob: Rate = 0.0
    attention_probs_dropout_prob: Rate = 0.0
    layer_norm_eps: Positive = 1e-12
    image_size: Size = 224
    patch_size: Size = 16
    num_channels: Size = 3
    qkv_bias: bool = True

    @property
    def channels(self) -> int:
        return self.num_channels

    @property
    def mlp_size(self) -> int:
        return self.intermediate_size

    def encode(self, modules: Modules, images: Node) -> Node:
        x = modules.dropout(self._embed(modules, images), self.hidden_dropout_prob)
        for number in range(self.num_hidden_layers):
            x = self._block(modules, f"encoder.layer.{number}.", x)
        return modules.layer_norm("layernorm", x, self.layer_norm_eps)

    def _embed(self, modules: Modules, images: Node) -> Node:
        """Return the class token and then the patches, each with its position's vector added."""
        width, size, side = self.hidden_size, self.patch_size, self.image_size // self.patch_size
        name = "embeddings.patch_embeddings.projection"
        patches = modules.conv2d(name, images, filters=width, kernel=size, stride=size)
        batch, rows, columns, _ = patches.shape
        table = modules.parameter("embeddings.position_embeddings", (1, 1 + side**2, width))
        grid = table[0, 1:]
        if (rows, columns) != (side, side):
            down, across = (constant(_bicubic(side, x), grid.dtype) for x in (rows, columns))
            grid = across @ ops.reshape(down @ ops.reshape(grid, (side, -1)), (rows, side, width))
        first = modules.parameter("embeddings.cls_token", (1, 1, width)) + table[:, :1]
        rest = ops.reshape(patches, (batch, -1, width)) + ops.reshape(grid, (-1, width))
        return ops.concat([ops.broadcast_to(first, (batch, 1, width)), rest], 1)

    def _block(self, modules: Modules, block: str, x: Node) -> Node:
        names, width = self.names, self.hidden_size
        hidden = modules.layer_norm(block + names.attention_norm, x, self.layer_norm_eps)
        projections = [
            modules.dense(f"{block}attention.attention.{role}", hidden, width, self.qkv_bias)
            for role in ("query", "key", "value")
        ]
        heads, dropout = self.num_attention_heads, self.attention_probs_dropout_prob
        mixed = modules.attend(block, projections, heads, dropout)
        mixed = modules.dense(f"{block}attention.output.dense", mixed, width)
        x = x + self._branch(modules, f"{block}layer_scale1", mixed)

        hidden = modules.layer_norm(block + names.mlp_norm, x, self.layer_norm_eps)
        hidden = modules.dense(block + names.expansion, hidden, self.mlp_size)
        hidden = modules.dense(block + names.output, ACTIVATIONS[self.hidden_act](hidden), width)
        return x + self._branch(modules, f"{block}layer_scale2", hidden)

    def _branch(self, modules: Modules, scale_name: str, x: Node) -> Node:
        """Return what a residual branch adds, given its last layer's output."""
        return modules.dropout(x, self.hidden_dropout_prob)


@family("dinov2")
class Dinov2(Vit):
    names = _Names("norm1", "norm2", "mlp.fc1", "mlp.fc2")

    layer_norm_eps: Positive = 1e-6
    patch_size: Size = 14
    mlp_ratio: Positive = 4
    use_swiglu_ffn: Literal[False] = False

    @property
    def mlp_size(self) -> int:
        return int(self.hidden_size * self.mlp_ratio)

    def _branch(self, modules: Modules, scale_name: str, x: Node) -> Node:
        return x * modules.parameter(f"{scale_name}.lambda1", (self.hidden_size,))


def _bicubic(old: int, new: int) -> Array:
    """Return the matrix that resamples `old` values to `new`, with the kernel of Keys (1981)."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), CUBIC_SHARPNESS
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix
