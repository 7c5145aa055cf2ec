"""`netcli init` on tables with free text."""

import operator
from pathlib import Path

import numpy as np
import pytest

from netcli.autoconfig.budget import MAX_TEXT_WEIGHTS, estimate_seconds, recipe_within
from netcli.autoconfig.ensemble import TableShape, TextShape
from netcli.spec import load_config
from tests.autoconfig.support import ROWS, init, noise, table, train

MOODS = np.random.default_rng(0).choice(["glad", "cross"], ROWS)


def reviews(words):
    """The word that tells the mood comes last."""
    fillers = np.random.default_rng(1).choice(["a", "box", "came", "so", "it", "is"], (ROWS, words))
    endings = np.where(MOODS == "glad", "superb", "broken")
    return [" ".join([*own, ending]) for own, ending in zip(fillers, endings, strict=True)]


def test_the_last_word_of_a_long_text_is_learned():
    init(table({"review": reviews(200), "mood": MOODS}))
    assert list(load_config(Path("config.yaml")).members) == ["ngrams", "linear"]
    assert train(steps=100)["accuracy"] > 0.9


def test_a_text_beside_a_number():
    score = noise(0) + 2 * (MOODS == "glad")
    init(table({"review": reviews(6), "size": noise(0), "score": score}))
    assert list(load_config(Path("config.yaml")).members) == ["realmlp", "ngrams", "tabm"]
    assert train(steps=60)["r2"] > 0.8


@pytest.mark.parametrize("numbers", [0, 5])
def test_more_time_buys_more_work_but_no_huge_checkpoint(numbers):
    text = TextShape(size=600_000, ngrams=30_000, slots=704, units=64)
    shape = TableShape(10_000, numbers, 0, 64, 77, True, False, (text,))
    recipes = [recipe_within(shape, limit, 2) for limit in (20, 60, 3600)]
    seconds = [estimate_seconds(each, 2) for each in recipes]
    assert all(map(operator.le, seconds, (20, 60, 3600))) and seconds == sorted(set(seconds))
    largest = recipes[-1]
    networks = len(largest.chosen) * largest.folds + largest.refit
    assert networks * shape.text_weights <= MAX_TEXT_WEIGHTS
