"""A model's layers, built for PyTorch. Images have PyTorch's axes: channels, height, width."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, scaled_dot_product_attention

from benchmarks import layers
from benchmarks.layers import Layer, Shape

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky_relu": partial(nn.LeakyReLU, inplace=True),
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def build(layer: Layer, shape: Shape) -> nn.Module:
    """Return the module for inputs of `shape`."""
    channels, is_image = shape[-1], len(shape) == 3
    match layer:
        case layers.Chain():
            return nn.Sequential(*(build(*each) for each in layer.with_input_shapes(shape)))
        case layers.Residual(body, shortcut):
            return Residual(build(body, shape), build(shortcut, shape))
        case layers.Activation(name):
            return ACTIVATIONS[name]()
        case layers.Dense(units):
            return nn.Linear(channels, units)
        case layers.Convolution(filters, kernel, stride, padding, groups, bias):
            return nn.Conv2d(channels, filters, kernel, stride, padding, groups=groups, bias=bias)
        case layers.Pool(kind, window):
            return nn.MaxPool2d(window) if kind == "max" else nn.AvgPool2d(window)
        case layers.SlidingMaxPool(size, stride, padding):
            return nn.MaxPool2d(size, stride, padding)
        case layers.GlobalAveragePool() if is_image:
            # Unlike that of a plain mean, this gradient keeps the memory format.
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case layers.GlobalAveragePool():
            return Function(lambda x: x.mean(1))
        case layers.Flatten():
            return Function(_flatten_image) if is_image else nn.Flatten()
        case layers.PixelsAsSequence():
            return Function(lambda x: x.flatten(2).transpose(1, 2).contiguous())
        case layers.BatchNorm():
            return nn.BatchNorm2d(channels) if is_image else nn.BatchNorm1d(channels)
        case layers.LayerNorm():
            return nn.LayerNorm(channels)
        case layers.Dropout(rate):
            return nn.Dropout(rate)
        case layers.Embedding(vocabulary, units):
            return nn.Embedding(vocabulary, units)
        case layers.PositionEmbedding():
            return PositionEmbedding(shape)
        case layers.Attention():
            return Attention(layer, channels)
        case layers.Recurrent():
            return Recurrent(layer, channels)
        case layers.Variational(encoder, decoder):
            return Variational(build(encoder, shape), build(decoder, layer.latent_shape(shape)))
    raise NotImplementedError(f"PyTorch has no {layer}")


def _flatten_image(x: Tensor) -> Tensor:
    """Flatten in memory order, which needs no copy."""
    return (x if x.is_contiguous() else x.permute(0, 2, 3, 1)).flatten(1)


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class PositionEmbedding(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(shape))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class Attention(nn.Module):
    def __init__(self, layer: layers.Attention, width: int) -> None:
        super().__init__()
        self.heads, self.causal = layer.heads, layer.causal
        self.project, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        mixed = scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Recurrent(nn.Module):
    def __init__(self, layer: layers.Recurrent, channels: int) -> None:
        super().__init__()
        self.sequence = layer.sequence
        kind = nn.LSTM if layer.cell == "lstm" else nn.GRU
        self.cell = kind(channels, layer.units, batch_first=True)
        if layer.cell == "lstm":
            # Its second bias only adds to the first, and netcli has none. A GRU needs both.
            self.cell.bias_hh_l0.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        outputs, state = self.cell(x)
        if self.sequence:
            return outputs
        last = state[0] if isinstance(state, tuple) else state
        return last.squeeze(0)


class Variational(nn.Module):
    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, x: Tensor) -> Tensor:
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2
        return mse_loss(self.decoder(latent), x, reduction="none").sum(1) + divergence
