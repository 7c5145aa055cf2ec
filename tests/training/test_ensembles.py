import csv
import json
import re
import runpy
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import netcli as library
from netcli.backends import load_backend
from netcli.checkpoints.run_folder import RunFolder
from netcli.checkpoints.trained import TrainedModel
from netcli.spec import load_config
from netcli.training.ensemble import loop as ensemble_loop
from netcli.training.launch import prepare_loop
from netcli.training.project import Project
from tests.support import ROOT, config_file, epochs, netcli, netcli_json, saved_arrays

REFERENCE = ["--device", "reference"]
CONFIG = """
data: {train: t.csv, target: y, ignore: [size, w], test: 0.25, split: stratified}
model: [dense: {units: 8, activation: tanh}, head]
train: {steps: 60, batch_size: 50, optimizer: {adam: 0.05}, ema: 0.5}
ensemble:
  folds: 3
  refit: 2
  members:
    deep:
    linear: {model: [head], train: {l2: 0.001}}
"""
ROWS = 400


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    (a, b), shop = random.normal(size=(2, ROWS)).round(3), random.integers(30, size=ROWS)
    size = 2 * a + 2 * np.abs(b) - 1.5 + 2 * random.normal(size=30)[shop]
    columns = {"a": a, "b": b, "shop": [f"s{x}" for x in shop], "size": size.round(3)}
    columns |= {"y": np.where(size + random.logistic(size=ROWS) > 0, "yes", "no")}
    write(columns := columns | {"w": random.integers(2, size=ROWS)})
    config_file(CONFIG)
    return columns


def write(columns, name="t.csv"):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def sets(*settings):
    return [part for each in settings for part in ("--set", each)]


def train(*settings, out="run", device=REFERENCE):
    return netcli_json("train", "config.yaml", "--out", out, *device, *sets(*settings))


def refusal(*settings):
    return netcli("check", "config.yaml", *sets(*settings), status=2).stderr


def new_loop(out, *settings, device="reference", threads=None):
    Path(out).mkdir(exist_ok=True)
    config, backend = (
        load_config(Path("config.yaml"), settings),
        partial(load_backend, device, threads),
    )
    return prepare_loop(config, RunFolder(Path(out)), True, backend, lambda _: None)


def assert_same_runs(first, second):
    found, expected = (saved_arrays(f"{run}/best.npz") for run in (first, second))
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name)
    assert epochs(first) == epochs(second)


def probabilities(run="run"):
    return library.load(run).predict("t.csv", device="reference")["probability_yes"]


def test_it_predicts_the_calibrated_weighted_mean_of_its_networks_logits(table):
    result = train("data.ignore=[size, w, shop]", "data.numbers.scaling=standard")
    trained, arrays = TrainedModel.read(Path("run")), saved_arrays("run/best.npz")
    encoders = trained.model.preprocessor.inputs["x"].columns
    x = np.stack([(table[each.name] - each.mean) / each.std for each in encoders], 1)
    logits = 0
    for network in trained.model.networks:
        own = {
            name.split("/", 2)[2]: w for name, w in arrays.items() if f"/{network.name}/" in name
        }
        hidden = x
        if network.member == "deep":
            hidden = np.tanh(x @ own["dense_1/weight"] + own["dense_1/bias"])
        logits += network.weight * (hidden @ own["head_1/weight"] + own["head_1/bias"])
    powers = np.exp(logits * arrays["calibration/y/scale"] + arrays["calibration/y/bias"])
    np.testing.assert_allclose(probabilities(), powers[:, 1] / powers.sum(1), atol=1e-5)
    assert sum(each["weight"] for each in result["members"]) == pytest.approx(1)
    assert len(trained.model.networks) > 1
    assert arrays["calibration/y/scale"] != 1


def test_the_test_score_is_untouched_by_the_test_rows_and_eval_gives_it(table):
    settings = "data.target=size", "data.ignore=[y, w]", "data.split=random"
    result = train(*settings)
    assert result["refitted_rows"] == 100
    again = netcli_json("eval", "run", *REFERENCE)
    assert (again["metrics"], again["before_refit"]) == (result["metrics"]["test"], True)
    assert "refitted" in netcli("eval", "run", *REFERENCE).stdout
    assert netcli_json("eval", "run", "--data", "t.csv", *REFERENCE)["seen_rows"] == ROWS

    rows = Project.load(load_config(Path("config.yaml"), settings)).dataset.test.positions
    table["size"][rows] += 3
    write(table)
    changed = train(*settings, out="changed")
    assert changed["metrics"]["validation"] == result["metrics"]["validation"]
    assert changed["members"] == result["members"]
    first, second = (TrainedModel.read(Path(run)) for run in ("run", "changed"))
    assert first.as_tested().model.preprocessor == second.as_tested().model.preprocessor
    assert first.model.preprocessor != second.model.preprocessor  # the shops' statistics
    tested = {each.name for each in first.as_tested().model.networks}
    for name, array in first.checkpoint.arrays.items():
        is_same = np.array_equal(array, second.checkpoint.arrays[name])
        is_summary = name in first.checkpoint.summaries and not name.endswith("refit_scores")
        assert is_same == (is_summary or name.split("/")[1] in tested), name


