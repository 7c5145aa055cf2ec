"""The accuracy and speed of `predict --explain`, beside the `shap` package.

Run it as `python -m benchmarks.explanations`. It needs the extra `peers`. Accuracy is the
correlation with exact Shapley values. shap gets its fastest setting that is as accurate as netcli.
"""

import itertools
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl
from click.testing import CliRunner

import netcli
from benchmarks.processes import PROJECT
from benchmarks.rounds import interleave, ratio
from benchmarks.tables import table, times, with_spread
from netcli.cli import main as commands

EXACT_BACKGROUND = 256
BACKGROUNDS = 8, 16, 24, 32, 48, 64, 96, 128
PASSES = 1, 2, 4  # of shap's smallest number of samples
NETWORK = [{"dense": {"units": 64, "activation": "relu"}, "repeat": 2}, "head"]
ADULT = {0: "age", 1: "work", 4: "schooling", 5: "marriage", 6: "occupation", 7: "relationship"}
ADULT |= {9: "sex", 10: "gain", 11: "loss", 12: "hours", 14: "income"}

Method = Callable[[], np.ndarray]  # gives contributions by row and column


def adult() -> pl.DataFrame:
    frame = pl.read_csv(PROJECT / "data/adult/adult.data.gz", has_header=False, infer_schema=False)
    columns = (frame[:8000, at].str.strip_chars().alias(name) for at, name in ADULT.items())
    return pl.DataFrame(list(columns)).with_columns(
        pl.col("age", "schooling", "gain", "loss", "hours").cast(int)
    )


def air() -> pl.DataFrame:
    frame = pl.read_csv(
        PROJECT / "data/beijing_pm25.csv.gz", null_values="NA", infer_schema_length=None
    )
    columns = "month", "hour", "DEWP", "TEMP", "PRES", "cbwd", "Iws", "Ir", "pm2.5"
    return frame.select(pl.col(x) for x in columns).drop_nulls().sample(8000, seed=0, shuffle=True)


TABLES = {"adult": adult, "air": air}  # the last column is the target


@dataclass
class Case:
    """A model as shap sees it: a function of each cell's row in `inputs`."""

    model: netcli.Model
    inputs: pl.DataFrame
    output: str
    rows: int  # the first of `inputs`, which are explained, and were not trained on

    def predict(self, cells: np.ndarray) -> np.ndarray:
        columns = (x.gather(cells[:, at].astype(int)) for at, x in enumerate(self.inputs))
        return self.model.predict(pl.DataFrame(list(columns)), threads=1)[self.output].astype(float)

    def cells(self, rows: np.ndarray) -> np.ndarray:
        """Equal values get one number, so that shap can skip the swaps that change nothing."""
        firsts = (np.unique(x, return_index=True, return_inverse=True) for x in self.inputs)
        return np.column_stack([first[codes[rows]] for _, first, codes in firsts]).astype(float)

    def background(self, size: int) -> np.ndarray:
        trained = np.arange(self.rows, len(self.inputs))
        return self.cells(np.random.default_rng(size).choice(trained, size, replace=False))

    def exact(self) -> np.ndarray:
        count, background = self.inputs.width, self.background(EXACT_BACKGROUND)
        masks = np.array(list(itertools.product([False, True], repeat=count)))
        sizes = masks.sum(axis=1, keepdims=True) - masks  # of each coalition, less the column
        weights = np.where(masks, 1, -1) / count / np.vectorize(math.comb)(count - 1, sizes)
        values = (
            self.predict(np.where(masks[:, None], row, background).reshape(-1, count))
            for row in self.cells(np.arange(self.rows))
        )
        return np.array([each.reshape(len(masks), -1).mean(axis=1) @ weights for each in values])

    def by_netcli(self) -> np.ndarray:
        found = self.model.predict(self.inputs[: self.rows], explain=True, threads=1)
        return np.column_stack([found[f"contribution_{name}"] for name in self.inputs.columns])

    def by_shap(self) -> Iterator[tuple[str, Method]]:
        import shap

        rows, least = self.cells(np.arange(self.rows)), 2 * self.inputs.width + 1

        def permutation(background: np.ndarray, samples: int) -> np.ndarray:
            masker = shap.maskers.Independent(background, len(background))
            explainer = shap.PermutationExplainer(self.predict, masker, seed=0)
            return explainer(rows, max_evals=samples, silent=True).values

        def kernel(background: np.ndarray, samples: int) -> np.ndarray:
            np.random.seed(0)
            explainer = shap.KernelExplainer(self.predict, background)
            return explainer.shap_values(rows, nsamples=samples, l1_reg=False, silent=True)

        for method, size, passes in itertools.product((permutation, kernel), BACKGROUNDS, PASSES):
            name = f"{method.__name__}, {size} rows, {passes * least} samples"
            yield name, partial(method, self.background(size), passes * least)


def make_case(frame: pl.DataFrame, is_ensemble: bool, rows: int) -> Case:
    target = frame.columns[-1]
    frame[rows:].write_csv("table.csv")
    config: object = {"data": {"train": "table.csv", "target": target}, "model": NETWORK}
    if is_ensemble:
        arguments = ["init", "table.csv", "--target", target, "--kind", "table", "--force"]
        CliRunner().invoke(commands, arguments, catch_exceptions=False)
        config = "config.yaml"
    model, output = netcli.train(config, progress=False), "prediction"  # type: ignore[arg-type]
    if not frame[target].dtype.is_numeric():  # the rarer class is the positive one
        output = f"probability_{frame[target].value_counts(sort=True)[-1, 0]}"
    return Case(model, frame.drop(target), output, rows)


def compare(case: Case, rounds: int) -> dict[str, str]:
    exact = case.exact().ravel()

    def trial(method: Method) -> tuple[float, float]:
        start = time.perf_counter()
        found = method()
        return 1000 * (time.perf_counter() - start) / case.rows, np.corrcoef(found.ravel(), exact)[
            0, 1
        ]

    _, accuracy = trial(case.by_netcli)
    methods = dict(case.by_shap())
    trial(next(iter(methods.values())))  # shap compiles parts of itself
    trials = {name: trial(method) for name, method in methods.items()}
    needed = min(accuracy, max(own for _, own in trials.values()))
    setting = min((name for name in trials if trials[name][1] >= needed), key=trials.__getitem__)
    ours, theirs = case.by_netcli, methods[setting]
    samples = interleave([ours, theirs], lambda method: trial(method)[0], rounds)
    return {
        "netcli": f"{accuracy:.3f}",
        "ms a row": with_spread(samples[ours]),
        "shap": f"{trials[setting][1]:.3f}",
        "its ms": with_spread(samples[theirs]),
        "its setting": setting,
        "times as fast": times(ratio(samples[theirs], samples[ours])),
    }


@click.command(help=__doc__)
@click.option("--rows", default=40, help="How many rows to explain.")
@click.option("--rounds", default=5)
def main(rows: int, rounds: int) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    warnings.simplefilter("ignore")  # mixed rows differ from the training rows
    results = []
    for (name, read), model in itertools.product(TABLES.items(), ("network", "ensemble")):
        with TemporaryDirectory() as folder, chdir(folder):
            case = make_case(read(), model == "ensemble", rows)
            results.append({"table": name, "model": model, **compare(case, rounds)})
        click.echo(results[-1], err=True)
    click.echo(table(results))


if __name__ == "__main__":
    main()
