"""How a published model's texts and images are prepared, as its files say."""

from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt

from netcli.pretrained.family import FAMILIES, ImageFamily, TextFamily
from netcli.pretrained.published import CHAT_TEMPLATE, CONFIG, Published, read_text

DEFAULT_MAX_TOKENS = 512
Side = Annotated[int, Field(gt=0, le=4096)]
Sides = Side | dict[str, Side | None]
Mean = tuple[float, ...]
Std = tuple[PositiveFloat, ...]


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _default_template(template: Any) -> Any:
    match template:
        case [*named]:
            found = (x for x in named if isinstance(x, dict) and x.get("name") == "default")
            return next(found, {}).get("template")
    return template


SpecialToken = Annotated[str | None, BeforeValidator(_content)]


class _TokenizerConfig(BaseModel):
    bos_token: SpecialToken = None
    eos_token: SpecialToken = None
    chat_template: Annotated[str | None, BeforeValidator(_default_template)] = None


class _SentenceConfig(BaseModel):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False


class _EndTokens(BaseModel):
    eos_token_id: int | list[int] | None = None


class TextSettings(NamedTuple):
    max_tokens: int
    is_lower_case: bool
    special_tokens: dict[str, str]  # by the names that a chat template uses
    end_tokens: tuple[int, ...]  # besides any `eos_token`
    chat_template: str


def text_settings(published: Published) -> TextSettings:
    """The tokenizer may be that of an architecture that netcli lacks."""
    own, older = (
        published.parse(_TokenizerConfig, name)
        for name in ("tokenizer_config.json", "special_tokens_map.json")
    )
    sentences = published.parse(_SentenceConfig, "sentence_bert_config.json")
    family = published.family if published.architecture in FAMILIES else None
    limit = family.max_tokens if isinstance(family, TextFamily) else DEFAULT_MAX_TOKENS
    special = {x: getattr(own, x) or getattr(older, x) for x in ("bos_token", "eos_token")}
    ends = [published.parse(_EndTokens, x).eos_token_id for x in (CONFIG, "generation_config.json")]
    template = published.folder / CHAT_TEMPLATE
    return TextSettings(
        min(limit, sentences.max_seq_length or limit),
        sentences.do_lower_case,
        {name: token for name, token in special.items() if token},
        tuple(
            x for end in ends if end is not None for x in ([end] if isinstance(end, int) else end)
        ),
        read_text(template) if template.exists() else own.chat_template or "",
    )


class _ImageProcessor(BaseModel):
    size: Sides | None = None
    crop_size: Sides | None = None
    do_normalize: bool = True
    image_mean: Mean = (0.485, 0.456, 0.406)  # ImageNet's
    image_std: Std = (0.229, 0.224, 0.225)


class _TimmImages(BaseModel):
    input_size: tuple[Side, Side, Side]
    mean: Mean
    std: Std


class _TimmConfig(BaseModel):
    pretrained_cfg: _TimmImages | None = None


class ImageSettings(NamedTuple):
    shape: tuple[int, int, int]
    mean: Mean  # this and the next are for pixels from 0 to 1
    std: Std


def image_settings(published: Published) -> ImageSettings:
    family = published.family
    assert isinstance(family, ImageFamily)
    if timm := published.parse(_TimmConfig, CONFIG).pretrained_cfg:
        return ImageSettings((*timm.input_size[1:], family.channels), timm.mean, timm.std)
    processor = published.parse(_ImageProcessor, "preprocessor_config.json")
    size = processor.crop_size or processor.size or getattr(family, "image_size", 224)
    sides = size if isinstance(size, dict) else {"shortest_edge": size}
    height, width = (sides.get(x) or sides.get("shortest_edge") or 224 for x in ("height", "width"))
    moments = (
        (processor.image_mean, processor.image_std) if processor.do_normalize else [(0,), (1,)]
    )
    mean, std = (each[: family.channels] for each in moments)
    return ImageSettings((height, width, family.channels), mean, std)
