"""Filling in how the data are read for the `pretrained` layers that read them."""

from dataclasses import replace
from typing import Any

from netcli.encoders.subwords import Subwords
from netcli.errors import input_error
from netcli.pretrained.family import TextFamily
from netcli.pretrained.preprocessing import image_settings
from netcli.pretrained.published import Published
from netcli.readers.files import suffix_of
from netcli.spec.data import DataSpec, TokenizerSpec
from netcli.spec.formula import dotted
from netcli.spec.images import Moments
from netcli.spec.imports import pretrained_items
from netcli.spec.items import Item
from netcli.spec.loading import Config
from netcli.spec.sources import FileSource, MemorySource


def with_pretrained_inputs(config: Config) -> Config:
    """Give each such input any `tokenizer`, or `shape` and `scale`, that it lacks."""
    given = data = config.spec.data
    for own in (config, *config.members.values()):
        for layer, _, item in pretrained_items(own.architecture):
            published = config.published.get(layer.name, item.place)
            is_text = isinstance(published.family, TextFamily)
            if not (name := _input_of(item, own)):
                continue
            if not is_text:
                data = _with_images(data, name, published)
            elif not (given.input_keys(name).tokenizer or _holds_arrays(data) or data.tokens):
                data = _with_tokenizer(data, name, published)
    return config if data is given else config.with_data(data)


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


def _input_of(item: Item, config: Config) -> str:
    """Name the input that a top-level item reads as it is, if there is one."""
    model, groups = config.architecture.model, config.spec.data.inputs
    if not any(item is each for each in model):
        return ""
    if item.sources:
        name = ".".join(dotted(item.sources[0].tree))
        return name if name in ("x", *groups) else ""
    return "" if item is not model[0] else next(iter(groups)) if len(groups) == 1 else "x"


def _with_tokenizer(data: DataSpec, name: str, published: Published) -> DataSpec:
    if data.window:
        raise input_error("a window cannot hold the tokens that this model reads", published.place)
    if not (first := data.input_keys(name).tokenizer):
        return data.with_input_keys(name, tokenizer=TokenizerSpec(name=published.name))
    names = {first.name, published.name}
    if (
        len(names) > 1
        and len({Subwords.of_model(x, published.place).definition for x in names}) > 1
    ):
        raise input_error(
            f"{first.name} and {published.name} read the input {name}, but their tokenizers differ",
            published.place,
            help="list the text under `inputs` twice, once for each",
        )
    return data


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
