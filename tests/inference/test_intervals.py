import numpy as np
import polars as pl
import pytest

import netcli
from netcli.encoders import ClassTarget
from netcli.evaluation.error_scale import error_scales, fit_error_scale
from tests.inference.support import REFERENCE, customers, fit, fit_series, series
from tests.support import netcli as command
from tests.support import netcli_json

LEVELS = 0.3, 0.5, 0.8, 0.95
NEW = customers(10_000, seed=1)
ON_REFERENCE = ["--device", "reference"]


def margin(level, rows):
    """Three standard errors, from the held-out rows and the new ones."""
    return 3 * np.sqrt(level * (1 - level) * (1 / rows + 1 / len(NEW)))


@pytest.mark.parametrize(("ensemble", "rows"), [(False, 1500), (True, 2400)])
def test_intervals_cover_as_asked_and_widen_with_the_noise(ensemble, rows):
    model = fit(
        customers(3000), "value", ensemble, **{"test": 0.2} if ensemble else {"validation": 0.5}
    )
    for level in LEVELS:
        found = model.predict(NEW, interval=level, **REFERENCE)
        assert (found["lower"] < found["prediction"]).all()
        assert (found["prediction"] < found["upper"]).all()
        covered = NEW["value"].is_between(found["lower"], found["upper"]).to_numpy()
        assert covered.mean() == pytest.approx(level, abs=margin(level, rows))
    widths, is_noisy = found["upper"] - found["lower"], NEW["c"].to_numpy() > 0
    assert widths[is_noisy].mean() > 2 * widths[~is_noisy].mean()
    assert min(covered[is_noisy].mean(), covered[~is_noisy].mean()) > 0.9

    NEW.write_csv("new.csv")
    arguments = "eval", model.run, "--data", "new.csv", "--interval", 0.95, *ON_REFERENCE
    wanted = {"level": 0.95, "coverage": covered.mean(), "width": widths.mean()}
    assert netcli_json(*arguments)["interval"] == pytest.approx(wanted, rel=1e-3)
    assert f"have a coverage of {covered.mean():.1%}" in command(*arguments).stdout


@pytest.mark.parametrize(("ensemble", "rows"), [(False, 1500), (True, 2400)])
@pytest.mark.parametrize("target", ["left", "band"])
def test_sets_cover_as_asked(target, ensemble, rows):
    model = fit(
        customers(3000), target, ensemble, **{"test": 0.2} if ensemble else {"validation": 0.5}
    )
    for level in LEVELS:
        found = model.predict(NEW, interval=level, **REFERENCE)
        sets = [each.split(";") for each in found["prediction_set"]]
        covered = np.mean([x in own for x, own in zip(NEW[target], sets, strict=True)])
        assert covered == pytest.approx(level, abs=margin(level, rows))
    assert [own[0] for own in sets] == found["prediction"].tolist()
    assert {1, 2} <= set(map(len, sets))


def test_a_set_holds_every_label():
    def labelled(frame):
        return frame.with_columns(p=pl.col("left") == "yes", q=pl.col("band") == "mid")

    model = fit(labelled(customers(2000)), ["p", "q"], task="multilabel", validation=0.5)
    sets = model.predict(new := labelled(NEW), interval=0.9, **REFERENCE)["prediction_set"]
    covered = [
        ("p" in x or not p) and ("q" in x or not q)
        for x, p, q in zip(sets, new["p"], new["q"], strict=True)
    ]
    assert np.mean(covered) == pytest.approx(0.9, abs=margin(0.9, 1000))


def test_each_horizon_is_covered():
    model, new = fit_series(series(3000)), series(5000, seed=1)
    future = new.with_columns(pl.when(pl.col("day") < 4997).then("sales").alias("sales"))
    found = model.predict(future, interval=0.8, history=True, **REFERENCE)
    actual = new["sales"].to_numpy()[found["time"].astype(int)]
    covered = (found["lower"] <= actual) & (actual <= found["upper"])
    for horizon in (1, 3):
        assert covered[found["horizon"] == horizon].mean() == pytest.approx(0.8, abs=0.045)


