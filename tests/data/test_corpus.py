"""Texts too large for memory, which are read as passages."""

import gzip
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from netcli.data import load_dataset, memory, passage_tokens
from netcli.data.kinds import corpus
from netcli.data.passages import Passages
from netcli.data.training_source import Precedent
from netcli.errors import InputError
from netcli.readers import text, text_passes
from netcli.readers.text_passes import TextPasses
from netcli.system.threads import in_background
from tests.data.support import (
    assert_same_rows,
    held_out_rows,
    load,
    load_error,
    load_new,
    spec,
    write,
)
from tests.pretrained.models import publish
from tests.support import config_file, netcli, netcli_json

REFERENCE = "--device", "reference"


@pytest.fixture(autouse=True)
def _small_limit(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_TEXT_BYTES", 1000)


def as_small_text(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_TEXT_BYTES", 2**30)


def prose(size, seed=0, letters="abcdeé€,    \n"):
    points = np.array([*map(ord, letters)], "<u4")
    return np.random.default_rng(seed).choice(points, size).tobytes().decode("utf-32-le")


def tokens(split):
    return split.inputs["x"].values


def scanned(content):
    return Passages.scan(TextPasses(text.TextFile(Path(write(content, "scanned.txt")))))


@pytest.mark.parametrize("letters", ["abcdeé€,    \n", "acgt", "春夏秋冬😀"])
def test_passages_depend_on_the_content_alone(monkeypatch, letters):
    content = prose(100_000, letters=letters)
    found = scanned(content)
    assert "".join(found.texts(np.arange(len(found.hashes)))) == content
    assert 1500 < np.diff(found.offsets).mean() < 3000
    monkeypatch.setattr(text, "PIECE_BYTES", 777)
    np.testing.assert_array_equal(scanned(content).hashes, found.hashes)
    assert np.isin(found.hashes, scanned(prose(999, 1) + content).hashes).mean() > 0.8


def test_the_hashes_never_change():
    found = scanned(" ".join(str(number**2) for number in range(1500)))
    assert (found.offsets.tolist(), int(found.hashes[0])) == (
        [0, 3267, 6494, 10536],
        17794053890568777096,
    )


@pytest.mark.parametrize("size", range(1, 12))
def test_pieces_are_normalised_as_the_whole_text_is(monkeypatch, size):
    monkeypatch.setattr(text, "PIECE_BYTES", size)
    path = Path(write("a\r\nb\re\u0323\u0302😀\u1112\u1161\u11ab\r\r\n\u0b47\u0b3e" * 9))
    assert b"".join(text.TextFile(path).pieces()).decode() == text.TextFile(path).read()


@pytest.mark.parametrize("kind", ["characters", "words", "subwords"])
def test_the_tokens_are_those_of_a_small_text(monkeypatch, kind):
    keys = {"tokenizer": str(publish("gpt2"))} if kind == "subwords" else {"tokens": kind}
    path = write(gzip.compress(prose(30_000).replace("\n", "\r\n").encode("utf-16")), "a.txt.gz")
    large, parts = load(path, **keys), load(path, validation=0.2, test=0.2, **keys)
    as_small_text(monkeypatch)
    small = load(path, **keys)
    assert large.preprocessor.text == small.preprocessor.text.replace(is_corpus=True)
    assert large.preprocessor.targets == small.preprocessor.targets
    assert large.fingerprint == small.fingerprint
    np.testing.assert_array_equal(tokens(large.train), tokens(small.train))
    np.testing.assert_array_equal(large.train.positions, small.train.positions, strict=True)
    joined = np.concatenate([*map(tokens, parts.splits.values())])
    assert len(joined) == len(tokens(small.train))
    assert kind == "words" or np.array_equal(joined, tokens(small.train))


@pytest.mark.parametrize(("count", "dtype"), [(256, np.uint8), (257, np.int32)])
def test_a_small_alphabet_takes_a_byte_a_character(count, dtype):
    content = prose(20_000, letters=[chr(0x4E00 + at) for at in range(count)])
    dataset = load(write(content, "a.txt"))
    assert tokens(dataset.train).dtype == dtype
    assert dataset.preprocessor.text.decode(tokens(dataset.train)) == content


def test_the_held_out_rows_are_found_again():
    data = spec(write(prose(50_000), "a.txt"), validation={"fold": 2, "of": 3}, test=0.2)
    dataset = load_dataset(data, 0)
    assert_same_rows(held_out_rows(data, 0, dataset)[1], dataset.test)


@pytest.mark.parametrize("is_corpus", [False, True])
def test_a_stored_run_keeps_its_kind(monkeypatch, is_corpus):
    data = spec(write(prose(50_000), "a.txt"), validation=0.1, test=0.2)
    monkeypatch.setattr(corpus, "MAX_TEXT_BYTES", 1000 if is_corpus else 2**30)
    first = load_dataset(data, 0)
    monkeypatch.setattr(corpus, "MAX_TEXT_BYTES", 2**30 if is_corpus else 1000)
    again = load_dataset(data, 0, precedent=Precedent(first.preprocessor, first.record))
    assert again.preprocessor.text.is_corpus == is_corpus
    assert_same_rows(again.train, first.train)
    assert_same_rows(held_out_rows(data, 0, first)[1], first.test)


@pytest.mark.parametrize("unit", ["characters", "words"])
@pytest.mark.parametrize("is_own_file", [False, True])
def test_copies_are_left_out_of_the_test_score(unit, is_own_file):
    trained, new = prose(300_000), prose(50_000, 1, "abcde, ")
    held_out = new[:25_000] + trained[12_345:62_345] + new[25_000:]
    test = write(held_out, "test.txt") if is_own_file else 0.22
    path = write(trained + held_out * (not is_own_file), "a.txt")
    dataset = load(path, test=test, tokens=unit, context=16)
    assert "copies of training rows" in dataset.warnings[0]
    samples = dataset.test.inputs["x"].at(dataset.test.positions)
    is_copy = (samples == dataset.preprocessor.text.vocabulary.index("€")).any(axis=1)
    every = load_new(write(held_out, "all.txt"), dataset.preprocessor)[0]
    assert 0.3 < len(samples) / len(every) < 0.65
    assert is_copy.mean() < 0.25


def test_an_unseen_character_is_named_with_its_line():
    dataset = load(write(content := prose(20_000), "a.txt"), test=write("#" * 99, "test.txt"))
    assert "#" in dataset.preprocessor.text.vocabulary
    with pytest.raises(InputError, match="never saw the character `!`") as caught:
        load_new(write(f"{content}!{content}", "new.txt"), dataset.preprocessor)
    assert caught.value.problems[0].place.line == content.count("\n") + 1


@pytest.mark.parametrize(
    ("content", "keys", "words"),
    [
        ("a" * 9000, {}, "one character, repeated"),
        (" " * 9000, {"tokens": "words"}, "no tokens"),
        ("ab " * 9000 + "\0", {}, "not text"),
        ("ab " * 3000, {"context": 9000}, "needs 9,001 tokens"),
        ("ab " * 3000, {"split": "random"}, "split in order"),
    ],
    ids=range(5),
)
def test_an_unusable_text_is_rejected(content, keys, words):
    assert words in load_error(write(content, "a.txt"), **keys).message


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_can_be_scored():
    dataset = load(write(content := prose(9000), "a.txt"))
    os.mkfifo("pipe.txt")
    written = in_background(lambda: write(content, "pipe.txt"))
    split, _ = load_new("pipe.txt", dataset.preprocessor)
    written()
    np.testing.assert_array_equal(tokens(split), tokens(dataset.train))


def test_a_file_that_changes_between_passes_is_an_error(monkeypatch):
    def scan(read, original=Passages.scan):
        found = original(read)
        write("shorter", "a.txt")
        return found

    monkeypatch.setattr(Passages, "scan", scan)
    assert "changed as it was read" in load_error(write(prose(9000), "a.txt")).message


@pytest.mark.parametrize("unit", ["characters", "words"])
def test_loading_holds_a_fraction_of_the_text(monkeypatch, tmp_path, unit):
    monkeypatch.setenv("NETCLI_MEMORY_MB", "0")
    monkeypatch.setenv("NETCLI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(text_passes, "PIECE_BYTES", 2**16)
    monkeypatch.setattr(memory, "MAX_BLOCK_VALUES", 2**16)
    monkeypatch.setattr(passage_tokens, "BATCH_PASSAGES", 16)
    monkeypatch.setattr(passage_tokens, "_CODE_POINTS", 128)
    monkeypatch.setattr(corpus, "SAMPLED_PASSAGES", 16)
    load(write(prose(9000, letters="abc "), "a.txt"), tokens=unit)  # for its imports
    write(prose(size := 8_000_000, letters="abcdefghijklmnopqrst "), "a.txt")  # one line
    tracemalloc.start()
    try:
        load("a.txt", tokens=unit, validation=0.1, test=0.1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 3


def test_a_run_gives_the_scores_of_a_small_text(monkeypatch):
    letters = [" ", *map(chr, range(0x4E00, 0x4EFF))]  # as many as a byte can index
    for seed, name in enumerate(["train", "validation", "test"]):
        write("".join(letters) * (not seed) + prose(1000, seed, letters), f"{name}.txt")
    config = config_file(
        "data: {train: train.txt, validation: validation.txt, test: test.txt, context: 4}\n"
        "model: [embedding: 4, head]\n"
        "train: {steps: 3, label_smoothing: 0.1, metrics: [perplexity, f1, roc_auc, top_5]}"
    )
    netcli("train", config, "--out", "large", *REFERENCE)
    netcli("train", config, "--out", "large", "--resume", "--set", "train.steps=5", *REFERENCE)
    large = netcli_json("eval", "large", *REFERENCE)
    as_small_text(monkeypatch)
    netcli("train", config, "--out", "small", "--set", "train.steps=3", *REFERENCE)
    netcli("train", config, "--out", "small", "--resume", "--set", "train.steps=5", *REFERENCE)
    assert netcli_json("eval", "small", *REFERENCE)["metrics"] == large["metrics"]
