"""Fit one peer with its default settings, and write its predictions as `netcli predict` does.

Each peer imports its own library, so that its process pays for no other.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from benchmarks.tabular.cases import CASES


def catboost(categories: list[str], regression: bool, threads: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostRegressor if regression else CatBoostClassifier)(
        cat_features=categories, thread_count=threads, verbose=False, allow_writing_files=False
    )


def lightgbm(categories: list[str], regression: bool, threads: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    return (LGBMRegressor if regression else LGBMClassifier)(n_jobs=threads, verbose=-1)


def linear(categories: list[str], regression: bool, threads: int) -> Any:
    """Ridge or logistic regression, with a cross-validated penalty."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegressionCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore")
    strengths = np.logspace(-3, 3, 13)
    return make_pipeline(
        make_column_transformer((one_hot, categories), remainder=numbers),
        RidgeCV(strengths * 10)
        if regression
        # Three folds, because the rarest class has three training rows.
        else LogisticRegressionCV(Cs=strengths, cv=3, scoring="neg_log_loss", max_iter=300),
    )


PEERS = {peer.__name__: peer for peer in (catboost, lightgbm, linear)}


def read_table(file: Path, text_columns: list[str]) -> pd.DataFrame:
    """Read a CSV file in which only an empty cell is missing."""
    types = dict.fromkeys(text_columns, str)
    return pd.read_csv(file, dtype=types, keep_default_na=False, na_values="", low_memory=False)


@click.command()
@click.argument("peer", type=click.Choice(list(PEERS)))
@click.argument("name", type=click.Choice(list(CASES)))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--threads", default=1)
def main(peer: str, name: str, folder: Path, output: Path, threads: int) -> None:
    """Fit PEER on FOLDER/train.csv, and write its predictions of FOLDER/test.csv to OUTPUT."""
    case = CASES[name]
    regression = case.task == "regression"
    train = read_table(folder / "train.csv", case.codes.split() + [case.target] * (not regression))
    target = train.pop(case.target)
    categories = list(train.select_dtypes(exclude=["number", "bool"]))
    test = read_table(folder / "test.csv", categories)[train.columns]
    for table in (train, test):
        table[categories] = table[categories].fillna("").astype("category")
    if peer == "lightgbm":  # it rejects punctuation in column names
        train.columns = test.columns = [f"x{index}" for index in range(train.shape[1])]

    model = PEERS[peer](categories, regression, threads).fit(train, target)
    if regression:
        predictions = pd.DataFrame({"prediction": model.predict(test)})
    else:
        columns = [f"probability_{label}" for label in model.classes_]
        predictions = pd.DataFrame(model.predict_proba(test), columns=columns)
    predictions.to_csv(output, index=False)


if __name__ == "__main__":
    main()