def test_an_amount_is_not_bounded_below_zero():
    frame = customers(600).with_columns(pl.col("value").sub(50).clip(0))
    found = fit(frame, "value").predict(frame, interval=0.95, **REFERENCE)
    assert (found["lower"] >= np.minimum(found["prediction"], 0)).all() and 0 in found["lower"]


def test_noise_gets_no_scale_that_would_spoil_its_coverage():
    random = np.random.default_rng(0)
    stumps, _ = fit_error_scale(random.normal(size=(300, 100)), random.exponential(size=300), 300)
    assert np.log(error_scales(stumps, random.normal(size=(1000, 100)))).std() < 0.15


def test_log_odds_stay_apart_where_probabilities_round():
    target = ClassTarget(name="y", classes=("a", "b", "c"), frequencies=(0.2, 0.3, 0.5))
    odds = target.log_odds(np.array([[0, 1, 2], [90, 0, 0], [80, 0, 0]], np.float32))
    probabilities = target.probabilities(np.array([0.0, 1, 2]))
    np.testing.assert_allclose(odds[0], np.log(probabilities / (1 - probabilities)))
    np.testing.assert_allclose(odds[1:, 0], np.array([90, 80]) - np.log(2))


def test_levels_that_cannot_be_given():
    model = fit(frame := customers(200), "value", train={"steps": 1})
    with pytest.raises(netcli.InputError, match=r"needs 99 held-out rows.*errors of 20 rows"):
        model.predict(frame, interval=0.99, **REFERENCE)
    with pytest.raises(netcli.InputError, match="between 0 and 1"):
        model.predict(frame, interval=90)
    with pytest.raises(netcli.InputError, match="predictions of a target"):
        model.predict(frame, outputs="dense_1", interval=0.5)
    with pytest.raises(netcli.InputError, match="no validation rows"):
        fit(frame, "value", train={"steps": 1}, validation=0).predict(frame, interval=0.5)


def test_test_rows_set_no_interval_that_they_then_score():
    frame, coverages = customers(900), []
    for noise in (0, 100):
        frame[600:].with_columns(pl.col("value") + noise).write_csv("test.csv")
        model = fit(frame[:600], "value", True, test="test.csv")
        coverages.append(model.predict(frame, interval=0.8, **REFERENCE)["upper"])
    np.testing.assert_array_equal(*coverages)


@pytest.mark.parametrize("weights", [{}, {"class_weight": {"yes": 5}}])
@pytest.mark.parametrize("calibrate", [True, False])
def test_costs_choose_the_cheapest_threshold(weights, calibrate):
    model = fit(customers(3000), "left", train={"calibrate": calibrate}, **weights)
    is_yes = NEW["left"].to_numpy() == "yes"

    def cost(**options):
        said = model.predict(NEW, **options, **REFERENCE)["prediction"] == "yes"
        return np.mean(2 * (said & ~is_yes) + 14 * (~said & is_yes))

    least = min(cost(threshold=x) for x in (0.03, 0.06, 0.125, 0.25, 0.4, 0.6))
    assert (found := cost(costs=(2, 14))) < 1.04 * least
    NEW.write_csv("new.csv")
    result = netcli_json("eval", model.run, "--data", "new.csv", "--costs", "2,14", *ON_REFERENCE)
    assert result["costs"]["cost"] == pytest.approx(found)
    assert result["costs"]["baseline"] == pytest.approx(2 * np.mean(~is_yes))


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("left", ["--costs", "1"], "such as 1,5"),
        ("left", ["--costs", "0,0"], "not both 0"),
        ("left", ["--costs", "nan,1"], "from 0 up"),
        ("left", ["--costs", "1,2", "--threshold", "0.3"], "only one of the two"),
        ("band", ["--costs", "1,2"], "between two classes"),
    ],
)
def test_costs_that_make_no_sense(target, arguments, message):
    (frame := customers(100)).write_csv("rows.csv")
    run = fit(frame, target, train={"steps": 1}).run
    assert message in command("predict", run, "rows.csv", *arguments, status=2).stderr