def test_without_a_refit_the_test_rows_stay_unseen():
    assert train("ensemble.refit=0")["refitted_rows"] == 0
    assert netcli_json("eval", "run", "--data", "t.csv", *REFERENCE)["seen_rows"] == 300
    assert "before_refit" not in netcli_json("eval", "run", *REFERENCE)


@pytest.mark.parametrize("split", ["stratified", "{group: shop}"])
def test_each_row_is_judged_once_by_networks_that_left_it_out(table, split):
    project = Project.load(load_config(Path("config.yaml"), [f"data.split={split}"]))
    rows, all_rows = project.ensemble_rows, sorted(project.dataset.train.positions)
    assert sorted(rows.judged.positions) == all_rows
    assert sorted(rows.whole.positions) == list(range(ROWS))
    for training, judging in zip(rows.training, rows.judging, strict=True):
        assert sorted([*training.positions, *judging.positions]) == all_rows
        shops = [{table["shop"][at] for at in each.positions} for each in (training, judging)]
        assert shops[0].isdisjoint(shops[1]) == (split != "stratified")
    if split == "stratified":
        assert np.ptp([(table["y"][x.positions] == "yes").sum() for x in rows.judging]) <= 1


def test_noise_scores_no_better_out_of_fold_than_the_baseline(table):
    write(table | {"y": np.random.default_rng(1).permutation(table["y"])})
    result = train("train.steps=300", "model.0.dense.units=64")
    assert result["metrics"]["validation"]["loss"] > 0.98 * result["baseline"]["validation"]["loss"]


def test_a_useless_member_gets_no_weight_and_a_diverging_one_is_left_out():
    settings = sets(
        "data.target=size",
        "data.ignore=[y, w]",
        "data.split=random",
        "ensemble.members.stuck={train.optimizer.adam.lr: 1e-9}",
        "ensemble.members.wild={model: [head], train.optimizer: {sgd: 1e20}}",
    )
    result = netcli("train", "config.yaml", "--out", "run", "--json", *REFERENCE, *settings)
    weights = {each["name"]: each["weight"] for each in json.loads(result.stdout)["members"]}
    assert weights["stuck"] <= 0.05
    assert weights["wild"] == 0
    assert "the member wild diverged, so it is left out" in result.stderr
    assert not any("wild" in name for name in saved_arrays("run/best.npz"))


def test_if_every_member_diverges_the_error_says_where():
    settings = sets("train.optimizer={sgd: 1e38}", "ensemble.members={deep: {train.l2: 1}}")
    printed = netcli("train", "config.yaml", *REFERENCE, *settings, status=1).stderr
    assert "training diverged at step" in printed


def test_a_run_stopped_at_any_moment_resumes_to_the_same_checkpoint(monkeypatch):
    monkeypatch.setattr("netcli.training.ensemble.learner.steps_per_call", lambda *_: 4)
    expected = train("train.steps=30", out="whole")
    stops = 0
    while not (loop := new_loop("run", "train.steps=30")).is_finished:
        with closing(loop.run()) as events:
            stops += len([*zip(range(3), events, strict=False)]) == 3
    assert stops > 10
    assert_same_runs("run", "whole")
    assert {name: x.metrics for name, x in loop.final_scores().items()} == expected["metrics"]


def test_a_killed_run_has_a_usable_checkpoint_and_resumes(monkeypatch):
    train(out="whole")
    monkeypatch.setattr(ensemble_loop, "MIN_UNSAVED_SECONDS", 0)
    loop = new_loop("run")
    with closing(loop.run()) as events:
        next(event for event in events if loop.epochs_done == 5)
        loop._save()
        next(event for event in events if loop.epochs_done == 7)
        loop._save = lambda: None
    assert netcli_json("eval", "run", *REFERENCE)["rows"] == 100
    assert "unfinished" in netcli("inspect", "run").stdout
    shutil.copytree("run", "without_last", ignore=shutil.ignore_patterns("last.npz"))
    for run in ("run", "without_last"):
        netcli("train", "config.yaml", "--out", run, "--resume", *REFERENCE)
        assert_same_runs(run, "whole")
    longer = "train", "config.yaml", "--out", "run", "--resume", *sets("train.steps=90")
    assert "cannot resume: `train.steps` was `60`" in netcli(*longer, status=2).stderr


