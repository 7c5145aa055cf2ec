import warnings

import numpy as np
import polars as pl
import pytest

import netcli
from netcli.data.kinds import independent
from tests.inference.support import REFERENCE, fit, fit_series, series
from tests.support import netcli as command


def table(count, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "age": random.normal(40, 10, count).round(),
            "centred": random.normal(size=count),
            "income": random.lognormal(10, 1, count).round(),
            "kids": random.poisson(0.7, count),
            "gappy": np.where(random.random(count) < 0.1, np.nan, random.random(count)),
            "plan": random.choice(["basic", "plus", "pro"], count, p=[0.6, 0.3, 0.1]),
            "town": [f"t{x}" for x in random.zipf(1.3, count) % 5000],
            "paper": random.choice(["yes", "no"], count),
            "joined": np.datetime64("2020-01-01") + random.integers(300, size=count) + 300 * seed,
            "y": random.normal(size=count),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    options = {
        "features": None,
        "numbers": {"scaling": "quantile"},
        "columns": {"town": "category"},
    }
    return fit(
        table(2000, 0), "y", out=tmp_path_factory.mktemp("run"), train={"steps": 1}, **options
    )


def said(model, frame):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(frame, **REFERENCE)
    return [str(each.message).removeprefix("<data>: ") for each in caught]


@pytest.mark.parametrize("count", [1, 5, 40, 300, 20_000])
def test_fresh_rows_from_the_same_source_raise_no_alarm(model, count):
    for seed in range(1, 3 if count > 1000 else 13):
        assert said(model, table(count, seed).with_columns(joined=table(count, 0)["joined"])) == []


def test_later_dates_are_no_change(model):
    assert said(model, table(500, 2)) == []


def every(period, column, value):
    return pl.when(pl.int_range(pl.len()) % period == 0).then(value).otherwise(column).alias(column)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("age") + 8, "`age` has shifted or changed scale: its median is 48"),
        (pl.col("income") / 1000, "`income` has shifted or changed scale"),
        (pl.col("centred") * 2, "`centred` has shifted or changed scale"),
        (every(2, "gappy", None), "`gappy` is missing in 5"),
        (every(20, "age", None), "`age` is filled with the training median in 25 rows"),
        (every(10, "plan", pl.lit("max")), "`plan` has a value that training never saw in 50"),
        (every(2, "town", pl.lit("far")), "`town` has a value that training never saw"),
        (every(2, "plan", pl.lit("pro")), "`plan` is `pro` in 5"),
        (pl.lit("no").alias("paper"), "`paper` is `"),
    ],
)
def test_a_change_gets_one_line(model, change, message):
    (line,) = said(model, table(500, 1).with_columns(change))
    assert line.startswith(message), line


def test_one_row_in_the_wrong_unit(model):
    (line,) = said(model, table(1, 1).with_columns(pl.col("age") * 365))
    assert line.startswith("`age` has shifted")


def test_many_changes_stay_brief_and_eval_sees_them_too(model):
    table(500, 1).with_columns(pl.col("age", "centred", "income", "kids", "gappy") * 9).write_csv(
        "a.csv"
    )
    for arguments in (["predict", model.run, "a.csv"], ["eval", model.run, "--data", "a.csv"]):
        lines = [x for x in command(*arguments).stderr.splitlines() if "a.csv" in x]
        assert len(lines) == 4 and lines[-1].endswith("have changed too")


def test_a_change_late_in_a_long_file_counts_for_its_share(model, monkeypatch):
    monkeypatch.setattr(independent, "MAX_CHUNK_ROWS", 1000)
    for changed, count in ((1000, 0), (6000, 1)):
        late = table(changed, 2).with_columns(pl.col("age") + 30)
        assert len(said(model, pl.concat([table(12_000 - changed, 1), late]))) == count


def test_a_few_groups_are_no_shift():
    def clinics(count, seed):
        random = np.random.default_rng(seed)
        size = random.normal(size=count).repeat(50)
        names = np.arange(count).repeat(50) + 100 * seed
        return pl.DataFrame({"clinic": names, "a": size, "y": random.normal(size=len(size))})

    model = fit(clinics(40, 0), "y", split={"group": "clinic"}, train={"steps": 1})
    assert not any(said(model, clinics(4, seed)) for seed in range(1, 6))


def test_a_season_is_no_shift_but_another_unit_is():
    frame = series().with_columns(pl.col("sales") + 30 * (pl.col("day") / 40).sin())
    model = fit_series(frame)
    recent = frame[-60:].with_columns(pl.when(pl.col("day") < 397).then("sales").alias("sales"))
    assert said(model, recent) == []
    assert "`sales` has shifted" in said(model, recent.with_columns(pl.col("sales") / 100))[0]


def test_pixels_on_another_scale():
    x = np.random.default_rng(0).random((200, 6, 6, 1), np.float32)
    config = {"data": {}, "model": ["flatten", "head"], "train": {"steps": 1}}
    model = netcli.train(config, (x[:100], np.arange(100) % 2), **REFERENCE)
    assert said(model, x[100:]) == []
    assert "`mean of x` has shifted" in said(model, 255 * x[100:])[0]


def test_the_rows_of_the_future_are_not_compared():
    frame = series(2000)
    window = {"length": 48, "horizon": [1, 40], "known": ["sale"], "time": "day"}
    config = {"data": {"target": "sales", "window": window}, "model": ["flatten", "head"]}
    model = netcli.train(config | {"train": {"steps": 1}}, frame, **REFERENCE)
    for start in range(0, 1000, 50):
        past = pl.when(pl.col("day") < start + 48).then("sales").alias("sales")
        assert said(model, frame[start : start + 88].with_columns(past)) == []


def test_a_typo_in_a_lone_row_is_named_though_training_had_a_rare_value():
    frame = table(500, 0).with_columns(every(500, "plan", pl.lit("trial")))
    model = fit(frame, "y", train={"steps": 1}, validation=0)
    assert "`bsaic`" in said(model, frame[:1].with_columns(plan=pl.lit("bsaic")))[0]
