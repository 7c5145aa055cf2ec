"""Every command of the guides, and of the README's first screen, does what its page says.

They run as they are written, with two changes: those that compute use `--device reference`, and
`train` and `sweep` are shortened by the settings that each test gives, or to one step after a
page's first run. So a score that takes the whole training is held only to beating its baseline.
"""

import csv
import io
import json
import re
import shlex
import shutil
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from netcli.cli import main
from netcli.report import collector, effects
from netcli.training import timing
from tests.serving.support import serving
from tests.support import ROOT, in_new_process, netcli


@pytest.fixture(autouse=True)
def _beside_the_data_with_brief_timing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    monkeypatch.setattr(timing, "WARM_UP_SECONDS", 0.001)
    monkeypatch.setattr(timing, "steps_per_call", lambda steps, seconds: 1)
    monkeypatch.setattr(effects, "MAX_ROWS", effects.MIN_ROWS)
    monkeypatch.setattr(collector, "TIMED_SECONDS", 0)


def guide(name):
    return (ROOT / f"docs/guides/{name}.md").read_text("utf-8")


def run(words, settings):
    if words[0] == "python":
        return in_new_process(*words[1:])
    assert words[0] == "netcli"
    takes = {each.name for each in main.commands[words[1]].params}
    added = ["--device", "reference"] * ("device" in takes)
    added += [f"--set={each}" for each in settings] * (words[1] in ("train", "sweep"))
    return netcli(*words[1:], *added).output


def follow(page, *settings):
    """What was printed, by command. A `text` block must be in the output just before it."""
    printed, latest = defaultdict(list), ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "text":
            assert re.search(".*".join(map(re.escape, block.split("..."))), latest), latest
        elif language == "python":
            with redirect_stdout(io.StringIO()) as output:
                exec(block, {})
            latest = output.getvalue()
        else:
            for words in (shlex.split(line, comments=True) for line in block.splitlines()):
                if words[0] not in ("make", "pip"):
                    again = ["train.steps=1"] * ("train" in printed)
                    latest = run(words, [*settings, *again])
                    printed[words[words[0] == "netcli"]].append(latest)
    return printed


def score(printed, metric):
    """On the test rows, with the baseline's."""
    lines = [line.split() for line in printed.splitlines()]
    at = next(x for x in lines if x[1:2] == ["baseline"]).index(metric)
    return tuple(map(float, next(x for x in lines if x[:1] == ["test"])[at + 1 : at + 3]))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def read(name):
    return Path(name).read_text("utf-8")


def section(page, name):
    html = re.search(f'<section id="{name}".*?</section>', read(page), re.DOTALL)[0]
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_the_first_screen_of_the_readme():
    first_screen = (ROOT / "README.md").read_text("utf-8").partition("\n## ")[0]
    assert "make train" in first_screen and "make test" in first_screen
    accuracy, baseline = score(follow(first_screen, "train.steps=8")["train"][0], "accuracy")
    assert accuracy > 0.9 > baseline
    assert len(rows_of(read("predictions.csv"))) == 344
    assert all(section("report.html", name) for name in ("curves", "mistakes", "importance"))


def test_tables():
    printed = follow(guide("tables"), "train.steps=20")
    accuracy, baseline = score(printed["eval"][0], "accuracy")
    assert accuracy > 0.95 and baseline == 0.435
    assert "true classes down" in printed["eval"][0]
    assert (
        re.search(r"\w+_(mm|g)|island", section("penguins.html", "importance"))[0]
        == "bill_length_mm"
    )
    assert "4 trials" in printed["sweep"][0]
    assert "train.optimizer.adamw.lr" in section("compared.html", "differences")
    own, exported = (
        [row["prediction"] for row in rows_of(printed[name][0])] for name in ("predict", "python")
    )
    assert own == exported and len(own) == 344


