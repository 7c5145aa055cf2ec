"""Reading JSON Lines of chat messages, or of prompts and replies. A JSON list of them will do."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from netcli.errors import Place, input_error, listed, quoted
from netcli.readers.text import normalise

Messages = list[dict[str, str]]  # each with a `role` and a `content`

LIST_KEYS = ("messages", "conversations", "conversation")
PROMPT_KEYS = ("prompt", "instruction", "question", "input")
REPLY_KEYS = ("completion", "response", "reply", "answer", "output")
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant"),
}
FORM_HINT = (
    'write each line as {"prompt": "...", "completion": "..."}, or as '
    '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}'
)


def read_conversations(text: str, file: str) -> Iterator[tuple[int, Messages]]:
    """Yield each conversation with its line, or with its number in a list. Each ends in a reply."""
    for line, record in _records(text, file):
        place = Place(file, line)
        messages = _messages(record, place, needs_reply=True)
        while messages and messages[-1]["role"] != "assistant":
            messages.pop()
        if not messages or messages[0]["role"] == "assistant":
            lack = "starts with a reply" if messages else "has no reply to learn"
            raise input_error(f"this conversation {lack}", place, help=FORM_HINT)
        yield line, messages


def read_prompts(text: str, file: str) -> Iterator[tuple[int, Messages]]:
    """Yield each conversation up to the user's last message. It needs no reply."""
    for line, record in _records(text, file):
        messages = _messages(record, Place(file, line), needs_reply=False)
        while messages and messages[-1]["role"] != "user":
            messages.pop()
        if not messages:
            raise input_error("this has no message to reply to", Place(file, line), help=FORM_HINT)
        yield line, messages


def holds_conversations(text: str) -> bool:
    """Whether the first record has the keys of a conversation."""
    try:
        first, _ = json.JSONDecoder().raw_decode(re.sub(r"^\s*\[?\s*", "", text))
    except (ValueError, RecursionError):
        return False
    return isinstance(first, dict) and has_conversation_keys(first)


def has_conversation_keys(written: Iterable[str]) -> bool:
    keys = _in_lower_case(dict.fromkeys(written))
    return bool(_key(keys, LIST_KEYS) or (_key(keys, PROMPT_KEYS) and _key(keys, REPLY_KEYS)))


def _records(text: str, file: str) -> Iterator[tuple[int, Any]]:
    if re.match(r"\s*\[", text):
        yield from enumerate(_parsed(text, file, 1), 1)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, _parsed(line, file, number)


def _parsed(text: str, file: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_float=str, parse_int=str, strict=False)
    except (json.JSONDecodeError, RecursionError) as error:
        place = Place(
            file, first_line - 1 + getattr(error, "lineno", 1), getattr(error, "colno", 0)
        )
        cause = getattr(error, "msg", "it nests too deeply").removesuffix(" at")
        raise input_error(f"this is not valid JSON: {cause}", place, help=FORM_HINT) from None


def _key(record: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((key for key in keys if key in record), "")


def _messages(written: Any, place: Place, needs_reply: bool) -> Messages:
    if not isinstance(written, dict):
        raise input_error("this is not a JSON object", place, help=FORM_HINT)
    record = _in_lower_case(written)
    system = _turns(record.get("system") or [], "system", place)
    if key := _key(record, LIST_KEYS):
        return system + _turns(record[key], "user", place)
    prompt, reply = _key(record, PROMPT_KEYS), _key(record, REPLY_KEYS)
    if not prompt or (needs_reply and not reply):
        found = listed(map(quoted, written), most=6) or "no keys"
        message = f"this has {found}, but no prompt{' and reply' * needs_reply}"
        raise input_error(message, place, help=FORM_HINT)
    asked = _turns(record[prompt], "user", place)
    for key in ("input", "context"):  # what an instruction is about
        if key != prompt and record.get(key) and asked:
            asked[-1]["content"] += f"\n\n{_content(record[key], place)}"
    return system + asked + (_turns(record[reply], "assistant", place) if needs_reply else [])


def _in_lower_case(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def _turns(value: Any, role: str, place: Place) -> Messages:
    """Return a list of messages as it is, or a text as one message of this `role`."""
    if not isinstance(value, list):
        return [{"role": role, "content": _content(value, place)}]
    messages = []
    if not all(isinstance(each, dict) for each in value):
        raise input_error("a message here is not a JSON object", place, help=FORM_HINT)
    for each in map(_in_lower_case, value):
        if (own := str(each.get("role", each.get("from"))).lower()) not in ROLES:
            message = f"a message's role must be system, user or assistant, but is {quoted(own)}"
            raise input_error(message, place)
        content = _content(each.get("content", each.get("value")), place)
        messages.append({"role": ROLES[own], "content": content})
    return messages


def _content(value: Any, place: Place) -> str:
    match value:
        case str():  # an escape can spell half a character, which is lost
            return normalise(value.encode(errors="replace").decode().replace("\0", ""))
        case [*parts] if all(isinstance(x, dict) and "text" in x for x in parts):
            return "".join(_content(each["text"], place) for each in parts)
    found = quoted(json.dumps(value))
    raise input_error(f"a message must be a text, but is {found}", place, help=FORM_HINT)
