"""A text as samples, in which every token's target is the next."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from netcli.datasets import cautions, tokens
from netcli.datasets.dataset import Dataset, Field, Split, position_dtype
from netcli.datasets.encoding import MAIN_INPUT, ClassTarget, Encoding, TextEncoding, TokensInput
from netcli.datasets.fingerprint import Fingerprint, digest, digest_split
from netcli.datasets.reading.files import decode, read_bytes, suffix_of
from netcli.datasets.reading.layout import Locate, named_columns
from netcli.datasets.splits import fractions_of, split_by_time
from netcli.datasets.summary import summarise_text
from netcli.datasets.targets import class_shares
from netcli.errors import Place, counted, input_error
from netcli.spec.data import DataSpec
from netcli.spec.sources import FileSource, Source

DEFAULT_CONTEXT = 64
TEXT_TARGET = "token"
KEYS_FOR_TEXT = {"root", "train", "validation", "test", "split", "context", "tokens"}


@dataclass(frozen=True)
class Text:
    file: str
    content: str

    def fingerprint(self) -> str:
        return digest(self.content.encode())


def is_text(data: DataSpec) -> bool:
    """A `.txt` file is a table once the config speaks of its columns."""
    if data.context or data.tokens:
        return True
    source = data.train
    return (
        isinstance(source, FileSource)
        and suffix_of(source.path) == ".txt"
        and not (source.table_options or named_columns(data) or data.shape or data.window)
    )


def read_text(source: Source, root: Path, locate: Locate) -> Text:
    if not isinstance(source, FileSource):
        raise input_error("a language model reads a text file, not arrays", locate())
    file = str(path := root / source.path)
    for option in source.table_options:
        raise input_error(f"`{option}` is for tables, but {file} is read as text", locate(option))
    return Text(file, decode(read_bytes(path, locate("path")), file))


def load_text(data: DataSpec, locate: Locate) -> Dataset:
    _refuse_keys_for_rows(data, locate)
    text = read_text(data.train, data.root, partial(locate, "train"))
    unit = data.tokens or "characters"
    pieces = tokens.cut(text.content, unit)
    parts = split_by_time(np.arange(len(pieces)), fractions_of(data))
    if unit == "characters":
        vocabulary = tuple(sorted(set(pieces)))
    else:
        vocabulary = tokens.common_words(pieces[: len(parts["train"])])
    fitted = TextEncoding(context=data.context or DEFAULT_CONTEXT, unit=unit, vocabulary=vocabulary)
    indices = tokens.indices_of(pieces, vocabulary)

    splits = {"train": _samples(indices[parts["train"]], fitted, "train", text.file)}
    if len(vocabulary) < 2:
        raise input_error("this text is one character, repeated", Place(text.file))
    encoding = _encoding(fitted, indices[parts["train"]])
    files, digests, warnings = {}, {}, []
    for name, share in data.holdouts.items():
        if isinstance(share, Source):
            other = read_text(share, data.root, partial(locate, name))
            splits[name] = encode_text(other, fitted, name)
            files[name], digests[name] = other.file, digest_split(splits[name], encoding)
            if other.content == text.content:
                warnings.append(cautions.about_reused_rows(name, other.file))
        elif share:
            splits[name] = _samples(indices[parts[name]], fitted, name, text.file)
    return Dataset(
        train=splits["train"],
        validation=splits.get("validation"),
        test=splits.get("test"),
        encoding=encoding,
        fingerprint=str(Fingerprint(text.fingerprint(), digests)),
        summary=summarise_text(text.file, len(indices), splits, files, fitted),
        columns=[],
        warnings=warnings,
    )


def encode_text(text: Text, fitted: TextEncoding, name: str) -> Split:
    """All of `text`, as the split `name`."""
    indices = tokens.indices_of(tokens.cut(text.content, fitted.unit), fitted.vocabulary, text.file)
    return _samples(indices, fitted, name, text.file)


def text_share(text: Text, fitted: TextEncoding, data: DataSpec, name: str) -> Split:
    """The fraction of the training text that is the split `name`."""
    indices = fitted.tokenise(text.content)
    part = split_by_time(np.arange(len(indices)), fractions_of(data))[name]
    return _samples(indices[part], fitted, name, text.file)


def _refuse_keys_for_rows(data: DataSpec, locate: Locate) -> None:
    for key, value in data:
        if key not in KEYS_FOR_TEXT and value not in (None, (), {}):
            raise input_error(
                f"`{key}` does not apply to a text, whose target is its next token",
                locate(key),
                help=f"remove `{key}`; a table needs a `target`, and no `context` or `tokens`",
            )
    if data.split not in (None, "time"):
        raise input_error(
            "a text is split in order, so that no sample crosses into another split",
            locate("split"),
            help="remove `split`",
        )


def _samples(indices: np.ndarray, fitted: TextEncoding, name: str, file: str) -> Split:
    context, readable = fitted.context, len(indices) - 1  # the last token is only a target
    if readable < context:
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
    return Split(
        inputs={MAIN_INPUT: Field(indices, range(context))},
        targets={TEXT_TARGET: Field(indices, range(1, context + 1))},
        positions=np.arange(count, dtype=position_dtype(len(indices))) * context,
        slack=slack,
    )


def _encoding(fitted: TextEncoding, training: np.ndarray) -> Encoding:
    shape, vocabulary = (fitted.context,), fitted.vocabulary
    shares = class_shares(np.bincount(training, minlength=len(vocabulary)))
    target = ClassTarget(name=TEXT_TARGET, classes=vocabulary, frequencies=shares, shape=shape)
    inputs = TokensInput(shape=shape, meanings=vocabulary)
    return Encoding(inputs={MAIN_INPUT: inputs}, targets=(target,), text=fitted)
