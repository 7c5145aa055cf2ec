"""A text for a language model. Each row is a token, and its target is the next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from netcli.data.dataset import Field, Split, position_dtype
from netcli.data.fingerprint import digest
from netcli.data.fitting import Fitter
from netcli.data.kinds.independent import IndependentRows
from netcli.data.kinds.windows import MAX_STEPS
from netcli.data.layout import MAIN_INPUT
from netcli.data.memory import blocks
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.data.sources.config_selector import named_columns
from netcli.data.sources.reading import SourceReader
from netcli.data.split_record import Parts
from netcli.data.summary import Line
from netcli.encoders import ClassTarget, Target, Tokenizer, TokensInput, TokenTarget
from netcli.encoders.inputs.tokens import common_words, split_text
from netcli.encoders.subwords import Subwords
from netcli.encoders.words import TokenUnit
from netcli.errors import InputError, Locate, Place, counted, input_error, nowhere
from netcli.readers.column import Column
from netcli.readers.files import empty_file_error, suffix_of
from netcli.readers.table import Allocate
from netcli.readers.table_folders import is_joined_source
from netcli.readers.text import TextFile
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource, Source

DEFAULT_CONTEXT, SUBWORD_CONTEXT = 64, 128
TEXT_TARGET = "token"
KEYS_FOR_TEXT = {"root", "train", "validation", "test", "split", "context", "tokens", "tokenizer"}


class Text(IndependentRows):
    is_ordered = True
    samples_are_rows = False
    run = 128
    splits: ClassVar[tuple[str, ...]] = ("time",)  # that a config may name
    split_rule = "a text is split in order, so that no sample crosses into another split"

    def accepts(self, data: DataSpec) -> bool:
        """A `.txt` file is a table once the config speaks of its columns."""
        source = data.train
        return bool(data.context or data.tokens) or (
            isinstance(source, FileSource)
            and suffix_of(source.path) == ".txt"
            and not is_joined_source(data.root / source.path)
            and not (source.table_options or named_columns(data) or data.shape or data.window)
        )

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return preprocessor.text is not None

    def read_training(self, reader: SourceReader, data: DataSpec) -> Rows:
        return _token_rows(reader, data.tokens or "characters")

    def read_new(self, reader: SourceReader, preprocessor: Preprocessor) -> Rows:
        return _token_rows(reader, _tokenizer(preprocessor).unit)

    def infer_schema(self, rows: Rows, data: DataSpec, locate: Locate) -> Schema:
        for key, value in data:
            if key not in KEYS_FOR_TEXT and value not in (
                None,
                (),
                {},
                DataSpec.model_fields[key].default,
            ):
                raise input_error(
                    f"`{key}` does not apply to a text, whose target is its next token",
                    locate(key),
                    help=f"remove `{key}`; a table needs a `target`, and no `context` or `tokens`",
                )
        if data.tokenizer and (data.tokens or data.tokenizer.length):
            key, hint = "tokens" if data.tokens else "length", "`context` sets a sample's length"
            raise input_error(
                f"a text's `tokenizer` takes no `{key}`", locate("tokenizer"), help=hint
            )
        if data.split not in (None, *self.splits):
            raise input_error(self.split_rule, locate("split"), help="remove `split`")
        return Schema({}, [], ())

    def prepare(self, rows: Rows, targets: Sequence[Target], trained: Preprocessor | None) -> Rows:
        return rows

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        (tokens,), data = fitter.rows.inputs[MAIN_INPUT], fitter.data
        unit, trained = data.tokens or "characters", tokens.take(fitter.training)
        is_words = unit == "words"
        if subwords := fitter.subwords(MAIN_INPUT):
            vocabulary = subwords.vocabulary()
        else:
            vocabulary = common_words(trained.texts()) if is_words else _characters(tokens, fitter)
        context = data.context or default_context(subwords)
        text = Tokenizer(context=context, unit=unit, vocabulary=vocabulary, subwords=subwords)
        indices = _indices(trained, text)
        text_samples(indices, context, "train", tokens.file)  # raises if the text is too short
        if len(vocabulary) < 2:
            raise input_error("this text is one character, repeated", Place(tokens.file))
        return text_preprocessor(text, np.bincount(indices)), []

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        (units,), text = rows.inputs[MAIN_INPUT], _tokenizer(preprocessor)
        if text.subwords:  # the rows are characters, so a split does not depend on the tokenizer
            encoded = {name: _indices(units.take(part), text) for name, part in parts.items()}
        else:
            indices = _indices(units, text)
            encoded = {name: indices[part] for name, part in parts.items()}
        splits = {x: text_samples(own, text.context, x, rows.file) for x, own in encoded.items()}
        return splits, []

    def target_rows(self, split: Split, part: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        """A sample predicts each of its tokens, and is known by the middle one."""
        middles = split.positions + (text := _tokenizer(preprocessor)).context // 2
        if text.subwords:  # roughly, from the lengths of the tokens before it
            ends = np.cumsum(np.array([*map(len, text.vocabulary)])[split.input_values[MAIN_INPUT]])
            middles = (ends[middles] * (len(part) - 1) // ends[-1]).astype(np.intp)
        return np.asarray(part[middles])

    def describe_size(self, rows: Rows, preprocessor: Preprocessor) -> str:
        is_words = _tokenizer(preprocessor).unit == "words"
        return f"{counted(len(rows), 'token' if is_words else 'character')} cut into samples"

    def summarise(self, rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
        text = _tokenizer(preprocessor)
        kinds = "words and marks, one for all unknown" if text.unit == "words" else "characters"
        kinds = f"of {text.subwords.name}" if text.subwords else kinds
        yield "target", f"the next token, among {len(text.vocabulary):,} {kinds}"
        yield "inputs", preprocessor.inputs[MAIN_INPUT].describe()

    def is_consistent(self, preprocessor: Preprocessor, data: DataSpec) -> bool:
        text, shape = _tokenizer(preprocessor), (data.context or DEFAULT_CONTEXT,)
        shape = (text.context,) if text.subwords and not data.context else shape
        found = [
            (x.name, x.class_names, x.row_shape, x.holds_indices) for x in preprocessor.targets
        ]
        return (
            found == [(TEXT_TARGET, text.vocabulary, shape, True)]
            and shape == (text.context,)
            and text.context <= MAX_STEPS
            and preprocessor.inputs
            == {
                MAIN_INPUT: TokensInput(
                    shape=shape, meanings=text.vocabulary, subwords=text.subwords
                )
            }
            and bool(text.subwords) >= text.is_chat
            and not (preprocessor.window or data.window)
        )


def default_context(subwords: Subwords | None) -> int:
    return min(SUBWORD_CONTEXT, subwords.max_tokens) if subwords else DEFAULT_CONTEXT


def text_preprocessor(text: Tokenizer, counts: np.ndarray) -> Preprocessor:
    """`counts` says how often training predicts each token, up to the last that it does."""
    shape, classes, kind = (
        (text.context,),
        text.vocabulary,
        TokenTarget if text.subwords else ClassTarget,
    )
    target = kind(name=TEXT_TARGET, classes=classes, frequencies=(), shape=shape)
    target = target.with_counts(np.pad(counts, (0, len(classes) - len(counts))))
    fitted = TokensInput(shape=shape, meanings=classes, subwords=text.subwords)
    return Preprocessor(inputs={MAIN_INPUT: fitted}, targets=(target,), text=text)


def text_file(source: Source, root: Path = Path(), locate: Locate = nowhere) -> TextFile:
    if not isinstance(source, FileSource):
        raise input_error("a language model reads a text file, not arrays", locate())
    path = root / source.path
    for option in source.table_options:
        raise input_error(f"`{option}` is for tables, but {path} is read as text", locate(option))
    return TextFile(path, source.encoding, locate("path"))


def read_text(source: Source, root: Path = Path(), locate: Locate = nowhere) -> tuple[str, str]:
    """Return a text file's name and its content."""
    if not (content := (file := text_file(source, root, locate)).read()):
        raise empty_file_error(file.path)
    return str(file.path), content


