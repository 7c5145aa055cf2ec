"""Hints for an unknown or misplaced config key."""

from collections.abc import Collection

from netcli.documents.section import Section
from netcli.errors import did_you_mean
from netcli.nn import OPTIMIZERS
from netcli.spec.calls import parameters_of
from netcli.spec.config import Spec
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource
from netcli.spec.train import TrainSpec

# What other trainers call the same things.
_SYNONYMS = {
    "learning_rate": "lr",
    "layers": "model",
    "kernel_size": "kernel",
    "pool_size": "size",
    "use_bias": "bias",
    "out_features": "units",
    "out_channels": "filters",
    "p": "rate",
    "eps": "epsilon",
    "patience": "early_stopping",
    "label": "target",
    "sample_weight": "weight",
    "num_heads": "heads",
    "num_layers": "layers",
    "hidden_size": "units",
    "return_sequences": "sequence",
    "scheduler": "schedule",
    "warmup_steps": "warmup",
    "max_grad_norm": "clip_norm",
    "gradient_accumulation": "accumulate",
    "min": "low",
    "max": "high",
}


def hint_for_key(key: str, known: Collection[str]) -> str:
    """Return a hint for `key`, which is not among the `known` keys, or an empty string."""
    ours = _SYNONYMS.get(key, key)
    if ours in known:
        return f"did you mean `{ours}`?"
    return _section_hint(ours) or did_you_mean(key, known)


def _section_hint(key: str) -> str:
    """Return a hint that names the section where `key` belongs, or an empty string."""
    for name in ["adam", *OPTIMIZERS]:
        if key in (parameter.name for parameter in parameters_of(OPTIMIZERS[name])):
            written = f"`optimizer: {{{name}: {{{key}: ...}}}}` under `train`"
            setting = f"--set train.optimizer.{name}.{key}=..."
            return f"write {written}, or {setting}, with your optimizer's name"
    sections: list[tuple[type[Section], str]] = [
        (Spec, "at the top of the config, not indented"),
        (TrainSpec, f"under `train`, as train.{key}"),
        (DataSpec, f"under `data`, as data.{key}"),
        (FileSource, f"with a file, as in `train: {{path: FILE, {key}: ...}}`"),
    ]
    return next(
        (f"`{key}` goes {where}" for section, where in sections if key in section.model_fields), ""
    )
