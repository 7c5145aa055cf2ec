"""Made-up shops, and small forecasts of them."""

import numpy as np
import polars as pl

import netcli

REFERENCE = {"device": "reference"}
WEEK = np.array([0.8, 0.8, 0.9, 1.0, 1.2, 1.6, 0.7])
WINDOW = {"length": 42, "horizon": "1..7", "time": "day", "series": "shop", "known": ["holiday"]}


def shops(levels=(5, 20, 300, 50_000), days=200, seed=0):
    """A holiday halves the sales."""
    random, frames = np.random.default_rng(seed), []
    holiday = np.random.default_rng(9).random(days) < 0.1
    for level in levels:
        mean = level * WEEK[np.arange(days) % 7] * np.where(holiday, 0.5, 1)
        columns = {"day": np.datetime64("2024-01-01") + np.arange(days), "shop": f"shop {level}"}
        sales = (mean * random.lognormal(0, 0.05, days)).round(3)
        frames.append(pl.DataFrame(columns | {"holiday": holiday * 1, "sales": sales}))
    return pl.concat(frames)


def without_future(frame, days=7):
    is_past = pl.col("day") <= pl.col("day").max() - pl.duration(days=days)
    return frame.with_columns(pl.when(is_past).then("sales").alias("sales"))


def fit(frame, model=("theta",), steps=60, ensemble=None, window=(), loss="mae", **data):
    frame.write_csv("train.csv")
    data = {"train": "train.csv", "target": "sales", "window": WINDOW | dict(window)} | data
    train = {"steps": steps, "batch_size": 64, "optimizer": {"adam": 0.03}, "schedule": "cosine"}
    config = {"data": data, "model": list(model), "loss": loss, "train": train}
    return netcli.train(config | ({} if ensemble is None else {"ensemble": ensemble}), **REFERENCE)


def forecast(model, frame, **options):
    return model.predict(frame, **options, **REFERENCE)
