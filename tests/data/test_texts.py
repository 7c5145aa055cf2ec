"""Texts cut into samples."""

import gzip

import numpy as np
import pytest

from netcli.encoders.inputs import tokens
from netcli.errors import InputError
from tests.data.support import (
    assert_same_rows,
    inputs,
    load,
    load_error,
    load_new,
    targets,
    write,
)

ALPHABET = "abcdefghijklmnopqrst"
VERSE = "Où es-tu?\nIci, naïve—là!\n" * 8


def text(content, name="train.txt"):
    return write(content, name)


def decoded(dataset, rows):
    return [dataset.preprocessor.text.decode(row) for row in rows]


def test_the_end_is_held_out_as_samples_whose_targets_are_the_next_tokens():
    dataset = load(text(ALPHABET), context=2, validation=0.25, test=0.25)
    assert decoded(dataset, inputs(dataset.validation)) == ["kl", "mn"]
    assert decoded(dataset, targets(dataset.validation, "token")) == ["lm", "no"]
    assert decoded(dataset, inputs(dataset.test)) == ["pq", "rs"]
    (target,) = dataset.preprocessor.targets
    assert (target.classes, target.shape) == (tuple(ALPHABET), (2,))
    assert min(target.frequencies) > 0
    assert dataset.preprocessor.inputs["x"].vocabulary == 20


@pytest.mark.parametrize("size", range(5, 21))
def test_each_epoch_moves_the_cuts_within_the_training_text(size):
    train = load(text(ALPHABET[:size]), context=4).train
    random = np.random.default_rng(0)
    epochs = np.empty((100, len(train)), np.int32)
    for order in epochs:
        train.shuffle_into(order, random)
    assert (epochs.shape, epochs.dtype) == ((100, len(train)), np.int32)
    assert set(epochs.flat) == set(range(size - 4))


@pytest.mark.parametrize(
    "saved",
    [
        VERSE.replace("\n", "\r\n"),
        VERSE.encode("utf-8-sig"),
        VERSE.encode("utf-16"),
        VERSE.encode("cp1252"),
        gzip.compress(VERSE.encode()),
    ],
    ids=["crlf", "byte-order mark", "utf-16", "windows-1252", "gzip"],
)
def test_any_way_of_saving_gives_the_same_tokens(saved):
    clean, other = load(text(VERSE)), load(text(saved))
    assert clean.preprocessor.text.vocabulary == tuple(sorted(set(VERSE)))
    assert (other.preprocessor, other.fingerprint) == (clean.preprocessor, clean.fingerprint)
    assert_same_rows(other.train, clean.train)


def test_unseen_characters_are_named():
    tokenizer = load(text(ALPHABET), context=2).preprocessor.text
    with pytest.raises(InputError, match="never saw the characters `z` and `!`"):
        tokenizer.encode("az!z")
    with pytest.raises(InputError) as caught:
        load_new(text(VERSE + "#", "test.txt"), load(text(VERSE)).preprocessor)
    (problem,) = caught.value.problems
    assert (str(problem.place), "`#`" in problem.message) == ("test.txt:17", True)


def test_the_characters_of_a_test_file_are_in_the_vocabulary():
    dataset = load(text(VERSE), validation=text("#" + VERSE, "test.txt"))
    assert decoded(dataset, inputs(dataset.validation))[0].startswith("#Où")


def test_rare_words_share_one_token(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_WORDS", 5)
    path = text("it's red, it's red, blue\n\n")
    tokenizer = load(path, tokens="words", context=2).preprocessor.text
    assert tokenizer.vocabulary == ("\n", ",", "it's", "red", "<unknown>")
    assert (
        tokenizer.decode(tokenizer.encode("red ,  it's blue\r\nred")) == "red, it's <unknown>\nred"
    )


def test_a_txt_file_with_a_target_is_a_table():
    dataset = load(text("a,y\n1,p\n2,q\n"), target="y")
    assert (dataset.preprocessor.text, len(dataset.train)) == (None, 2)


@pytest.mark.parametrize(
    ("content", "keys", "words"),
    [
        (ALPHABET, {}, "needs 65 tokens"),
        (ALPHABET, {"context": 2, "validation": 0.1}, "the validation split has 2 tokens"),
        (ALPHABET, {"context": 2, "target": 0}, "`target` does not apply to a text"),
        (ALPHABET, {"split": "random"}, "split in order"),
        (ALPHABET, {"context": 2, "test": {"inputs": "x.npy"}}, "not arrays"),
        ("aaaa", {"context": 2}, "one character, repeated"),
        ("\n \n", {"tokens": "words"}, "has 2 tokens"),
        ("a\0b", {}, "not text"),
    ],
)
def test_an_unusable_text_is_rejected(content, keys, words):
    problem = load_error(text(content), **keys)
    assert words in problem.message
    assert problem.place is not None
