"""`init` and `train` as a user runs them, scored on a test file beside TF-IDF."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.tables import figure


def by_netcli(train: Path, test: Path, *options: str) -> str:
    """Return the accuracy on `test`, and the seconds of `init` and `train` from an empty cache."""
    with TemporaryDirectory() as folder:
        variables = os.environ | {"NETCLI_CACHE_DIR": str(Path(folder, "cache"))}

        def run(*arguments: object) -> dict:
            command = [sys.executable, "-m", "netcli", *map(str, arguments), "--json"]
            done = subprocess.run(
                command, cwd=folder, env=variables, check=True, capture_output=True
            )
            return json.loads(done.stdout)

        start = time.perf_counter()
        run("init", train, *options)
        run("train", "config.yaml")
        seconds = time.perf_counter() - start
        accuracy = run("eval", "runs/config", "--data", test)["metrics"]["accuracy"]
    return f"{accuracy:.3f}, {figure(seconds)} s"


def by_tf_idf(train: Path, test: Path) -> str:
    """Words and their pairs, and 2 to 5 characters, with logistic regression."""
    (texts, labels), (new_texts, new_labels) = (_columns(each) for each in (train, test))
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    start = time.perf_counter()
    model = make_pipeline(make_union(words, letters), LogisticRegression(C=20, max_iter=1000))
    model.fit(texts, labels)
    seconds = time.perf_counter() - start
    return f"{model.score(new_texts, new_labels):.3f}, {figure(seconds)} s"


def few_rows(table: Path, count: int, scratch: Path) -> Path:
    """Return a table of `count` random rows of each class."""
    frame = pd.read_csv(table)
    some = frame.groupby(frame.columns[-1]).sample(count, random_state=0)
    some.to_csv(path := scratch / "few.csv", index=False)
    return path


def few_images(folder: Path, count: int, scratch: Path) -> Path:
    """Return a folder of each class's first `count` images."""
    for own in filter(Path.is_dir, folder.iterdir()):
        (copy := scratch / "few" / own.name).mkdir(parents=True)
        for image in sorted(own.iterdir())[:count]:
            shutil.copy(image, copy)
    return scratch / "few"


def _columns(table: Path) -> tuple[pd.Series, pd.Series]:
    frame = pd.read_csv(table, keep_default_na=False)
    return frame.iloc[:, 0], frame.iloc[:, -1]