def test_threads_change_nothing_and_a_members_networks_share_their_kernels(monkeypatch):
    from netcli.backends.cpu import cache

    sources, load = set(), cache.load
    monkeypatch.setattr(cache, "load", lambda source: sources.add(source) or load(source))
    for threads in (1, 2):
        list(new_loop(f"on_{threads}", device="cpu", threads=threads).run())
    assert_same_runs("on_1", "on_2")
    before = set(sources)
    more = "ensemble.folds=4", "ensemble.members.slow={train.optimizer.adam.lr: 0.01}"
    list(new_loop("more", *more, device="cpu", threads=1).run())
    assert sources == before


def test_every_command_takes_it_as_one_model(table):
    result = train()
    expected = probabilities()
    inspected = netcli_json("inspect", "run")
    assert inspected["members"] == result["members"]
    assert inspected["parameters"] == result["parameters"]
    netcli("report", "run", *REFERENCE)
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("Members", "refitted", "Permutation importance"))

    netcli("export", "run", "-o", "model.py")
    exported = runpy.run_path("model.py")["predict"]({x: table[x] for x in ("a", "b", "shop")})
    np.testing.assert_allclose(exported["probabilities"][:, 1], expected, atol=1e-5)
    assert netcli_json("export", "run", "-o", "model.onnx")["checked_with"]

    names = [layer["name"] for layer in netcli_json("check", "config.yaml")["layers"]]
    assert names == ["deep.dense_1", "deep.head_1", "linear.head_1"]
    checked = netcli("gradcheck", "config.yaml", *REFERENCE, "--json").stdout
    assert all(name in checked for name in ("deep.dense_1.weight", "linear.head_1.bias"))


def test_the_config_that_a_run_writes_trains_the_same_ensemble():
    train()
    netcli("train", "run/config.yaml", "--out", "again", *REFERENCE)
    assert_same_runs("run", "again")


def test_probabilities_keep_their_meaning_under_class_weights(table):
    write(table | {"y": np.where(table["size"] + 9 * np.sin(range(ROWS)) > 10, "yes", "no")})
    result = train("data.class_weight=balanced")
    rate = np.mean(table["size"] + 9 * np.sin(range(ROWS)) > 10)
    assert rate < 0.1
    assert probabilities().mean() == pytest.approx(rate, rel=0.25)
    assert result["metrics"]["test"]["loss"] < 0.4


@pytest.mark.parametrize(
    "settings",
    [
        ["ensemble.folds=1"],
        ["data.validation=0.2"],
        ["data.validation={fold: 1, of: 3}"],
        ["data.weight=w", "data.ignore=[size]"],
        ["data.target=[y, size]", "data.ignore=[w]"],
        ['ensemble.members.deep.loss="mean(cross_entropy(_, y))"'],
        [
            "train.schedule=reduce_on_plateau",
            "ensemble.refit=0",
            "train.early_stopping=2",
            "train.monitor=roc_auc",
        ],
        ["ensemble={}"],
    ],
)
def test_it_works_with_other_settings(settings):
    result = train(*settings)
    assert result["beats_baseline"]["test"]
    assert netcli_json("eval", "run", *REFERENCE)["metrics"] == result["metrics"]["test"]


@pytest.mark.parametrize(
    ("data", "model"),
    [
        ("{train: wave.csv, target: v, window: {length: 8}, test: 0.2}", "[flatten, head]"),
        ("{train: text.txt, context: 8, test: 0.2}", "[embedding: 8, head]"),
    ],
)
def test_it_takes_a_series_or_a_text(data, model):
    write(
        {"v": np.sin(np.arange(300) / 3).round(3) + np.sin(np.arange(300) * 0.77).round(3)},
        "wave.csv",
    )
    words = np.random.default_rng(0).choice(["cat ", "dog ", "bird "], 900)
    Path("text.txt").write_text("".join(words))
    result = train(f"data={data}", f"model={model}", "ensemble.members={one: }")
    assert result["metrics"]["test"]["loss"] < result["baseline"]["test"]["loss"]
    assert netcli_json("eval", "run", *REFERENCE)["metrics"] == result["metrics"]["test"]


