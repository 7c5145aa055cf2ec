"""What the report says of thresholds, segments, columns, words and regions."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import netcli
from tests.inference.support import REFERENCE, TRAIN, customers, fit
from tests.report.support import Page, report_data
from tests.support import ROOT


def run_on(frame, target, **options):
    frame.write_csv("rows.csv")
    data = {"train": "rows.csv", "features": ["a", "b", "c", "noise", "plan"]} | options
    config = {"data": data | {"target": target, "test": 0.4}, "train": TRAIN}
    netcli.train(config | {"model": [{"dense": 24}, "relu", "head"]}, out="run", **REFERENCE)
    return report_data()


def test_curves_and_thresholds_agree_with_scikit_learn():
    (new := customers(700, seed=1)).write_csv("test.csv")
    model = fit(customers(1000), "left", out="run", test="test.csv", validation=0)
    given = model.predict(new, **REFERENCE)["probability_yes"]
    (found,), actual = report_data().decisions, new["left"].to_numpy() == "yes"
    (curve,) = found.curves
    assert curve.roc_auc == pytest.approx(metrics.roc_auc_score(actual, given), abs=1e-5)
    assert curve.average_precision == pytest.approx(
        metrics.average_precision_score(actual, given), abs=1e-5
    )
    for row in found.thresholds:
        _, alarms, misses, hits = metrics.confusion_matrix(actual, given >= row.threshold).ravel()
        assert row[1:] == (hits, alarms, misses)
    assert len(found.reliability) == 10 and sum(x.rows for x in found.reliability) == 700
    assert sum(x.frequency * x.rows for x in found.reliability) == pytest.approx(actual.sum())


def test_the_worst_segments_come_first_and_effects_have_their_shape():
    data = run_on(customers(3000), "value")
    (segments,) = (each.worst for each in data.segments)
    assert [x.error for x in segments] == sorted((x.error for x in segments), reverse=True)
    assert [x.column for x in segments[:2]] == ["c", "c"] and segments[0].is_worse
    assert not any(x.is_worse for x in segments if x.column == "noise")
    effects = {each.column: each for each in data.effects}
    assert np.polyfit(effects["a"].values, effects["a"].amounts, 1)[0] == pytest.approx(2, abs=0.2)
    assert dict(effects["plan"].bars) == pytest.approx({"pro": 2, "plus": 0, "basic": -2}, abs=0.4)
    assert {"errors", "explanations"} <= set((page := Page("run")).sections)
    assert "decisions" not in page.sections


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({}, ["head"]),
        ({"ngrams": False}, ["head"]),
        ({"tokens": "words"}, [{"embedding": 4}, "flatten", "head"]),
    ],
)
def test_the_words_behind_a_class(options, model):
    random = np.random.default_rng(0)
    moods = random.choice(["glad", "cross"], 600)
    fillers = random.choice(["the", "a", "parcel", "came", "today", "late", "box", "it"], (600, 5))
    texts = [
        " ".join([*x[:2], "superb" if mood == "glad" else "broken", *x[2:]])
        for x, mood in zip(fillers, moods, strict=True)
    ]
    pl.DataFrame({"text": texts, "mood": moods}).write_csv("rows.csv")
    data = {"train": "rows.csv", "target": "mood", "columns": {"text": {"type": "text"} | options}}
    netcli.train({"data": data, "model": model, "train": TRAIN}, out="run", **REFERENCE)
    (words,) = report_data().words
    assert words.strongest["glad"][0] == "superb"
    assert words.strongest["cross"][0] == "broken"
    assert {each.outcome for each in words.examples[:2]} == {"glad", "cross"}
    assert all(len(each.tokens) == len(each.amounts) for each in words.examples)
    assert "superb" in Page("run").text


def test_the_regions_behind_a_class():
    random, classes = np.random.default_rng(0), np.arange(300) % 2
    x = random.integers(60, size=(300, 12, 12), dtype=np.uint8)
    x[classes == 1, 2:4, 8:10] = 255
    np.savez("rows.npz", x=x, y=classes)
    netcli.train(
        {"data": {"train": "rows.npz"}, "model": ["flatten", "head"], "train": TRAIN},
        out="run",
        **REFERENCE,
    )
    (regions,) = report_data().regions
    assert {int(each.amounts.argmax()) for each in regions.examples} == {regions.squares[2, 8]}
    assert {"svg", "image", "rect"} <= Page("run").tags


def test_an_older_checkpoint_is_explained_from_its_held_out_rows(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/training")
    assert report_data("format_5.npz").effects
