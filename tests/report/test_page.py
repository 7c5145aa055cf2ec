"""Every kind of run gets a page, which shows what is available and says why the rest is not."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from netcli.checkpoints.trained import TrainedModel
from netcli.model.diagram import outline_of
from netcli.report import collector
from netcli.report.charts import MAX_POINTS, Axis, Plot
from netcli.training import timing
from tests.report.support import HOSTILE, REFERENCE, Page, hostile_run, trained
from tests.support import ROOT, needs_links, netcli, netcli_json

PENGUINS = "data: {train: penguins.csv, target: species, test: 0.2}\ntrain: {epochs: 2}"
ALL = [
    "scores",
    "curves",
    "errors",
    "decisions",
    "mistakes",
    "importance",
    "explanations",
    "model",
    "config",
]
TARGETED = ["decisions", "explanations"]  # which need one prediction for each row
FEW_ROWS = ["data.validation=0.01", "data.test=null"]


@pytest.fixture(autouse=True)
def _with_penguins_and_brief_timing(_in_an_empty_folder, monkeypatch):
    shutil.copy(ROOT / "data/penguins.csv", ".")
    monkeypatch.setattr(timing, "WARM_UP_SECONDS", 0.001)
    monkeypatch.setattr(timing, "steps_per_call", lambda steps, seconds: 1)
    monkeypatch.setattr(collector, "TIMED_SECONDS", 0)


@pytest.mark.parametrize(
    ("name", "changes", "lacks", "words"),
    [
        ("two_targets", [], [], "Residuals of body_mass_g"),
        ("digits", [], ["importance"], "Confusion matrix"),
        (
            "forecaster",
            ["data.window.length=4", "data.window.stride=200", "data.window.plain=true"],
            ["decisions"],
            "Predicted pm2.5",
        ),
        ("autoencoder", FEW_ROWS, ["errors", *TARGETED], "Highest losses"),
        ("wgan_gp", FEW_ROWS, ["errors", "mistakes", "importance", *TARGETED], "phase 2 loss"),
        (
            "gpt",
            ["data.validation=0.0002", "data.context=8"],
            ["importance", *TARGETED],
            "Commonest",
        ),
    ],
)
def test_each_kind_of_run(name, changes, lacks, words):
    settings = ["train.steps=2", "train.warmup=0", *changes]
    trained(ROOT / f"configs/{name}.yaml", *(f"--set={each}" for each in settings))
    page = Page("run")
    assert page.sections == [section for section in ALL if section not in lacks]
    assert words in page.text and "warning" not in page.result.stderr
    assert ("img" in page.tags) == (name == "digits")


def test_the_scores_agree_with_train_and_the_layers_are_timed():
    result = trained(PENGUINS)
    found = netcli_json("report", "run", "-o", "page.html", *REFERENCE)
    (run,) = found["runs"]
    assert (run["metrics"], run["baseline"], run["notes"]) == (
        result["metrics"],
        result["baseline"],
        [],
    )
    assert len(run["importance"]) == 7
    text = Path(found["file"]).read_text("utf-8")
    assert f"<b>{result['metrics']['test']['loss']:.3f}</b>" in text
    assert "<bdi>head_1</bdi>" in text.partition("Time by layer")[2]


def test_user_text_cannot_inject_html():
    hostile_run()
    page = Page("run")
    assert set(HOSTILE) <= set(page.texts) and not page.tags & {"script", "img", "y"}


def test_runs_are_compared_and_what_they_share_is_shown_once():
    trained(PENGUINS, out="slow")
    trained(PENGUINS, "--set", "train.optimizer.adam.lr=0.25", out="fast")
    page = Page("slow", "fast", "slow")
    assert "2 runs compared" in page.text and "train.optimizer.adam.lr0.0010.25" in page.text
    assert (page.texts.count("Layers"), page.texts.count("Permutation importance")) == (1, 2)


def test_folds_are_compared_with_their_mean():
    result = trained(PENGUINS, "--folds", 2)
    Path("run/fold_3").mkdir()  # as if it had just begun
    page = Page("run", timing=())
    mean, spread = (result[key]["validation"]["loss"] for key in ("metrics", "spread"))
    assert f"{mean:.3f} ± {spread:.3f}" in page.text
    assert page.texts.count("Time by layer") == 1


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (Path.unlink, "penguins.csv does not exist"),
        (
            lambda x: x.write_text(x.read_text().replace("Dream", "Biscoe")),
            "changed since training",
        ),
    ],
)
def test_data_that_is_gone_or_changed(change, why):
    trained(PENGUINS)
    change(Path("penguins.csv"))
    page = Page("run", timing=())
    assert page.sections == ["curves", "model", "config"] and "Time by layer" not in page.texts
    assert page.text.count(why) == page.result.stderr.count(why) == 3


def test_a_test_file_is_scored_after_the_training_file_is_deleted():
    Path("test.csv").write_text(Path("penguins.csv").read_text().replace(",200", ",201"))
    trained(PENGUINS, "--set", "data.test=test.csv")
    Path("penguins.csv").unlink()
    assert Page("run").sections == ALL


def test_a_run_with_no_held_out_rows():
    trained(PENGUINS, "--set", "data.validation=0", "--set", "data.test=null")
    page = Page("run")
    assert page.sections == ["curves", "model", "config"] and "held out no rows" in page.text


def test_a_run_that_was_stopped_in_its_first_epoch():
    Path("run").mkdir()
    shutil.copy(ROOT / "tests/training/format_3.npz", "run/last.npz")
    assert "unfinished: it has reached step 3" in Page("run").text


def test_only_a_run_that_stopped_short_is_unfinished():
    config = PENGUINS.replace("epochs: 2", "epochs: 50, early_stopping: 1, optimizer: {sgd: 9}")
    assert trained(config)["steps"] < 400 and "unfinished" not in Page("run").text
    with np.load("run/best.npz") as saved:
        np.savez("run/last.npz", **saved)
    assert "unfinished" in Page("run").text


def test_corrupt_or_non_finite_metrics():
    trained(PENGUINS)
    rows = ["3,24,nan,inf,1", "what", "4,32,1e308,-1e308,1", "nan,1,1,1,1", "5,40,1,1,0."]
    with Path("run/metrics.csv").open("a") as file:
        file.write("\n".join(rows))
    text = Page("run").text
    assert "epoch 2 of 4" in text and "Gaps are values that were not finite" in text


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_format_of_checkpoint(version):
    page = Page(ROOT / f"tests/training/format_{version}.npz")
    assert "No curves" in page.text and page.sections[-2:] == ["model", "config"]
    assert ("importance" in page.sections) == (version == 1)  # whose data is shipped


@needs_links
def test_no_input_is_overwritten_and_bad_input_leaves_no_page():
    trained(PENGUINS)
    Path("link.html").symlink_to("run/best.npz")
    for out in ("penguins.csv", "run/metrics.csv", "link.html"):
        assert "would overwrite" in netcli("report", "run", "-o", out, status=2).stderr
    assert "no folder" in netcli("report", "run", "-o", "no/page.html", status=2).stderr
    assert "cannot read" in netcli("report", "run", "absent", status=2).stderr
    assert not Path("report.html").exists()


def test_the_outline_has_the_branches():
    model = "model: [{dense: 4, as: a}, residual: [dense: 4], {concat: {}, from: [_, a]}, head]"
    trained(f"{PENGUINS}\n{model}")
    edges = outline_of(TrainedModel.read(Path("run")).model, 2).edges
    assert [reader for source, reader in edges if source == "a"] == [
        "dense_2",
        "residual_1",
        "concat_1",
    ]
    Page("run")
    assert 'class="branch"' in Path("report.html").read_text("utf-8")


def test_a_long_line_is_downsampled_but_keeps_its_spike():
    x, y = np.arange(50_000.0), np.zeros(50_000)
    y[12_345] = 1
    path = Plot(Axis(0, 50_000, []), Axis(0, 1, [])).line(x, y, "")[0].get("d")
    assert path.count("L") < MAX_POINTS and "L247 0L" in path
