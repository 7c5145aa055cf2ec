"""A made-up table whose truth is known, and small models of it."""

import numpy as np
import polars as pl

import netcli

REFERENCE = {"device": "reference"}
NETWORK = [{"dense": {"units": 24, "activation": "relu"}}, "head"]
TRAIN = {"steps": 300, "batch_size": 128, "optimizer": {"adam": 0.02}, "schedule": "cosine"}
ENSEMBLE = {"folds": 3, "refit": 1, "members": {"a": {}, "b": {"model": ["head"]}}}
INPUTS = ["a", "b", "c", "noise", "plan"]
PLANS = {"basic": -2.0, "plus": 0.0, "pro": 2.0, "new": 5.0}


def customers(count, seed=0, plans=("basic", "plus", "pro")):
    """`value` is noisy only where `c` is positive."""
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, count)).round(3)
    plan = random.choice(plans, count)
    signal = 2 * a + b * c + np.array([PLANS[x] for x in plan])
    return pl.DataFrame(
        {
            **{"a": a, "b": b, "c": c, "noise": noise, "plan": plan},
            "value": 50 + signal + random.normal(size=count) * np.where(c > 0, 2, 0.3),
            "left": np.where(signal + random.logistic(size=count) > 1.5, "yes", "no"),
            "band": np.array(["low", "mid", "top"])[
                np.digitize(signal + random.normal(size=count), [-1.5, 1.5])
            ],
        }
    )


def fit(frame, target, ensemble=False, out=None, train=(), model=NETWORK, **data):
    data = {"target": target, "features": [x for x in INPUTS if x in frame.columns]} | data
    data = {key: value for key, value in data.items() if value is not None}
    config = {"data": data, "model": model, "train": TRAIN | dict(train)}
    return netcli.train(
        config | ({"ensemble": ENSEMBLE} if ensemble else {}), frame, out=out, **REFERENCE
    )


def total(found, prefix=""):
    parts = [x for name, x in found.items() if name.startswith(f"{prefix}contribution_")]
    return found[f"{prefix}base_value"] + np.sum(parts, axis=0)


def series(count=400, seed=0):
    random, steps = np.random.default_rng(seed), np.arange(count)
    sale = random.random(count) < 0.2
    sales = 100 + 10 * np.sin(steps / 2) + 15 * sale + random.normal(size=count)
    return pl.DataFrame({"day": steps, "sale": sale.astype(int), "sales": sales.round(2)})


def fit_series(frame, out=None):
    window = {"length": 6, "horizon": [1, 3], "known": ["sale"], "time": "day"}
    data = {"target": "sales", "window": window, "validation": 0.3}
    config = {"data": data, "model": ["flatten", "head"], "train": TRAIN}
    return netcli.train(config, frame, out=out, **REFERENCE)
