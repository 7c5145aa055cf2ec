"""A text too large to hold in memory. Each row is a passage, and the file is read in passes."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from netcli.data.dataset import Split
from netcli.data.fitting import Fitter
from netcli.data.kinds.text import Text, default_context, text_file, text_preprocessor, text_samples
from netcli.data.layout import MAIN_INPUT
from netcli.data.memory import blocks, scratch_folder
from netcli.data.passage_tokens import count_characters, count_words, encode_passages
from netcli.data.passages import Passages
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.data.schema import Schema
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.split_record import Parts
from netcli.encoders import Tokenizer
from netcli.encoders.inputs.tokens import common_words, unseen_error
from netcli.errors import Locate, Place, counted, input_error
from netcli.readers.column import sample_indices
from netcli.readers.files import empty_file_error, unpacks_to_more
from netcli.readers.table import Allocate
from netcli.readers.text_passes import TextPasses
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source
from netcli.system.mapped import release

MAX_TEXT_BYTES = 2**24  # a larger training file is a corpus, on any machine
SAMPLED_PASSAGES = 2**14  # that give the frequencies of words, or of a published model's tokens


@dataclass(frozen=True, kw_only=True)
class PassageRows(Rows):
    """Rows whose one input is the hash of each passage."""

    passages: Passages


@dataclass(frozen=True, kw_only=True)
class PassageSplit(Split):
    ends: np.ndarray  # how many tokens there are up to the end of each of its passages


class Corpus(Text):
    run = 2

    def suits(self, rows: Rows, schema: Schema) -> bool:
        return isinstance(rows, PassageRows)

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return bool(preprocessor.text and preprocessor.text.is_corpus)

    def read_training(self, reader: SourceReader, data: DataSpec) -> Rows:
        file = text_file(reader.source, reader.root, reader.locate)
        if unpacks_to_more(file.path, MAX_TEXT_BYTES, file.named_at):
            return _passage_rows(reader)
        return super().read_training(reader, data)

    def read_new(self, reader: SourceReader, preprocessor: Preprocessor) -> Rows:
        return _passage_rows(reader)

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        data, passages, training = fitter.data, _passages(fitter.rows), fitter.training
        sample = training[sample_indices(len(training), SAMPLED_PASSAGES)]
        characters = None
        if subwords := fitter.subwords(MAIN_INPUT):
            vocabulary = subwords.vocabulary()
        elif data.tokens == "words":
            vocabulary = common_words(count_words(passages.texts(sample)))
        else:
            characters = count_characters(passages.texts(training))
            vocabulary = tuple(sorted(characters | _held_out_characters(fitter)))
            if len(vocabulary) < 2:
                raise input_error("this text is one character, repeated", Place(fitter.rows.file))
        text = Tokenizer(
            context=data.context or default_context(subwords),
            unit=data.tokens or "characters",
            vocabulary=vocabulary,
            subwords=subwords,
            is_corpus=True,
        )
        if characters:
            return text_preprocessor(text, np.array([characters[x] for x in vocabulary])), []
        counts = np.zeros(len(vocabulary), np.int64)
        for indices, _ in encode_passages(passages.texts(sample), text):
            counts += np.bincount(indices, minlength=len(counts))
        if not counts.any():
            raise input_error("this text has no tokens, only spaces", Place(fitter.rows.file))
        return text_preprocessor(text, counts), []

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        text, splits = preprocessor.text, dict[str, Split]()
        assert text
        encode = _encode_characters if text.is_by_character else _encode_tokens
        for name, part in parts.items():
            tokens, ends = encode(rows, part, text, allocate)
            split = text_samples(tokens, text.context, name, rows.file, allocate)
            splits[name] = PassageSplit(**vars(split), ends=ends)
        return splits, []

    def target_rows(self, split: Split, part: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        assert isinstance(split, PassageSplit) and preprocessor.text
        middles = split.positions + preprocessor.text.context // 2
        return np.asarray(part[split.ends.searchsorted(middles, "right")])

    def describe_size(self, rows: Rows, preprocessor: Preprocessor) -> str:
        return f"{counted(int(_passages(rows).characters[-1]), 'character')} cut into samples"


def as_stored(rows: Rows, preprocessor: Preprocessor, data: DataSpec, locate: Locate) -> Rows:
    """Return a training text's rows as a stored run had them, whatever the file's size suggests."""
    if not (text := preprocessor.text) or text.is_corpus == isinstance(rows, PassageRows):
        return rows
    selector, locate = StoredSelector(preprocessor), partial(locate, "train")
    reader = SourceReader(data.train, selector, data.root, locate)
    return (Corpus() if text.is_corpus else Text()).read_new(reader, preprocessor)


def _passage_rows(reader: SourceReader) -> PassageRows:
    file = text_file(reader.source, reader.root, reader.locate)
    passages = Passages.scan(text := TextPasses(file))
    if not passages.offsets[-1]:
        raise empty_file_error(file.path)
    lines, inputs = passages.line_breaks[:-1] + 1, passages.hashes
    return PassageRows(
        str(file.path), lines, {MAIN_INPUT: inputs}, {}, lambda: text.digest, passages=passages
    )


def _passages(rows: Rows) -> Passages:
    assert isinstance(rows, PassageRows)
    return rows.passages


def _held_out_characters(fitter: Fitter) -> Counter[str]:
    """Characters have no token for the unknown, so those of held-out text need a place too."""
    others = np.delete(np.arange(len(fitter.rows)), fitter.training)
    found = count_characters(_passages(fitter.rows).texts(others))
    for name, source in fitter.data.holdouts.items():
        if isinstance(source, Source):
            file = text_file(source, fitter.data.root, partial(fitter.locate, name))
            for piece in file.pieces():
                found += count_characters([piece.decode()])
    return found


def _encode_characters(
    rows: Rows, part: np.ndarray, text: Tokenizer, allocate: Allocate
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of some passages' tokens, and where each passage ends among them."""
    passages, done = _passages(rows), 0
    ends = np.diff(passages.characters)[part].cumsum()
    tokens = allocate((int(ends[-1]),), np.uint8 if len(text.vocabulary) <= 256 else np.int32)
    for indices, _ in encode_passages(passages.texts(part), text):
        if indices.min() < 0:
            row = part[ends.searchsorted(done + indices.argmin(), "right")]
            (passage,) = passages.texts(np.array([row]))
            raise unseen_error(passage, text.vocabulary, rows.file, int(rows.lines[row]))
        tokens[done : done + len(indices)] = indices
        done += len(indices)
        release(tokens)
    return tokens, ends


def _encode_tokens(
    rows: Rows, part: np.ndarray, text: Tokenizer, allocate: Allocate
) -> tuple[np.ndarray, np.ndarray]:
    """Like `_encode_characters`. The tokens wait in a file until their number is known."""
    counts, folder = [], scratch_folder()
    try:
        with tempfile.TemporaryFile(dir=folder) as spill:
            for indices, own in encode_passages(_passages(rows).texts(part), text):
                spill.write(indices.data)
                counts.append(np.array(own, np.int64))
            ends = np.concatenate(counts).cumsum()
            tokens = allocate((int(ends[-1]),), np.int32)
            spill.seek(0)
            for block in blocks(len(tokens), 1):
                spill.readinto(tokens[block].data)
                release(tokens)
    except OSError as error:
        hint = "make room, or set NETCLI_CACHE_DIR to a folder on another disk"
        message = f"cannot write this text's tokens in {folder}: {error.strerror}"
        raise input_error(message, Place(rows.file), help=hint) from None
    return tokens, ends
