"""The step and the seasons of a series, and the times that follow it."""

import numpy as np
import pandas as pd
import pytest

from tests.data.support import load, prediction_chunks, table


@pytest.mark.parametrize(
    ("frequency", "season", "long_season"),
    [
        ("30min", 48, 336),
        ("h", 24, 168),
        ("D", 7, None),
        ("B", 5, None),
        (pd.offsets.CustomBusinessDay(weekmask="1111110"), 6, None),
        ("W", 52, None),
        ("4W", 13, None),
        ("MS", 12, None),
        ("ME", 12, None),
        ("QS", 4, None),
    ],
    ids=str,
)
def test_dates_give_the_season_and_go_on_past_a_gap(frequency, season, long_season):
    times = pd.date_range("1800-01-06", periods=803, freq=frequency).astype(str).tolist()
    rows = [[time, at % 3] for at, time in enumerate(times[:800]) if at not in (500, 798)]
    dataset = load(table("t,y", rows), target="y", window={"time": "t", "horizon": "1..3"})
    window = dataset.preprocessor.window
    assert (window.season, window.long_season) == (season, long_season)
    assert window.length >= 2 * (long_season or season)
    assert ("gaps", "2 missing times, not read as 0") in dataset.summary
    assert prediction_chunks("train.csv", dataset)[0].times == [times[800:]]


@pytest.mark.parametrize("season", [1, 4, 10, 24, 52])
@pytest.mark.parametrize("seed", range(3))
def test_without_dates_the_values_give_the_season(season, seed):
    random = np.random.default_rng(seed)
    values = np.resize(random.normal(0, 5, season), 600) + random.normal(size=600).cumsum()
    dataset = load(table("y", values[:, None].tolist()), target="y", window={})
    assert dataset.preprocessor.window.season == season


def test_the_calendar_runs_on_through_gaps_and_past_the_last_row():
    days = np.datetime64("2024-01-01") + np.arange(60)
    rows = [[day, at % 3] for at, day in enumerate(days) if at != 58]
    window = {"length": 3, "horizon": 2, "time": "t", "known": "t"}
    dataset = load(table("t,y", rows), target="y", window=window)
    (chunk,) = prediction_chunks("train.csv", dataset)
    stored = chunk.split.inputs_at(chunk.split.positions)["x"][0]
    assert stored[:, 2:9].argmax(axis=1).tolist() == [57 % 7, 58 % 7, 59 % 7]
    assert stored[:, 9:].argmax(axis=1).tolist() == [59 % 7, 60 % 7, 61 % 7]


def test_one_long_series_does_not_set_the_look_back_of_many_short_ones():
    rows = [[0, t, t % 24] for t in range(1000)]
    rows += [[name, t, t] for name in range(1, 300) for t in range(8)]
    window = {"time": "t", "series": "s", "season": 4}
    assert load(table("s,t,y", rows), target="y", window=window).preprocessor.window.length == 8
