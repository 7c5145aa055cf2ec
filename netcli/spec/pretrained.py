"""Filling in how the data are read for the `pretrained` layers that read them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from netcli.encoders.subwords import Subwords
from netcli.errors import input_error
from netcli.pretrained.family import TextFamily
from netcli.pretrained.preprocessing import image_settings
from netcli.pretrained.published import TOKENIZER, Published
from netcli.readers.files import suffix_of
from netcli.spec.data import DataSpec, TokenizerSpec
from netcli.spec.formula import dotted
from netcli.spec.images import Moments
from netcli.spec.imports import pretrained_items
from netcli.spec.items import Block, Item
from netcli.spec.loading import Config
from netcli.spec.sources import FileSource, MemorySource


def with_pretrained_inputs(config: Config) -> Config:
    """Give each such input any `tokenizer`, or `shape` and `scale`, that it lacks."""
    data = config.spec.data
    for name, published in _readers(config):
        if not isinstance(published.family, TextFamily):
            data = _with_images(data, name, published)
        elif not (data.input_keys(name).tokenizer or _holds_arrays(data) or data.tokens):
            if data.window:
                message = "a window cannot hold the tokens that this model reads"
                raise input_error(message, published.place)
            data = data.with_input_keys(name, tokenizer=TokenizerSpec(name=published.name))
    return config if data is config.spec.data else config.with_data(data)


def require_own_tokenizers(config: Config) -> None:
    """Raise if a model that has a tokenizer would read another's tokens."""
    for name, published in _readers(config):
        given = config.spec.data.input_keys(name).tokenizer
        if given and given.name != published.name and (published.folder / TOKENIZER).exists():
            ours, own = (Subwords.of_model(x.name, published.place) for x in (given, published))
            if not ours.has_indices_of(own):
                raise input_error(
                    f"{published.name} reads the input {name}, which has the tokens of "
                    f"{given.name}, and their tokenizers differ",
                    published.place,
                    help="remove `tokenizer`; for two models, list the text under `inputs` twice",
                )


def without_adapters(config: Config) -> Config:
    """Return the config with no `lora` in any layer, for weights that have absorbed theirs."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(plain, value)]
        if not isinstance(value, dict):
            return value
        if isinstance(options := value.get("pretrained"), dict):
            return value | {"pretrained": options | {"lora": None}}
        return {key: plain(each) for key, each in value.items()}

    merged = Config.of(replace(config.document, value=plain(config.document.value)))
    return replace(merged, onnx_files=config.onnx_files, published=config.published)


def _readers(config: Config) -> Iterator[tuple[str, Published]]:
    """Yield each model that reads an input as it is, after the name of that input."""
    for own in (config, *config.members.values()):
        for layer, _, item in pretrained_items(own.architecture):
            published = config.published.get(layer.name, item.place)
            _ = published.family  # which raises for an unknown architecture
            if name := _input_of(item, own):
                yield name, published


def _input_of(item: Item, config: Config) -> str:
    model, groups = config.architecture.model, config.spec.data.inputs
    if not (top := next((each for each in model if _starts_with(each, item)), None)):
        return ""
    if top.sources:
        name = ".".join(dotted(top.sources[0].tree))
        return name if name in ("x", *groups) else ""
    return "" if top is not model[0] else next(iter(groups)) if len(groups) == 1 else "x"


def _starts_with(outer: Item, item: Item) -> bool:
    match outer.action:
        case Block((first, *_)) if not first.sources:
            return _starts_with(first, item)
    return outer is item


def _with_images(data: DataSpec, name: str, published: Published) -> DataSpec:
    settings, keys = image_settings(published), data.input_keys(name)
    if not keys.scale:
        data = data.with_input_keys(name, scale=Moments(mean=settings.mean, std=settings.std))
    if _holds_arrays(data) or len(keys.shape or ()) not in (0, 2):
        return data
    return data.with_input_keys(
        name, shape=(*(keys.shape or settings.shape)[:2], settings.shape[2])
    )


def _holds_arrays(data: DataSpec) -> bool:
    if isinstance(source := data.train, MemorySource):
        return source.content.table is None and source.content.frame is None
    return not isinstance(source, FileSource) or suffix_of(source.path) in (".npz", ".npy")
