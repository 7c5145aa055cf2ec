"""A conversation as tokens, through its model's chat template."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from netcli.encoders.subwords import Subwords
from netcli.errors import Place, input_error, quoted
from netcli.system.extras import from_extra

Message = Mapping[str, str]  # with the keys `role` and `content`

ASSISTANT = "assistant"
PLAIN_TEMPLATE = (  # for a model that has none
    "{% for message in messages %}{{ message.role | capitalize }}: {{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)


def prompt_tokens(
    subwords: Subwords, messages: Sequence[Message], place: Place | None = None
) -> list[int]:
    """Return the tokens after which the model writes its reply to `messages`."""
    _reject_control_tokens(subwords, messages, place)
    return _encode(subwords, [_render(subwords, messages, True, place)])[0]


def conversation_tokens(
    subwords: Subwords, messages: Sequence[Message], place: Place | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tokens up to the end of the last reply, and whether each is part of a reply."""
    _reject_control_tokens(subwords, messages, place)
    turns = [at for at, each in enumerate(messages) if each["role"] == ASSISTANT]
    texts = [
        _render(subwords, messages[: at + is_said], not is_said, place)
        for at in turns
        for is_said in (False, True)
    ]
    if not all(map(texts[-1].startswith, texts)):
        message = f"the chat template of {subwords.name} does not show where each reply starts"
        raise input_error(
            message, place, help="give a line for each reply, or choose another model"
        )
    pieces = [np.array(each, np.int32) for each in _encode(subwords, texts)]
    tokens, is_reply = pieces[-1], np.zeros(len(pieces[-1]), bool)
    for before, after in zip(pieces[::2], pieces[1::2], strict=True):
        start, stop = (common_length(each, tokens) for each in (before, after))
        if len(ends := np.flatnonzero(np.isin(tokens[start:stop], subwords.end_tokens))):
            stop = start + ends[-1] + 1  # what follows the end token is never generated
        is_reply[start:stop] = True
    return tokens[:stop], is_reply[:stop]


def common_length(first: np.ndarray, second: np.ndarray) -> int:
    count = min(len(first), len(second))
    return int(np.append(first[:count] != second[:count], True).argmax())


def _encode(subwords: Subwords, texts: Sequence[str]) -> list[list[int]]:
    return subwords.encode(texts, adds_special=not subwords.chat_template)  # a template has its own


def _reject_control_tokens(
    subwords: Subwords, messages: Sequence[Message], place: Place | None
) -> None:
    for token in subwords.control_tokens:
        if any(token in each["content"] for each in messages):
            message = f"a message holds {quoted(token)}, which the model reads as a control token"
            raise input_error(message, place, help="remove it: the chat template adds those")


def _render(
    subwords: Subwords, messages: Sequence[Message], awaits_reply: bool, place: Place | None
) -> str:
    with from_extra("hub", "a chat template"):
        import jinja2  # noqa: F401
    values = {"messages": messages, "add_generation_prompt": awaits_reply}
    try:
        template = _compiled(subwords.chat_template or PLAIN_TEMPLATE)
        return str(template.render(subwords.special_tokens | values))
    except Exception as error:  # a template can raise any error that an expression can
        cause = quoted(str(error), most=200)
        message = f"the chat template of {subwords.name} fails on these messages: {cause}"
        raise input_error(message, place) from None


@lru_cache(4)
def _compiled(template: str) -> Any:
    """A template comes from a stranger, so it runs in Jinja's sandbox."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def raise_exception(message: str) -> NoReturn:
        raise ValueError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda x, **options: json.dumps(
        x, ensure_ascii=False, **options
    )
    return environment.from_string(template, {"raise_exception": raise_exception})
