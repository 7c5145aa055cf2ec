"""Conversations for a language model. Each is one sample, and only its replies are predicted."""

import json
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from netcli.data.dataset import Field, Split, position_dtype
from netcli.data.fingerprint import digest
from netcli.data.fitting import Fitter
from netcli.data.kinds.text import TEXT_TARGET, Text, read_text, text_preprocessor
from netcli.data.layout import MAIN_INPUT
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows, about_file
from netcli.data.sources.config_selector import named_columns
from netcli.data.sources.reading import SourceReader
from netcli.data.split_record import Parts
from netcli.data.summary import Line
from netcli.encoders import Tokenizer
from netcli.encoders.chat import ASSISTANT, Message, conversation_tokens
from netcli.encoders.subwords import Subwords
from netcli.encoders.targets.base import IGNORED
from netcli.errors import Place, counted, input_error, listed
from netcli.readers.column import Column
from netcli.readers.conversations import read_conversations
from netcli.readers.files import empty_file_error, suffix_of
from netcli.readers.json_tables import SUFFIXES
from netcli.readers.table import Allocate
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource

MAX_DEFAULT_CONTEXT = 1024
CONTEXT_STEP = 8


class Conversations(Text):
    """A row's input is all that comes before its first reply, so that equal prompts are copies."""

    is_ordered = False
    samples_are_rows = True
    run = 1
    splits: ClassVar[tuple[str, ...]] = ("random", "time")
    split_rule = "conversations are split at random, or in order"

    def accepts(self, data: DataSpec) -> bool:
        is_json = isinstance(data.train, FileSource) and suffix_of(data.train.path) in SUFFIXES
        return bool(is_json and data.tokenizer and not named_columns(data))

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return bool(preprocessor.text and preprocessor.text.is_chat)

    def read_training(self, reader: SourceReader, data: DataSpec) -> Rows:
        return _conversation_rows(reader)

    def read_new(self, reader: SourceReader, preprocessor: Preprocessor) -> Rows:
        return _conversation_rows(reader)

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        subwords, rows = fitter.subwords(MAIN_INPUT), fitter.rows.take(fitter.training)
        assert subwords
        every = list(_encoded(fitter.rows, subwords))  # so that no held-out row is cut either
        longest = -(-max(len(tokens) - 1 for tokens, _ in every) // CONTEXT_STEP) * CONTEXT_STEP
        encoded = (every[at] for at in fitter.training)
        systems = {x[0]["content"] if x[0]["role"] == "system" else "" for x in _messages(rows)}
        text = Tokenizer(
            context=fitter.data.context or min(longest, MAX_DEFAULT_CONTEXT, subwords.max_tokens),
            unit="characters",
            vocabulary=subwords.vocabulary(),
            subwords=subwords,
            is_chat=True,
            system=systems.pop() if len(systems) == 1 else "",
        )
        replies = np.concatenate([x[is_reply] for x, is_reply in encoded])
        return text_preprocessor(text, np.bincount(replies)), []

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        text = preprocessor.text
        assert text and text.subwords
        inputs, targets = (allocate((len(rows), text.context), np.int32) for _ in range(2))
        inputs[...], targets[...], is_cut = 0, IGNORED, np.zeros(len(rows), bool)
        for row, (tokens, is_reply) in enumerate(_encoded(rows, text.subwords)):
            count = min(len(tokens) - 1, text.context)
            inputs[row, :count], is_cut[row] = tokens[:count], count < len(tokens) - 1
            targets[row, :count] = np.where(is_reply, tokens, IGNORED)[1 : count + 1]
        has_reply = (targets != IGNORED).any(axis=1)
        whole = Split(
            {MAIN_INPUT: Field(inputs)},
            {TEXT_TARGET: Field(targets)},
            np.zeros(0, position_dtype(len(rows))),
        )
        splits = {name: whole.only(part[has_reply[part]]) for name, part in parts.items()}
        for name in (name for name, split in splits.items() if not split):
            message = f"no {name} conversation reaches a reply within {text.context:,} tokens"
            has_room = text.context < text.subwords.max_tokens
            hint = "raise `context`" if has_room else "shorten them: the model reads no more"
            raise input_error(message, Place(rows.file), help=hint)
        return splits, about_file(rows.file, _cut_warnings(rows, is_cut, has_reply, text.context))

    def target_rows(self, split: Split, part: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        return split.positions

    def describe_size(self, rows: Rows, preprocessor: Preprocessor) -> str:
        return counted(len(rows), "conversation")

    def summarise(self, rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
        text = preprocessor.text
        assert text and text.subwords
        yield "target", f"each token of the replies, among {len(text.vocabulary):,}"
        form = "its chat template" if text.subwords.chat_template else "lines such as `User: ...`"
        yield "inputs", f"up to {text.context:,} tokens of {text.subwords.name}, in {form}"


def _conversation_rows(reader: SourceReader) -> Rows:
    file, content = read_text(reader.source, reader.root, reader.locate)
    if not (found := list(read_conversations(content, file))):
        raise empty_file_error(reader.root / file)
    lines = np.array([line for line, _ in found])
    cuts = [(x, [each["role"] for each in x].index(ASSISTANT)) for _, x in found]
    prompts = Column.from_texts([json.dumps(x[:at]) for x, at in cuts], MAIN_INPUT, file)
    replies = Column.from_texts([json.dumps(x[at:]) for x, at in cuts], TEXT_TARGET, file)
    written = [*prompts.texts(), *replies.texts()]
    return Rows(
        file,
        lines,
        {MAIN_INPUT: [prompts]},
        {TEXT_TARGET: [replies]},
        lambda: digest(map(str.encode, written)),
    )


def _messages(rows: Rows) -> Iterator[list[Message]]:
    (prompts,), (replies,) = rows.inputs[MAIN_INPUT], rows.targets[TEXT_TARGET]
    for prompt, reply in zip(prompts.texts(), replies.texts(), strict=True):
        yield json.loads(prompt) + json.loads(reply)


def _encoded(rows: Rows, subwords: Subwords) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for line, messages in zip(rows.lines.tolist(), _messages(rows), strict=True):
        yield conversation_tokens(subwords, messages, Place(rows.file, line))


def _cut_warnings(
    rows: Rows, is_cut: np.ndarray, has_reply: np.ndarray, context: int
) -> Iterator[str]:
    for flags, fate in ((is_cut & has_reply, "cut"), (~has_reply, "left out")):
        if len(lines := rows.lines[flags]):
            yield (
                f"{fate} {counted(len(lines), 'conversation')} of over {context:,} tokens "
                f"(line {listed(map(str, lines), most=5)}); `context` sets that limit"
            )
