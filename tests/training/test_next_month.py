"""`init_from` a run, on rows with new categories and classes."""

import shutil

import numpy as np
import polars as pl
import pytest

import netcli
from netcli.checkpoints.checkpoint import Checkpoint
from tests.inference.support import ENSEMBLE, NETWORK, REFERENCE, TRAIN, customers, fit
from tests.support import saved_arrays

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FROZEN = {"steps": 1, "optimizer": {"sgd": 1e-12}, "calibrate": False}
WITH_NEW = ("basic", "plus", "pro", "new")
MAY = customers(1500)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predicted(model, frame, column="prediction"):
    return model.predict(frame, **REFERENCE)[column]


def error(model, frame):
    return np.abs(predicted(model, frame) - frame["value"].to_numpy()).mean()


def with_new_values(frame):
    """Each text column gets a value that sorts first, and a number changes its statistics."""
    texts = pl.col(pl.String).exclude("left", "band")
    is_changed = pl.int_range(pl.len()) % 4 == 0
    changed = frame.with_columns(
        pl.when(is_changed).then(pl.lit("aaa")).otherwise(texts).name.keep()
    )
    return changed.with_columns(pl.col("a", "value") + 1).select(reversed(frame.columns))


SHOPS = MAY.with_columns(shop=pl.format("s{}", pl.int_range(pl.len()) % 40))
CASES = {
    "dense": (NETWORK, {}),
    "linear": (["head"], {"features": ["plan", "a", "shop"]}),
    "normalised": (["batch_norm", *NETWORK], {}),
    "realmlp": (["periodic_embedding", {"realmlp": 8}, "head"], {"numbers": {"bins": 4}}),
    "tabm": (["piecewise_linear_embedding", {"tabm": 8}, "head"], {"numbers": {"bins": 4}}),
    "embedded": (NETWORK, {"features": ["plan", "a", "shop"], "categories": {"embedding": 3}}),
    "lone": (NETWORK, {"features": ["plan"]}),
    "lone embedded": ([{"embedding": 3}, "head"], {"features": ["plan"]}),
    "tokens": (
        [{"embedding": 3}, "flatten", "head"],
        {"features": ["plan"], "columns": {"plan": {"type": "text", "tokens": "words"}}},
    ),
    "second input": (
        [{"concat": {"axis": -1}, "from": ["numbers", "x"]}, *NETWORK],
        {"inputs": {"numbers": {"columns": ["b", "c"]}}, "features": ["a", "plan"]},
    ),
}


@pytest.mark.parametrize(("model", "data"), CASES.values(), ids=CASES)
def test_training_starts_from_the_old_predictions(model, data):
    old = fit(SHOPS, "value", model=model, train={"steps": 30}, **data)
    june = with_new_values(SHOPS[:400].with_columns(pl.col("value") + 0.01))
    start = (
        FROZEN
        | {"init_from": str(old.run)}
        | ({"freeze": ["batch_norm_1"]} if "batch_norm" in model else {})
    )
    new = fit(june, "value", model=model, train=start, **data)
    np.testing.assert_allclose(predicted(new, SHOPS), predicted(old, SHOPS), atol=1e-4)
    sizes = [
        sum(x.size for x in Checkpoint.read(each.checkpoint).model_weights.values())
        for each in (old, new)
    ]
    assert sizes[0] < sizes[1]


def test_a_new_class_leaves_the_old_ones_in_their_order():
    old = fit(MAY.filter(pl.col("band") != "mid"), "band", train={"calibrate": False})
    new = fit(customers(300, 1), "band", train=FROZEN | {"init_from": str(old.run)})
    before, after = (predicted(x, MAY, "probability_top") for x in (old, new))
    np.testing.assert_allclose(
        after / (1 - predicted(new, MAY, "probability_mid")), before, atol=1e-4
    )
    assert "mid" not in predicted(new, MAY)


@pytest.mark.parametrize("ensemble", [False, True])
def test_a_new_category_is_learned_and_an_absent_one_is_kept(ensemble):
    old = fit(MAY, "value", ensemble)
    june = customers(400, 1, ("plus", "pro", "new"))
    new = fit(june, "value", ensemble, train={"init_from": str(old.run)}, test=0.2)
    absent, added = (customers(1000, 2, [plan]) for plan in ("basic", "new"))
    assert error(new, absent) < 1.15 * error(old, absent)
    assert error(new, added) < 1.4 * error(old, absent) < error(old, added) / 2


def test_an_absent_class_is_kept():
    old, test = fit(MAY, "band"), customers(2000, 2).filter(pl.col("band") == "low")
    june = customers(600, 1).filter(pl.col("band") != "low")
    new = fit(june, "band", train={"init_from": str(old.run)})
    assert np.mean(predicted(new, test) == "low") > 0.85 * np.mean(predicted(old, test) == "low")


def test_what_no_longer_holds_is_not_rehearsed():
    def flipped(frame):
        return frame.with_columns(pl.col("value") - 4 * pl.col("a"))

    old = fit(MAY, "value")
    new = fit(flipped(customers(600, 1)), "value", train={"init_from": str(old.run)})
    assert not Checkpoint.read(new.checkpoint).record.rehearsal
    assert error(new, flipped(customers(1000, 2))) < 1.3 * error(old, customers(1000, 2))


