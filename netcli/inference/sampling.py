"""Sampling text from a language model, a token at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.encoders import Tokenizer
from netcli.encoders.chat import Message, prompt_tokens
from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.inference.generation import require_finite
from netcli.inference.language_model import LanguageModel, language_model_for

DECODED_CONTEXT = 8  # earlier tokens, which decide the spacing of the next
INCOMPLETE = "\ufffd"  # ends a text whose last character has bytes in the next token
MAX_CHARACTER_TOKENS = 4


@dataclass(frozen=True)
class Sampling:
    length: int  # the most tokens
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    stops: Sequence[str] = ()
    seed: int = 0

    def next_token(self, logits: Array, random: "np.random.Generator") -> int:
        """`top_p` keeps the fewest likeliest tokens that have so much (Holtzman et al., 2020)."""
        if not self.temperature:
            return int(logits.argmax())
        weights = np.exp((logits.astype(np.float64) - logits.max()) / self.temperature)
        candidates = np.arange(len(logits))
        if self.top_k and self.top_k < len(logits):
            floor = np.partition(logits, -self.top_k)[-self.top_k]
            candidates = _likeliest_first(logits, logits >= floor)[: self.top_k]
        if self.top_p < 1:
            total = weights[candidates].sum()
            # Sorting a whole vocabulary is slow, and these together weigh less than what is cut.
            is_light = weights[candidates] < (1 - self.top_p) * total / len(candidates) / 2
            candidates = candidates[_likeliest_first(logits[candidates], ~is_light)]
            count = weights[candidates].cumsum().searchsorted(self.top_p * total) + 1
            candidates = candidates[:count]
        totals = weights[candidates].cumsum()
        return int(candidates[totals.searchsorted(random.random() * totals[-1], "right")])


def _likeliest_first(logits: Array, is_kept: Array) -> Array:
    kept = np.flatnonzero(is_kept)
    return np.asarray(kept[np.argsort(-logits[kept], kind="stable")])


def stream_text(
    trained: TrainedModel, backend: Backend, prompt: str, system: str | None, sampling: Sampling
) -> Iterator[str]:
    """Yield the prompt and what follows it, in pieces. A chat model gives only its reply."""
    text = trained.model.preprocessor.text
    assert text
    tokens = _prompt_tokens(text, prompt, system)
    model = language_model_for(trained, backend, len(tokens), sampling.length)
    pieces = text_after(model, tokens, sampling)
    yield prompt * (not text.is_chat) + next(pieces)  # nothing is printed before an error
    yield from pieces


def text_after(model: LanguageModel, prompt: Sequence[int], sampling: Sampling) -> Iterator[str]:
    pieces = _decoded(model.text, prompt, _sampled(model, prompt, sampling))
    return _until(_without_leading_space(pieces) if model.text.is_chat else pieces, sampling.stops)


def chat_prompt(
    text: Tokenizer, messages: Sequence[Message], place: Place | None = None
) -> list[int]:
    """Messages with no system message get that of training. An empty one stands for none."""
    assert text.subwords
    if messages[0]["role"] != "system":
        messages = [{"role": "system", "content": text.system}, *messages]
    return prompt_tokens(text.subwords, messages[not messages[0]["content"] :], place)


def _prompt_tokens(text: Tokenizer, prompt: str, system: str | None) -> list[int]:
    if not text.is_chat:
        if system is not None:
            raise input_error("--system is for a model that was trained on conversations")
        return text.encode(prompt).tolist() or [text.start_token]
    if not prompt:
        raise input_error("this model replies to a message", help="give it one with --prompt")
    turns = {"system": system, "user": prompt}
    return chat_prompt(text, [{"role": k, "content": x} for k, x in turns.items() if x is not None])


def _sampled(model: LanguageModel, prompt: Sequence[int], sampling: Sampling) -> Iterator[int]:
    tokens, random = list(prompt), np.random.default_rng(sampling.seed)
    for _ in range(sampling.length):
        logits = model.next_logits(tokens, sampling.seed)
        require_finite(logits.max(), model.trained)  # masked logits may be -inf
        tokens.append(sampling.next_token(logits, random))
        if tokens[-1] in model.text.end_tokens:
            return
        yield tokens[-1]


def _decoded(text: Tokenizer, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
    """Yield the text that each token adds, once its characters are whole."""
    known, waiting = list(prompt[-DECODED_CONTEXT:]), list[int]()

    def added() -> str:
        return text.decode(known + waiting)[len(text.decode(known)) :]

    for token in tokens:
        waiting.append(token)
        if not (piece := added()).endswith(INCOMPLETE) or len(waiting) >= MAX_CHARACTER_TOKENS:
            yield piece
            known, waiting = (known + waiting)[-DECODED_CONTEXT:], []
    yield added().rstrip(INCOMPLETE)


def _without_leading_space(pieces: Iterator[str]) -> Iterator[str]:
    yield next(filter(None, (piece.lstrip() for piece in pieces)), "")
    yield from pieces


def _until(pieces: Iterable[str], stops: Sequence[str]) -> Iterator[str]:
    """Yield the text before the first of `stops`. What may be the start of one is held back."""
    held = ""
    for piece in pieces:
        held += piece
        if found := [at for stop in stops if (at := held.find(stop)) >= 0]:
            held = held[: min(found)]
            break
        starts = (at for at in range(len(held)) if any(x.startswith(held[at:]) for x in stops))
        safe = next(starts, len(held))
        yield held[:safe]
        held = held[safe:]
    yield held