def measure_text(source: Source, sampled: int = 0) -> tuple[str, int, str]:
    """Return a text file's name, its number of characters, and the first `sampled` of them."""
    file, length, start = text_file(source), 0, ""
    for piece in map(bytes.decode, file.pieces()):
        length, start = length + len(piece), start + piece[: sampled - len(start)]
    if not length:
        raise empty_file_error(file.path)
    return str(file.path), length, start


def read_prompt(source: Source, text: Tokenizer) -> np.ndarray:
    """Return the last tokens of a text to continue, up to a whole context."""
    try:
        file, content = read_text(source)
    except InputError as error:
        hint = "name a text file, or continue a prompt with `netcli generate`"
        raise InputError(*(replace(each, help=hint) for each in error.problems)) from None
    if not len(indices := text.encode(content, file)):
        raise input_error("this text is empty", Place(file))
    return indices[-text.context :]


def _token_rows(reader: SourceReader, unit: TokenUnit) -> Rows:
    file, content = read_text(reader.source, reader.root, reader.locate)
    tokens = Column.from_texts(split_text(content, unit), MAIN_INPUT, file)
    return Rows(file, tokens.lines, {MAIN_INPUT: [tokens]}, {}, lambda: digest([content.encode()]))


def _characters(tokens: Column, fitter: Fitter) -> tuple[str, ...]:
    """Characters have no token for the unknown, so those of held-out text need a place too."""
    found = set(tokens.factorize()[0])
    for name, source in fitter.data.holdouts.items():
        if isinstance(source, Source):
            _, content = read_text(source, fitter.data.root, partial(fitter.locate, name))
            found.update(split_text(content, "characters"))
    return tuple(sorted(found))


def _tokenizer(preprocessor: Preprocessor) -> Tokenizer:
    assert preprocessor.text
    return preprocessor.text


def _indices(tokens: Column, text: Tokenizer) -> np.ndarray:
    if text.subwords:
        return np.array(text.subwords.encode(["".join(tokens.texts())], False)[0], np.int32)
    distinct, codes = tokens.factorize()
    if text.unit == "characters" and not set(distinct) <= set(text.vocabulary):
        return text.indices(tokens.texts(), tokens.file)  # raises, with the line
    return np.asarray(text.indices(distinct)[codes])


def text_samples(
    indices: np.ndarray, context: int, name: str, file: str, allocate: Allocate = np.empty
) -> Split:
    """Cut the tokens of the split `name` into samples. Raise if they are too few for one."""
    if (readable := len(indices) - 1) < context:  # the last token is only a target
        hint = "" if name == "train" else f", give it more text, or do without: `{name}: 0`"
        raise input_error(
            f"a sample needs {context + 1:,} tokens ({context:,} of context, and the next), but "
            f"the {name} split has {counted(len(indices), 'token')}",
            Place(file),
            help=f"lower `context`{hint}",
        )
    count, slack = readable // context, 0
    if name == "train":  # spare up to a sample, so that any token can start one
        count = max(1, (readable - context + 1) // context)
        slack = readable - count * context
    positions = allocate((count,), position_dtype(len(indices)))
    for block in blocks(count, context):
        positions[block] = np.arange(*block.indices(count)) * context
    return Split(
        inputs={MAIN_INPUT: Field(indices, range(context))},
        targets={TEXT_TARGET: Field(indices, range(1, context + 1))},
        positions=positions,
        slack=slack,
    )
