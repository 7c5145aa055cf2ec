"""Hints for common command-line mistakes. They change only an error's help, never behaviour."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from netcli.errors import InputError, Place, input_error, shell_quote

if TYPE_CHECKING:
    from netcli.spec import Config

DATA_SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".gz",
    ".parquet",
    ".jsonl",
    ".xlsx",
    ".npy",
    ".npz",
    ".zip",
    ".bz2",
    ".xz",
}
OUTPUT_SUFFIXES = {".csv", ".npz", ".onnx", ".safetensors", ".py"}

# Hints for options that a command does not have, keyed by (command, option).
UNKNOWN_OPTION_HINTS = {
    ("train", "-o"): "name the run's folder with --out",
    ("sweep", "-o"): "name the sweep's folder with --out",
    ("train", "--target"): "`netcli init DATA --target COLUMN` writes a config to train",
    ("predict", "--data"): "name the data after the checkpoint, with no option",
    ("predict", "--horizon"): "a model keeps the horizons that `netcli init --horizon` gave it",
    ("predict", "--prompt"): "`netcli generate` continues a --prompt",
    ("export", "--format"): "the suffix of -o is the format: .onnx, .safetensors or .py",
}
# For each command, the option that an unexpected extra argument was probably meant for.
EXTRA_ARGUMENT_OPTIONS = {"init": "--target", "eval": "--data", "generate": "--prompt"}


def usage_hint(error: click.UsageError) -> str:
    """Return a hint for a usage error, or an empty string if there is none."""
    if not error.ctx:
        return ""
    command = error.ctx.command
    name = command.name or ""
    if isinstance(error, click.NoSuchOption):
        config_argument = any(each.name == "overrides" for each in command.params)
        set_hint = (
            _set_hint(error.option_name.lstrip("-").replace("-", "_")) if config_argument else ""
        )
        return UNKNOWN_OPTION_HINTS.get((name, error.option_name), set_hint)
    if isinstance(error, click.BadParameter) and error.param and error.param.name == "horizons":
        return "give a whole number of rows, and repeat it for more: --horizon 1 --horizon 6"
    if isinstance(error, click.MissingParameter) and error.ctx.params.get("pretrained"):
        return "put the data before --pretrained, which takes the next word as a model's name"
    if name in EXTRA_ARGUMENT_OPTIONS and "extra argument" in error.message:
        return f"did you mean to put {EXTRA_ARGUMENT_OPTIONS[name]} before it?"
    return ""


def _set_hint(key: str) -> str:
    """Suggest `--set` for a config key that was given as an option, as other trainers allow."""
    from netcli.spec.config import Spec
    from netcli.spec.data import DataSpec
    from netcli.spec.train import TrainSpec

    if key in ("lr", "learning_rate"):
        return "use --set train.optimizer.NAME.lr=VALUE, with the name of the config's optimizer"
    keys = {"data": "data.train"}
    for prefix, section in (("train.", TrainSpec), ("data.", DataSpec), ("", Spec)):
        keys = {each: prefix + each for each in section.model_fields} | keys
    return f"use --set {keys[key]}=VALUE" if key in keys else ""


@contextmanager
def _replace_hint(hint: str) -> Iterator[None]:
    """Replace the help of any `InputError` with `hint`, unless `hint` is empty."""
    try:
        yield
    except InputError as error:
        raise InputError(*(replace(x, help=hint or x.help) for x in error.problems)) from None


def read_config(path: Path, overrides: Sequence[str]) -> Config:
    """Load a config, with a hint if `path` looks like data or a run folder instead."""
    from netcli.documents.document import read_document
    from netcli.spec import load_config

    if hint := _config_hint(path):
        with _replace_hint(hint):
            if not isinstance(read_document(path).value, dict):
                raise input_error("this is not a config", Place(str(path)))
    return load_config(path, overrides)


def _config_hint(path: Path) -> str:
    for config in (path / "config.yaml", Path(f"{path}.yaml")):
        if config.is_file() and not path.is_file():
            return f"did you mean `{config}`?"
    if path.is_dir() or path.suffix.lower() in DATA_SUFFIXES:
        return f"if this is data, write a config for it with `netcli init {shell_quote(path)}`"
    return ""


@contextmanager
def output_flag_hint(outputs: Sequence[str]) -> Iterator[None]:
    """On an error, suggest `-o` if an `--output` value looks like a file name.

    In other tools, `--output` names a file. This checks for known suffixes, because the name of an
    output inside a block also contains a dot.
    """
    files = [shell_quote(x) for x in outputs if Path(x).suffix.lower() in OUTPUT_SUFFIXES]
    hint = "--output names one of the model's outputs; for a file, use -o "
    with _replace_hint(hint + files[0] if files else ""):
        yield
