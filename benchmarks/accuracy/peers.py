"""scikit-learn's linear and boosted models, on the rows of a netcli config."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV

from netcli.data import Preprocessor, Split, load_dataset
from netcli.errors import nowhere
from netcli.spec import load_config

PLAIN = [
    "data.numbers={scaling: standard}",
    "data.categories={most_one_hot: 10000}",
    "data.target_encoding=false",
]


@dataclass(frozen=True)
class Matrices:
    plain: np.ndarray  # standardised numbers, flags where they are missing, one-hot categories
    native: np.ndarray  # as the trees prefer: NaN where missing, and a code for each category
    is_category: list[bool]  # of each column of `native`
    target: np.ndarray


def peer_scores(config: Path, overrides: Sequence[str]) -> dict[str, float]:
    """Return each peer's test accuracy or R². The peers also train on the validation rows."""
    spec = load_config(config, [*overrides, *PLAIN]).spec
    dataset = load_dataset(spec.data, spec.seed, nowhere)
    train = _matrices([*filter(None, [dataset.train, dataset.validation])], dataset.preprocessor)
    test = _matrices([dataset.test], dataset.preprocessor)
    options = {"categorical_features": train.is_category, "random_state": spec.seed}
    if dataset.preprocessor.targets[0].kind == "classes":
        linear = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.1, 1, 10]}, cv=3)
        trees = HistGradientBoostingClassifier(**options)
    else:
        linear = RidgeCV(np.logspace(-2, 4, 7))
        trees = HistGradientBoostingRegressor(**options)
    linear_score = linear.fit(train.plain, train.target).score(test.plain, test.target)
    tree_score = trees.fit(train.native, train.target).score(test.native, test.target)
    return {"linear": linear_score, "trees": tree_score}


def _matrices(splits: Sequence[Split], preprocessor: Preprocessor) -> Matrices:
    def stacked(kind: str, name: str) -> np.ndarray:
        return np.concatenate([getattr(split, kind)[name].at(split.positions) for split in splits])

    plain, native, is_category = [], [], []
    for name, fitted in preprocessor.inputs.items():
        ends = np.cumsum([column.width for column in fitted.columns])
        parts = np.split(stacked("inputs", name), ends[:-1], axis=-1)
        for column, part in zip(fitted.columns, parts, strict=True):
            features = part
            if column.kind == "category":
                features = part == np.arange(1, len(column.categories) + 1)
                part = np.where(part > 0, part - 1, np.nan)
            elif column.flagged:
                part = np.where(part[..., -1:], np.nan, part[..., :-1])
            plain.append(features.reshape(len(part), -1))
            native.append(part.reshape(len(part), -1))
            is_category += [column.kind == "category"] * native[-1].shape[1]
    target = preprocessor.targets[0].name
    return Matrices(
        plain=np.hstack(plain).astype(np.float64),
        native=np.hstack(native),
        is_category=is_category,
        target=stacked("targets", target).ravel(),
    )
