"""Free text as TF-IDF of word and character n-grams, and the warnings where a text is cut."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from netcli.encoders import tfidf, words
from netcli.encoders.columns.text import TextEncoder, TextOptions
from netcli.encoders.inputs import columns
from netcli.encoders.inputs.sequence import SequenceInput
from netcli.encoders.ngrams import character_ngrams, count_ngrams, max_ngrams
from netcli.encoders.words import tokenise
from tests.data.support import decisions, inputs, load, load_new, make_column, table

TEXTS = ["the card is late late", "my card came", "is it lost?", "a lost card is bad", "荷物が届く"]


def fitted(texts, **options):
    return TextEncoder.fit(make_column(texts), TextOptions(**options))


def weights_of(encoder, text):
    indices, weights = encoder.transform(make_column([text])).reshape(2, -1)
    pairs = zip(indices, weights, strict=True)
    return {encoder.tfidf.ngrams[int(at) - 1]: weight for at, weight in pairs if at}


def filler(seed, count):
    letters = np.random.default_rng(seed).choice(list("abcdefgh"), (count, 3))
    return " ".join(map("".join, letters))


def test_the_weights_are_scikit_learns():
    def analyse(text):
        words = text.split()
        pairs = map(" ".join, pairwise(words))
        return [*words, *pairs, *(x for word in words for x in character_ngrams(word))]

    texts = [text.strip("?") for text in TEXTS[:4]]
    peer = TfidfVectorizer(analyzer=analyse, sublinear_tf=True, norm=None).fit(texts)
    names, encoder = peer.get_feature_names_out(), fitted(texts)
    for text, row in zip(texts, peer.transform(texts).toarray(), strict=True):
        row = row * [0.5 if name[0] == "." else 1 for name in names]
        expected = {name: x / np.linalg.norm(row) for name, x in zip(names, row, strict=True) if x}
        assert weights_of(encoder, text) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("seen", "new", "shared"),
    [
        ("服务非常好", "房间非常好啊", "非 常 好"),
        ("とてもおいしい", "おいしくない", "お い し"),
        ("อาหารอร่อยมาก", "ไม่อร่อยเลย", ".อร่อย"),
        ("लड़कियों ने", "लड़की है", ".लड़क"),
        ("الكتاب جميل", "كتابي هنا", ".كتاب"),
        ("Хорошая книга", "хороший день", ".хорош"),
        ("fine 👍🔥", "👍🔥 wow", "👍 🔥"),
    ],
)
def test_related_texts_share_ngrams_in_any_script(seen, new, shared):
    assert shared in weights_of(fitted([seen]), new)
    words = tokenise([seen], "words", True)
    assert len(count_ngrams(words, {}).indices) <= max_ngrams(words[0])


def test_the_end_of_a_long_text_is_read():
    texts = [f"{filler(at, 3000)} superb" for at in range(4)]
    for options in ({}, {"max_ngrams": 600}):
        assert "superb" in weights_of(fitted(texts, **options), texts[0])
    assert "superb" not in fitted(texts, length=128).tfidf.ngrams


def test_a_crowded_row_keeps_its_words_and_then_the_heaviest():
    whole, kept = (weights_of(fitted(TEXTS, max_ngrams=n), TEXTS[0]) for n in (500, 10))
    assert len(kept) == 10 and kept.items() <= whole.items() and kept.keys() >= {"the", "is"}
    others = [x for name, x in kept.items() if name not in TEXTS[0].split()]
    assert min(others) >= max(whole[name] for name in whole.keys() - kept.keys())


def test_one_long_text_does_not_widen_every_row():
    assert fitted([filler(0, 5000), *(filler(at, 3) for at in range(500))]).tfidf.slots <= 256


def test_blocks_and_tiles_change_nothing(monkeypatch):
    path = table("note,y", [(filler(at, 1 + at % 9), at + 0.5) for at in range(50)])
    whole = inputs(load(path, target="y").train)
    monkeypatch.setattr(words, "BLOCK_CHARACTERS", 20)
    monkeypatch.setattr(columns, "MAX_TILE_VALUES", 2000)
    np.testing.assert_array_equal(inputs(load(path, target="y").train), whole)


def test_a_large_vocabulary_has_the_commonest_ngrams(monkeypatch):
    assert fitted(TEXTS, vocabulary=2).tfidf.ngrams == ("card", "is")
    monkeypatch.setattr(tfidf, "SMALL_VOCABULARY", 10)
    assert min(fitted(TEXTS).tfidf.frequencies) == 2


@pytest.mark.parametrize("texts", [["", ""], ["...", ","]])
def test_a_column_with_no_words(texts):
    encoder = fitted(texts)
    assert encoder.is_consistent() and not encoder.transform(make_column(TEXTS)).any()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"length": 5}, "first 5 words in {}; to read more, train with a larger `length`"),
        ({"length": 5, "ngrams": False}, "first 5 words in {}"),
        ({"length": 5, "tokens": "words"}, "first 5 words in {}"),
        ({"length": 20, "tokens": "characters"}, "first 20 characters in {}"),
        ({"max_ngrams": 64}, "whole text in {}; to keep more, train with a larger `max_ngrams`"),
    ],
)
def test_every_cut_is_counted(options, said):
    rows = [(filler(at, 30 if at < 3 else 3), at + 0.5) for at in range(30)]
    dataset = load(table("note,y", rows), target="y", columns={"note": {"type": "text"} | options})
    (line,) = dataset.warnings + decisions(dataset)
    assert said.format("3 rows") in line
    _, (warning,) = load_new(table("note,y", rows[1:], "new.csv"), dataset.preprocessor)
    assert said.format("2 rows") in warning
    assert not load_new(table("note,y", rows[3:], "new.csv"), dataset.preprocessor)[1]


def test_a_sequence_holds_several_hundred_words():
    path = table("note,y", [(filler(at, 700), at + 0.5) for at in range(5)])
    dataset = load(path, target="y", columns={"note": {"type": "text", "tokens": "words"}})
    assert inputs(dataset.train).shape == (5, 700)


@pytest.mark.parametrize(
    "options",
    [
        {"tokens": "words", "max_ngrams": 9},
        {"buckets": 9, "ngrams": True},
        {"ngrams": False, "dropout": 0},
    ],
)
def test_options_of_another_kind_are_refused(options):
    with pytest.raises(ValueError, match="is for n-grams"):
        TextOptions(**options)


def test_sequences_are_fitted_and_encoded_a_block_at_a_time(monkeypatch):
    column = make_column(f"{at} {'some more words ' * (at % 99)}" for at in range(2000))
    whole = SequenceInput.fit(column, "words", True, None)
    expected, size = whole.transform([column], ""), sum(map(len, column.texts()))
    monkeypatch.setattr(words, "BLOCK_CHARACTERS", 5000)
    encoded = np.full_like(expected, -1)
    tracemalloc.start()
    try:
        found = SequenceInput.fit(column, "words", True, None)
        assert found.transform([column], "", lambda shape, dtype: encoded) is encoded
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.model_dump() == whole.model_dump()
    np.testing.assert_array_equal(encoded, expected)
    assert peak < size
