"""Emoji, emoticons and other symbols in free text."""

import re
from itertools import product

import numpy as np
import pytest

from netcli.encoders.columns.text import TextEncoder, TextOptions
from netcli.encoders.encoder import detect_type
from netcli.encoders.words import token_pattern, tokenise
from tests.data.support import inputs, load, make_column, table

FAMILY = "👨\u200d👩\u200d👧"
EMOJI = ["👍", "👎", "👍🏽", "👍🏿", "🇪🇸", "🇸🇪", "👨👩👧", FAMILY]
ENDINGS = ["", *EMOJI, ":)", ":(", "★", "★★★", "★★★★★", "+", "-", "$", "$$", "!", "?"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Great👍🏽!", "great 👍 🏽 !"),
        (f"🇪🇸🇸🇪{FAMILY}", f"🇪🇸 🇸🇪 {FAMILY}"),
        ("❤\ufe0fyou ❤", "❤ you ❤"),
        ("ok:-) :D <3 at 10:30", "ok :-) :d <3 at 10 : 30"),
        ("★★★☆☆ $$ A+ B- -5", "★★★ ☆☆ $$ a + b - - 5"),
        ('"Well-made", it\'s fine.', "well made it s fine"),
    ],
)
def test_tokens_are_those_of_the_exported_pattern(text, tokens):
    assert tokenise([text], "words", symbols=True) == [tokens.split()]
    assert re.findall(token_pattern("words", True), text.lower()) == tokens.split()


@pytest.mark.parametrize(
    "options", [{}, {"ngrams": False}, {"tokens": "words"}], ids=["ngrams", "hashed", "sequence"]
)
@pytest.mark.parametrize(("symbols", "count"), [(True, len(ENDINGS)), (False, 2)])
def test_texts_that_differ_in_a_symbol_are_different_inputs(options, symbols, count):
    rows = [(f"it came today {ending}", at + 0.5) for at, ending in enumerate(ENDINGS)]
    column = {"type": "text", "symbols": symbols, **options}
    dataset = load(table("review,y", rows), target="y", columns={"review": column})
    assert len(np.unique(np.sort(inputs(dataset.train)), axis=0)) == count


def test_the_commonest_symbols_never_share_a_bucket():
    column = make_column(map(chr, range(0x1F300, 0x1F300 + 20 * 37, 37)))
    hashed = TextEncoder.fit(column, TextOptions(ngrams=False))
    assert len(np.unique(hashed.transform(column))) == 20


def test_an_encoder_that_was_stored_without_symbols_ignores_them():
    stored = TextEncoder.model_validate({"length": 2, "buckets": 256, "units": 4})
    first, second = stored.transform(make_column(["fine 👍", "fine 👎"])).tolist()
    assert first == second


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (map("".join, product("👍👎🔥😀", repeat=3)), "text"),
        ((f"item{n} {face}" for n in range(20) for face in (":)", ":(")), "text"),
        ([f"order {n} came 👍" for n in range(30)] * 5, "text"),
        (["★" * n for n in range(1, 6)] * 9, "category"),
        ([f"{chr(0x1F345 + n)} fruit{n}" for n in range(30)] * 5, "category"),
        ((f"ab:D{n}/x+{n}$" for n in range(40)), "id"),
    ],
)
def test_short_texts_with_emoji_are_not_ids(cells, kind):
    assert detect_type(make_column(cells)).kind == kind
