"""How netcli and PyTorch each name and lay out a layer's weights."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netcli.graph import Array, Shape

CONVOLUTIONS = ("conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d")
_NORMS = ("batch_norm", "layer_norm", "rms_norm", "group_norm", "instance_norm")
_NORM_NAMES = {"scale": "weight", "mean": "running_mean", "variance": "running_var"}
_PACKED = ("query", "key", "value")
_RECURRENT = re.compile(r"(?:layer(\d+)_)?(backward_)?(recurrent_)?(weight|bias)")


@dataclass(frozen=True)
class StoredWeight:
    """How a file stores one weight: as arrays of these `names` and `shape`, passed to `convert`."""

    names: tuple[str, ...]
    shape: Shape
    convert: Callable[..., Array] = np.asarray


def netcli_layout(kind: str, name: str, shape: Shape) -> StoredWeight:
    return StoredWeight((name,), shape)


def pytorch_layout(kind: str, name: str, shape: Shape) -> StoredWeight | None:
    """Return how the matching `torch.nn` module stores a weight, or None if there is no match."""
    if kind in _NORMS:
        return StoredWeight((_NORM_NAMES.get(name, name),), shape)
    if kind in ("embedding", "position_embedding"):
        return StoredWeight((name,), shape)
    if kind in CONVOLUTIONS and name == "weight":  # transposed convolutions permute alike
        window = range(2, len(shape))
        return StoredWeight(
            (name,), (*shape[:-3:-1], *shape[:-2]), lambda x: x.transpose(*window, 1, 0)
        )
    if kind in ("dense", "head", *CONVOLUTIONS):
        return _transposed(name, shape)
    if kind == "attention":
        return _attention_layout(name, shape)
    if kind in ("rnn", "lstm", "gru"):
        return _recurrent_layout(kind, name, shape)
    return None


def _transposed(name: str, shape: Shape) -> StoredWeight:
    return StoredWeight((name,), shape[::-1], np.transpose)


def _attention_layout(name: str, shape: Shape) -> StoredWeight:
    """Locate a weight in `MultiheadAttention`, which stacks its three input projections."""
    role, _, part = name.partition("_")
    if role not in _PACKED:
        return _transposed(f"out_proj.{part}", shape)
    stacked, third = (len(_PACKED) * shape[-1], *shape[:-1]), _PACKED.index(role)
    return StoredWeight((f"in_proj_{part}",), stacked, lambda x: np.split(x, len(_PACKED))[third].T)


def _recurrent_layout(kind: str, name: str, shape: Shape) -> StoredWeight:
    """Locate a recurrent weight. The gate order is ours; the two biases add up, except in a GRU."""
    parts = _RECURRENT.fullmatch(name)
    assert parts
    layer, is_backward, is_recurrent, part = parts.groups()
    place = f"l{int(layer or 1) - 1}{'_reverse' if is_backward else ''}"
    if part == "bias" and kind != "gru":
        return StoredWeight((f"bias_ih_{place}", f"bias_hh_{place}"), shape, np.add)
    return _transposed(f"{part}_{'hh' if is_recurrent else 'ih'}_{place}", shape)


LAYOUTS: dict[str, Callable[[str, str, Shape], StoredWeight | None]] = {
    "netcli": netcli_layout,
    "pytorch": pytorch_layout,
}
