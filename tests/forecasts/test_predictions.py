"""Forecasts as their users get them: from `predict`, exports and the report."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netcli
from netcli.evaluation.horizon_scores import scores_by_horizon
from tests.export.support import assert_both_match
from tests.forecasts.support import REFERENCE, fit, forecast, shops, without_future
from tests.inference.support import total
from tests.report.support import Page, report_data
from tests.support import netcli_json

LINEAR = ["flatten", "head"]


@pytest.mark.parametrize("layers", [["theta"], LINEAR], ids=str)
def test_shops_of_unlike_sizes_share_a_model_that_knows_holidays(layers):
    frame = shops(days=300)
    model = fit(past := without_future(frame), layers, steps=200)
    actual = frame.group_by("shop", maintain_order=True).tail(7)
    assert actual["holiday"].sum()
    errors = np.abs(forecast(model, past)["prediction"] / actual["sales"].to_numpy() - 1)
    assert errors.reshape(4, 7).mean(axis=1).max() < 0.2  # ignoring the holidays gives over 0.4


@pytest.mark.parametrize("rows", [1, 3, 10, 60])
def test_a_new_series_of_any_size_and_length_gets_a_forecast(rows):
    model = fit(shops(), steps=5)
    small = without_future(shops([7], days=rows + 7, seed=1))
    large = small.with_columns(pl.col("sales") * 1e7)
    found, scaled = (forecast(model, x, interval=0.8) for x in (small, large))
    assert (found["prediction"] > 2).all() and (found["upper"] > found["lower"]).all()
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(scaled[name], found[name] * 1e7, rtol=1e-3)


def test_only_a_series_that_has_been_negative_is_forecast_below_zero():
    falling = {
        "to zero": np.arange(120.0, 0, -2),
        "below": np.arange(60.0, -60, -2),
        "none": np.zeros(60),
    }
    frame = pl.concat(pl.DataFrame({"shop": name, "sales": x}) for name, x in falling.items())
    model = fit(frame, window={"time": None, "known": []})
    found = forecast(model, frame, interval=0.8)
    ends, lower = (found[name].reshape(3, 7) for name in ("prediction", "lower"))
    assert ends[0, -1] == 0 and (lower[[0, 2]] >= 0).all() and ends[1].max() < -55
    assert not ends[2].any()


def test_a_high_level_does_not_blur_small_changes():
    frame = shops([20]).with_columns(pl.col("sales") + 1e10)
    found = forecast(fit(past := without_future(frame)), past)
    np.testing.assert_allclose(found["prediction"], frame["sales"][-7:], atol=6, rtol=0)


def test_a_log_link():
    frame = shops()
    found = forecast(fit(past := without_future(frame), LINEAR, 200, loss="poisson"), past)
    actual = frame.group_by("shop", maintain_order=True).tail(7)["sales"]
    assert np.abs(np.log(found["prediction"] / actual.to_numpy())).mean() < 0.2


def test_other_layers_can_tell_where_a_steady_series_stands():
    values = np.random.default_rng(0).normal(100, 10, 1000)
    window = {"time": None, "series": None, "known": [], "length": 3}
    model = fit(pl.DataFrame({"sales": values}), LINEAR, 200, window=window)
    assert (
        np.abs(forecast(model, pl.DataFrame({"sales": [120, 121, 120]}))["prediction"] - 100).max()
        < 8
    )


@pytest.mark.parametrize("ensemble", [None, {"folds": 1, "refit": 1}])
def test_intervals_cover_new_series_and_widen_with_the_horizon(ensemble):
    def walks(seed):
        random = np.random.default_rng(seed)
        return {str(x): 10.0 ** (x % 4) * random.normal(size=67).cumsum() for x in range(300)}

    def past(series):
        return pl.concat(
            pl.DataFrame({"shop": name, "sales": x[:60]}) for name, x in series.items()
        )

    window = {"time": None, "known": [], "season": 1}
    model = fit(
        past(walks(0)), steps=20, ensemble=ensemble, window=window, validation=0.15, test=0.15
    )
    found, actual = (
        forecast(model, past(walks(1)), interval=0.8),
        np.array([*walks(1).values()])[:, 60:],
    )
    lower, upper = (found[name].reshape(300, 7) for name in ("lower", "upper"))
    assert np.abs(((lower <= actual) & (actual <= upper)).mean(axis=0) - 0.8).max() < 0.08
    assert np.median((upper - lower)[:, 6] / (upper - lower)[:, 0]) > 2
    measured = netcli_json("eval", model.run, "--interval", 0.8, "--device", "reference")
    assert measured["interval"]["coverage"] == pytest.approx(0.8, abs=0.05)


def test_a_horizon_that_was_never_scored_borrows_from_the_others():
    horizons = np.arange(1, 10)
    scores = np.abs(np.random.default_rng(0).normal(size=(150, 1))) * np.sqrt(horizons)
    scores[:, 4:] = np.nan
    medians = np.median(scores_by_horizon(scores, horizons), axis=0)
    np.testing.assert_allclose(medians / medians[0], np.sqrt(horizons), rtol=0.03)


def test_contributions_add_up_and_are_on_each_series_own_scale():
    past = without_future(shops(days=300))
    found = forecast(fit(past), past, explain=True)
    np.testing.assert_allclose(total(found), found["prediction"], atol=0.05, rtol=1e-4)
    holiday = (found["contribution_holiday"] / found["prediction"]).reshape(4, 7)
    assert (holiday.min(axis=1) < -0.5).all() and np.abs(holiday).max() < 2


@pytest.mark.parametrize("layer", ["theta", {"nbeats": 8}], ids=str)
def test_exports_match_with_gaps_and_a_short_history(layer, tmp_path):
    members = {"a": {}, "b": {"model": ["seasonal_naive"]}}
    window = {"known": ["day", "holiday"], "length": 21}
    model = fit(shops(), [layer], 10, {"folds": 1, "refit": 1, "members": members}, window)
    model.run.rename("run")
    frame = without_future(shops(days=28, seed=1))
    sales = frame["sales"].to_numpy().reshape(4, 28).copy()
    sales[1, [9, 19]] = sales[2, :16] = np.nan
    is_kept = ~np.isnan(sales) | (np.arange(28) >= 21)
    expected = netcli.load("run").predict(frame.filter(is_kept.ravel()), **REFERENCE)
    holidays = frame["holiday"].to_numpy().reshape(4, 28).astype(float)
    columns = {"day": frame["day"].to_numpy().astype(str).reshape(4, 28), "holiday": holidays}
    assert_both_match(
        columns | {"sales": sales[:, :21]}, {"prediction": expected["prediction"].reshape(4, 7)}
    )


def test_the_report_plots_the_worst_series_first():
    frame = shops().with_columns(pl.col("shop").replace("shop 20", "<b>&"))
    is_broken = (pl.col("shop") == "<b>&") & (pl.col("day") > pl.date(2024, 7, 5))
    past = without_future(frame.with_columns(pl.col("sales") * (1 + is_broken)))
    model = fit(past, test=0.1)
    worst, *others = report_data(model.run).series
    assert (worst.name, len(others)) == ("<b>&", 3)
    wanted = forecast(model, past.filter(pl.col("shop") == "<b>&"), interval=0.8)
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(worst.ahead[name], wanted[name], rtol=1e-5)
    for each in others:
        assert np.nanmedian(np.abs(each.backtest / each.history - 1)) < 0.1
    page = Page(model.run)
    assert page.sections[:2] == ["scores", "forecasts"] and "2024-0" in page.text
    assert "sales of <b>&" in page.text and "with its 80% band" in page.text


def test_a_formula_gets_plain_windows():
    model = fit(shops(), LINEAR, 2, loss="mean((_ - y)**2)", validation=0.3)
    assert "mase" not in netcli_json("eval", model.run, "--device", "reference")["metrics"]


def test_a_stored_forecast_of_format_6():
    model = netcli.load(Path(__file__).with_name("format_6.npz"))
    found = forecast(model, without_future(shops([20], days=40)), interval=0.8)
    wanted = [[32.8227, 15.5807, 24.132], [34.1467, 16.6471, 25.1985]]
    np.testing.assert_allclose([found[x][::3] for x in ("prediction", "upper")], wanted, rtol=1e-4)


def test_a_target_that_a_series_lacks_gets_no_forecast():
    frame = shops([5, 20]).with_columns(visits=pl.col("sales") * 3).drop("holiday")
    model = fit(frame, steps=2, window={"known": []}, target=["sales", "visits"])
    frame = frame.with_columns(pl.when(pl.col("shop") == "shop 5").then("visits").alias("visits"))
    with pytest.warns(UserWarning, match="no forecast of `visits` for series `shop 20`") as caught:
        found = forecast(model, frame, interval=0.8, explain=True)
    assert len(caught) == 1 and np.isfinite(found["sales_prediction"]).all()
    for name in ("prediction", "upper", "base_value"):
        assert np.isnan(found[f"visits_{name}"]).tolist() == [False] * 7 + [True] * 7
