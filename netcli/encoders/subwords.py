"""A published model's tokenizer, which a checkpoint stores whole."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pydantic import NonNegativeInt

from netcli.encoders.stored import Length, Stored
from netcli.errors import Place, input_error
from netcli.pretrained.preprocessing import text_settings
from netcli.pretrained.published import TOKENIZER, Published, read_json
from netcli.system.extras import from_extra

TEXTS_AT_ONCE = 1024


class Subwords(Stored):
    name: str  # of the model
    definition: str  # its tokenizer.json, without any padding or truncation of its own
    max_tokens: Length  # that the model reads
    is_lower_case: bool = False
    special_tokens: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    end_tokens: tuple[NonNegativeInt, ...] = ()
    chat_template: str = ""

    @staticmethod
    def of_model(name: str, place: Place | None) -> "Subwords":
        published = Published.read(name, place)
        if not (path := published.folder / TOKENIZER).exists():
            hint = "in `transformers`, a fast tokenizer's `save_pretrained` writes it"
            raise published.error(f"it has no {TOKENIZER}", hint)
        if not isinstance(definition := read_json(path), dict):
            raise published.error(f"its {TOKENIZER} holds no tokenizer")
        definition |= {"padding": None, "truncation": None}
        found = Subwords(
            name=name,
            definition=json.dumps(definition, ensure_ascii=False, separators=(",", ":")),
            **text_settings(published)._asdict(),
        )
        own = found._tokenizer.token_to_id(found.special_tokens.get("eos_token", ""))
        ends = {*found.end_tokens, own} & {*range(found.size)}
        return found.replace(end_tokens=tuple(sorted(ends)))

    @property
    def _tokenizer(self) -> Any:
        return _load_tokenizer(self.definition, self.name)

    @property
    def size(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def encode(self, texts: Sequence[str], adds_special: bool = True) -> list[list[int]]:
        """`adds_special` puts the model's own marks, such as `[CLS]`, around each text."""
        try:
            "".join(texts).encode()
        except UnicodeError:
            raise input_error("a text holds bytes that are not UTF-8") from None
        texts = [text.lower() for text in texts] if self.is_lower_case else list(texts)
        return [
            each.ids
            for start in range(0, len(texts), TEXTS_AT_ONCE)
            for each in self._tokenizer.encode_batch(
                texts[start : start + TEXTS_AT_ONCE], add_special_tokens=adds_special
            )
        ]

    def has_indices_of(self, other: "Subwords") -> bool:
        """Whether both give each token the same index, whatever else they do."""
        ours, theirs = (json.loads(x.definition)["model"].get("vocab") for x in (self, other))
        return bool(ours == theirs)

    def decode(self, indices: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(map(int, indices)), skip_special_tokens=False))

    @property
    def closing_tokens(self) -> list[int]:
        """Those that `encode` puts after every text, such as `[SEP]`."""
        (marked,), (plain,) = (self.encode(["a"], adds_special) for adds_special in (True, False))
        return marked[marked.index(plain[0]) + len(plain) :] if plain else []

    @property
    def control_tokens(self) -> list[str]:
        """The texts that stand for a special token wherever they occur."""
        return _control_tokens(self.definition)

    def vocabulary(self) -> tuple[str, ...]:
        """Return a distinct name for each token: its text, or else its index in angle brackets."""
        texts = [self.decode([index]) for index in range(self.size)]
        uses = Counter(texts)
        return tuple(
            text if uses[text] == 1 and text and "\ufffd" not in text else f"<token {index}>"
            for index, text in enumerate(texts)
        )


@lru_cache(4)
def _control_tokens(definition: str) -> list[str]:
    added = json.loads(definition).get("added_tokens", [])
    return [each["content"] for each in added if each.get("special")]


@lru_cache(4)
def _load_tokenizer(definition: str, name: str) -> Any:
    with from_extra("hub", "a published model's tokenizer"):
        import tokenizers
    try:
        loaded = tokenizers.Tokenizer.from_str(definition)
        # From version 1 it must be compiled. `transformers` still needs an earlier one.
        return loaded.compile() if hasattr(loaded, "compile") else loaded
    except Exception as error:  # earlier versions raise nothing narrower
        cause = str(error).partition("\n")[0][:200]
        raise input_error(f"cannot load the tokenizer of {name}: {cause}") from None