def test_customers():
    june = Path("data/customers/june.csv")
    june.write_text("".join(read(june).splitlines(keepends=True)[:200]))
    training, heading, rest = guide("customers").partition("## Serve it")
    printed = follow(training, "train.steps=30")
    cost, baseline = map(float, re.findall(r"costs? (?:is )?(\d+\.\d+)", printed["eval"][0]))
    assert heading and cost < 0.7 * baseline
    assert section("churn.html", "explanations").startswith("Explanations Effect of months")
    assert all(section("churn.html", name) for name in ("errors", "decisions"))
    rows = pl.read_excel("june.xlsx")
    sums = rows.select(pl.sum_horizontal("base_value", "^contribution_.*$")).to_series()
    np.testing.assert_allclose(sums, rows["probability_yes"], atol=1e-5)

    start, request, reply = re.findall(r"```\w+\n(.*?)\n```", rest, re.DOTALL)
    _, url, _, body = shlex.split(request)
    with serving(shlex.split(start)[-1], "--device", "reference") as server:
        _, found = server.request("POST", url.removeprefix("localhost:8000"), body)
    pattern = ".*".join(map(re.escape, reply.split("...")))
    assert re.fullmatch(pattern, json.dumps(found, separators=(",", ":")))


def test_images():
    shorter = "train.steps=30", "train.batch_size=32", "train.optimizer.adamw.lr=0.03"
    smaller = "model=[stage: {filters: 8, stride: 2}, dense: 128, global_average_pool, head]"
    printed = follow(guide("images"), *shorter, smaller, "data.shape=[8, 8]")
    assert "global_average_pool_1" in printed["check"][0] and "memory" in printed["check"][0]
    accuracy, baseline = score(printed["eval"][0], "accuracy")
    assert accuracy > 2 * baseline == 0.2 and "on 400 rows" in printed["eval"][0]
    assert "precision" in printed["eval"][0] and "true classes down" in printed["eval"][0]
    assert read("land.html").count("<img") == 12 and "of class" not in section(
        "land.html", "errors"
    )
    path, prediction, *probabilities = rows_of(read("river.csv"))[0]
    assert (path, prediction, len(probabilities)) == ("path", "prediction", 10)
    with np.load("river.npz") as arrays:
        assert arrays["global_average_pool_1"].shape == (40, 128)


def test_text():
    shorter = "train.steps=15", "train.warmup=0", "train.optimizer.adamw.lr=0.01"
    smaller = "model.2.repeat=1", "blocks.transformer=[layer_norm]"
    held_out = "data.context=16", "data.validation=0.001", "data.test=0.001"
    printed = follow(guide("text"), *shorter, *smaller, *held_out)
    perplexity, baseline = score(printed["eval"][0], "perplexity")
    assert perplexity < baseline and "\n' ' " in printed["eval"][0]
    assert "Highest losses" in section("plays.html", "mistakes")
    written = printed["generate"][0].removesuffix("\n")
    assert written.startswith("ROMEO:") and len(written) == len("ROMEO:") + 200
    (row,) = rows_of(read("next.csv"))
    likeliest, odds = row.pop("prediction"), {name: float(x) for name, x in row.items()}
    assert len(odds) == 65 and max(odds, key=odds.get) == f"probability_{likeliest}"


def test_series():
    shorter = (
        "train.steps=30",
        "data.window.stride=20",
        "ensemble.members={theta: {model: [theta]}}",
    )
    printed = follow(guide("series"), *shorter, "ensemble.refit=1")
    assert "87 missing times" in printed["init"][0]
    mase, baseline = score(printed["eval"][0], "mase")
    assert mase < baseline and "a repeat of the last 7 rows" in printed["eval"][0]
    assert "sales of shop" in section("shops.html", "forecasts")
    ahead = rows_of(printed["predict"][0])
    assert len(ahead) == 24 * 14
    assert all(0 <= float(x["lower"]) <= float(x["prediction"]) < float(x["upper"]) for x in ahead)
    history = rows_of(read("history.csv"))
    assert len(history) > 1000 and history[-1]["prediction"] == ahead[-1]["prediction"]