@pytest.mark.parametrize("ensemble", [False, True])
def test_a_grown_file_trains_on_its_new_rows_and_tests_on_no_old_one(ensemble):
    old = fit(MAY, "value", ensemble, test=0.2)
    both = pl.concat([customers(300, 1, ["new"]), MAY])
    new = fit(both, "value", ensemble, train={"init_from": str(old.run)}, test=0.2)
    record = Checkpoint.read(new.checkpoint).record
    assert not record.parts[record.inherited].any() and not record.rehearsal
    assert 0.65 < np.mean(record.parts[:300] == 0) <= 0.8
    assert error(new, customers(500, 2, ["new"])) < 1.5


def test_an_ensemble_cannot_judge_on_rows_that_it_inherited():
    old = fit(MAY, "value", True)
    with pytest.raises(netcli.InputError, match="may have learned the rows"):
        fit(MAY, "value", True, train={"init_from": str(old.run)})


def test_a_column_keeps_its_role_in_a_month_that_would_give_it_another():
    old = fit(
        MAY.with_columns(note=pl.lit("none")), "value", features=None, ignore=["left", "band"]
    )
    june = customers(300, 1, ["pro"]).with_columns(note=pl.col("left"))
    new = fit(
        june,
        "value",
        features=None,
        ignore=["left", "band"],
        train=FROZEN | {"init_from": str(old.run)},
    )
    np.testing.assert_allclose(predicted(new, MAY), predicted(old, MAY), atol=1e-4)


def test_the_encoders_can_be_fitted_anew():
    old, june = fit(MAY, "band"), customers(300, 1).filter(pl.col("band") != "low")
    for keys, classes in (({}, 3), ({"refit_encoders": True}, 2), ({"fresh": ["head_1"]}, 2)):
        new = fit(june, "band", train=FROZEN | {"init_from": {"path": str(old.run), **keys}})
        assert len(Checkpoint.read(new.checkpoint).preprocessor.targets[0].classes) == classes


def test_a_target_of_another_size_is_standardised_anew():
    old, june = fit(MAY, "value"), customers(600, 1).with_columns(pl.col("value") * 1000)
    assert error(fit(june, "value", train={"init_from": str(old.run)}), june) < 1300


def test_a_rehearsal_resumes_without_the_earlier_run():
    old = fit(MAY, "value")
    customers(300, 1, WITH_NEW).drop("left", "band").write_csv("june.csv")
    train = {"optimizer": {"adam": 0.02}, "init_from": str(old.run)}
    config = {"data": {"train": "june.csv", "target": "value"}, "model": NETWORK}
    for out, epochs in (("whole", 4), ("parted", 2)):
        netcli.train(config | {"train": train | {"epochs": epochs}}, out=out, **REFERENCE)
    shutil.rmtree(old.run)
    netcli.train(config | {"train": train | {"epochs": 4}}, out="parted", resume=True, **REFERENCE)
    assert Checkpoint.read(old.run.parent.parent / "parted/last.npz").record.rehearsal
    np.testing.assert_equal(saved_arrays("parted/best.npz"), saved_arrays("whole/best.npz"))


def test_a_member_that_was_dropped_stays_out():
    members = ENSEMBLE["members"] | {"idle": {"train": {"optimizer": {"sgd": 1e-12}}}}
    data = {"target": "value", "ignore": ["left", "band"]}
    config = {
        "data": data,
        "model": NETWORK,
        "train": TRAIN,
        "ensemble": ENSEMBLE | {"members": members},
    }
    old = netcli.train(config, MAY, **REFERENCE)
    new = netcli.train(
        config, customers(300, 1), overrides={"train.init_from": str(old.run)}, **REFERENCE
    )
    idle = Checkpoint.read(new.checkpoint).ensemble.members["idle"]
    assert (idle.is_left_out, idle.check, idle.weight) == (True, 0, 0)


def test_the_last_of_numbered_classes_may_be_absent():
    frame = MAY.with_columns(pl.col("band").replace_strict({"low": 0, "mid": 1, "top": 2}))
    old = fit(frame, "band", task="classification")
    june = frame.filter(pl.col("band") < 2).with_columns(pl.col("a") + 0.0001)
    new = fit(june, "band", task="classification", train=FROZEN | {"init_from": str(old.run)})
    assert 2 in predicted(new, MAY)


def test_options_that_the_kept_encoders_ignore_are_named():
    start = FROZEN | {"init_from": str(fit(MAY, "value").run)}
    with pytest.warns(UserWarning, match="had other `data.numbers`"):
        fit(customers(300, 1), "value", numbers={"bins": 8}, train=start)


def test_a_few_new_rows_still_give_a_test():
    old, both = fit(MAY, "value"), pl.concat([customers(60, 1), MAY])
    new = fit(both, "value", test=0.1, train=FROZEN | {"init_from": str(old.run)})
    assert np.sum(Checkpoint.read(new.checkpoint).record.parts == 2) == 15


def test_new_ngrams_start_with_no_effect_and_are_then_learned():
    def notes(high, low):
        word = pl.when(pl.col("value") > pl.col("value").median()).then(pl.lit(high))
        note = pl.format("the {} plan is {}", "plan", word.otherwise(pl.lit(low)))
        return MAY[:300].select(note=note, value=pl.col("value"))

    data = {"model": ["head"], "features": ["note"], "columns": {"note": "text"}}
    old = fit(notes("good", "bad"), "value", train={"steps": 30}, **data)
    june = notes("quick, lovely and very much worth it", "sluggish")
    same = fit(june, "value", train=FROZEN | {"init_from": str(old.run)}, **data)
    np.testing.assert_allclose(predicted(same, june), predicted(old, june), atol=1e-4)
    tuning = {"steps": 100, "optimizer": {"adam": 0.01}, "init_from": str(old.run)}
    assert error(fit(june, "value", train=tuning, **data), june) < 0.8 * error(old, june)