@pytest.mark.parametrize("folds", [1, 3])
def test_a_run_may_start_from_an_ensemble(table, folds):
    train()
    assert "may have learned the rows" in refusal("train.init_from=run")
    write({name: np.append(x, x) for name, x in table.items()} | {"b": np.arange(800) / 400 - 1})
    settings = sets("train.init_from=run", f"ensemble.folds={folds}")
    assert "start" in netcli("check", "config.yaml", *settings).stdout

    train(*settings[1::2], out="whole")
    with closing((loop := new_loop("stopped", *settings[1::2])).run()) as events:
        next(event for event in events if loop.epochs_done == 3)
    shutil.rmtree("run")  # the refits still start from it
    train_again = "train", "config.yaml", "--out", "stopped", "--resume", *REFERENCE
    netcli(*train_again, *settings)
    assert_same_runs("stopped", "whole")


def test_a_sweep_with_no_ranges_starts_from_the_config_and_can_only_improve_on_it():
    own = train()["metrics"]["validation"]["loss"]
    result = netcli_json("sweep", "config.yaml", "--trials", 3, "--out", "sweep", *REFERENCE)
    first = result["trials"][0]
    assert first["values"]['ensemble.members.linear."train.l2"'] == pytest.approx(0.001)
    assert first["score"] == pytest.approx(own)
    assert len({each["score"] for each in result["trials"]}) == 3
    best = netcli_json("train", "sweep/best.yaml", *REFERENCE)
    assert best["metrics"]["test"] == result["metrics"]["test"]
    assert best["refitted_rows"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("ensemble.members.deep={data.test: 0.5}", "a member cannot set `data.test`"),
        ("ensemble.members.deep={train: {monitor: accuracy}}", "is the same for all members"),
        ("ensemble.members.deep={train.epoch: 3}", "did you mean `epochs`"),
        ("ensemble.members.deep={model: [dens: 3, head]}", "did you mean `dense`"),
        ("ensemble.members.deep={loss: binary_cross_entropy}", "the member deep predicts rows"),
        ("ensemble.members={a/b: }", "this cannot name a member"),
        ("ensemble.members={}", "members"),
        ("train.schedule=reduce_on_plateau", "a refit has none"),
        ("ensemble.refit=100000", "at most 500"),
        ("loss=mean(_**2)", "this model makes none"),
    ],
)
def test_a_bad_ensemble_is_refused(setting, expected):
    extra = ["model=[dense: 8]"] * setting.startswith("loss")
    assert expected in refusal(setting, *extra)


def test_a_texts_refit_learns_its_held_out_end():
    Path("text.txt").write_text("ab" * 1000 + "xyz" * 700)
    data = "data={train: text.txt, context: 8, test: 0.5}"
    config = load_config(
        Path("config.yaml"), [data, "model=[embedding: 4, head]", "ensemble.members={one: }"]
    )
    whole = (project := Project.load(config)).ensemble_rows.whole
    tokens = whole.targets["token"].at(whole.positions + whole.slack)
    assert np.mean(tokens > 1) == pytest.approx(0.5, abs=0.02)
    assert whole.slack == project.dataset.train.slack > 0


def test_folds_of_a_split_by_time_are_unbroken_stretches():
    rows = Project.load(load_config(Path("config.yaml"), ["data.split=time"])).ensemble_rows
    assert rows.judged.positions.tolist() == list(range(300))


def test_an_export_of_its_weights_starts_an_ensemble_or_one_network():
    result = train()
    exported = netcli_json("export", "run", "-o", "m.safetensors")["weights"]
    networks = {each["name"].split("/")[0] for each in exported}
    assert len(networks) == sum(each["networks"] for each in result["members"])
    start = "train.init_from=m.safetensors"
    for settings in ([start], [start, "ensemble=null"]):
        assert "m.safetensors" in netcli("check", "config.yaml", *sets(*settings)).stdout
    assert "none of this ensemble's members" in refusal(start, "ensemble={}")
    printed = netcli("check", "config.yaml", *sets(start, "ensemble.members.new={}")).stderr
    assert "has no member new" in printed


def test_folds_need_rows():
    settings = sets("ensemble.folds=40", "data.split={group: shop}")
    assert re.search("each on 2[0-9] folds", netcli("check", "config.yaml", *settings).stdout)
    assert "judged on validation rows" in refusal("ensemble.folds=1", "data.validation=0")


def test_a_stored_ensemble_predicts_as_it_did():
    model = library.load(ROOT / "tests/training/format_5_ensemble.npz")
    rows = {"a": [0.5, -1.0], "b": [1.0, 0.2], "shop": ["s3", "s7"]}
    found = model.predict(rows, device="reference")["probability_yes"]
    np.testing.assert_allclose(found, [0.83187115, 0.0470438], atol=1e-5)
