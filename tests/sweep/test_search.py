import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from netcli.evaluation.scoring import Scorer
from netcli.sweep.trials import TrialRunner
from tests.onnx_import.support import onnx_model, saved
from tests.support import epochs, netcli, netcli_json
from tests.sweep.support import FOLDER, RATES, REFERENCE, config, refusal, rows, states, sweep


def test_it_prunes_ranks_and_writes_a_config_that_repeats_the_best_trial(tmp_path):
    config(RATES, "model.0.dense.units: {low: 2, high: 6}", train="epochs: 5, monitor: r2")
    result = sweep(8)
    scores = [x["score"] for x in result["trials"] if x["state"] == "complete"]
    assert result["best"]["score"] == max(scores) > min(scores)
    pruned = next(x for x in result["trials"] if x["state"] == "pruned")
    assert pruned["score"] < sorted(scores)[-2]
    assert all(type(x["values"]["model.0.dense.units"]) is int for x in result["trials"])
    Path("elsewhere").mkdir()
    with contextlib.chdir("elsewhere"):
        metrics = netcli_json("train", tmp_path / result["config"], *REFERENCE)["metrics"]
    assert metrics["validation"]["r2"] == result["best"]["score"]
    assert "test" in metrics


def test_a_pruned_trial_stops_training(monkeypatch):
    monkeypatch.setattr("netcli.training.saver.MAX_DELAY_SECONDS", 0)  # report epochs at once
    config("train.optimizer.sgd.lr: [0.1, 0.11, 0.12, 0.13, 0.14]", train="epochs: 5")
    monkeypatch.setattr("netcli.sweep.study.STARTUP_TRIALS", 1)
    runs = {x["state"]: x["run"] for x in sweep(5)["trials"]}
    assert len(epochs(runs["pruned"])) < len(epochs(runs["complete"])) == 5


def test_a_resumed_sweep_matches_an_uninterrupted_one():
    config(RATES)
    first = sweep(1)["trials"]
    resumed = sweep(3, "--set", "data.train=./rows.csv")["trials"]
    assert resumed[:1] == first
    assert sweep(2)["trials"] == resumed
    whole = sweep(3, "--out", odd := "odd {name}" + "?" * (os.name != "nt") + "%41")["trials"]
    assert Path(odd, "study.db").exists()
    assert [(x["values"], x["score"]) for x in whole] == [
        (x["values"], x["score"]) for x in resumed
    ]
    assert len({x["score"] for x in whole}) == 3


def test_a_small_grid_is_tried_once_and_failed_trials_do_not_end_the_sweep():
    config(
        "train.optimizer: [adam, sgd: 1e30]", "train.freeze: [dense_1]", "model.0: [dense: 3, relu]"
    )
    printed = netcli("sweep", "config.yaml", *REFERENCE).stdout
    assert "That is every combination." in printed
    assert f"netcli train {Path(FOLDER, 'best.yaml')}" in printed
    assert "validation loss" in printed
    result = sweep(20)
    assert sorted(states(result)) == ["complete", "diverged", "invalid", "invalid"]
    assert result["best"]["values"] == {
        "train.optimizer": "adam",
        "train.freeze": "dense_1",
        "model.0": {"dense": 3},
    }


def test_it_fails_if_no_trial_completes():
    config("train.optimizer.sgd.lr: [1e30]")
    result = sweep(1, status=1)
    assert (result["best"], result["config"]) == (None, None)
    assert "diverged at step" in result["trials"][0]["reason"]


def test_values_that_change_the_targets_make_a_trial_invalid(monkeypatch):
    monkeypatch.setattr(
        "netcli.sweep.comparability.INPUTS_ONLY", {"validation"}
    )  # past the first guard
    config("data.validation: [0.2, 0.3]")
    assert {x["values"]["data.validation"]: x["state"] for x in sweep(2)["trials"]} == {
        0.2: "complete",
        0.3: "invalid",
    }


def test_the_test_rows_are_scored_once_after_all_trials(monkeypatch):
    sizes, batches = [], Scorer.batches

    def counting(self, weights, split):
        sizes.append(len(split))
        return batches(self, weights, split)

    monkeypatch.setattr(Scorer, "batches", counting)
    config(RATES, data="test: 0.3")
    assert "loss" in sweep(2)["metrics"]["test"]
    assert set(sizes[:-1]) == {8, 20} and sizes[-1] == 12  # validation, training and test
    config(RATES, data="test: absent.csv")
    assert "absent.csv" in Path(sweep(1, "--out", "other")["config"]).read_text()


def test_a_path_among_the_choices_is_relative_to_the_config():
    Path("inner").mkdir()
    with contextlib.chdir("inner"):
        netcli("train", config("train.init_from: [null, runs/config]"), *REFERENCE)
    result = netcli_json("sweep", "inner/config.yaml", *REFERENCE)
    assert states(result) == ["complete", "complete"]


def test_a_study_refuses_any_change_and_names_it():
    config(RATES)
    sweep(1)
    assert "`train.epochs` was `2`, and is now `3`" in refusal("--set", "train.epochs=3")
    config(RATES.replace("0.3", "0.5"), "train.l2: [0, 0.1]")
    printed = refusal()
    assert "to 0.3, on a log scale, and is now numbers from 0.0001 to 0.5" in printed
    assert "`train.l2` was not swept, and is now one of 0, 0.1" in printed
    config(RATES)
    rows(seed=1)
    assert "the data in `data.train` has changed" in refusal()
    rows()
    assert states(sweep(2)) == ["complete", "complete"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [(lambda: rows(seed=1), "has changed"), (lambda: Path("rows.csv").unlink(), "rows.csv")],
)
def test_data_that_changes_midway_ends_the_sweep_and_costs_no_trial(change, expected, monkeypatch):
    config(RATES)
    run = TrialRunner.run
    with monkeypatch.context() as patch:
        patch.setattr(TrialRunner, "run", lambda *arguments: (run(*arguments), change())[0])
        assert expected in refusal().split("error:")[1]
    rows()
    assert states(sweep(2)) == ["complete", "stopped", "complete"]


def _write_checkpoint(seed):
    netcli("train", "config.yaml", "--out", f"source{seed}", "--set", f"seed={seed}", *REFERENCE)
    shutil.copy(f"source{seed}/best.npz", "first.npz")


def _write_onnx(seed):
    text = "(float[N,2] x) => (float[N,2] y) { y = Add(x, shift) }"
    saved(onnx_model(text, shift=[0.5, seed]), "first.onnx")


@pytest.mark.parametrize(
    ("write", "setting"),
    [
        (_write_checkpoint, "train.init_from=first.npz"),
        (_write_onnx, "model=[onnx: first.onnx, head]"),
    ],
)
def test_trials_that_began_from_other_weights_are_never_ranked_together(write, setting):
    config(RATES)
    write(0)
    sweep(1, "--set", setting)
    file = next(Path.cwd().glob("first.*"))
    first = file.read_bytes()
    write(1)
    assert f"the model in {file} has changed" in refusal("--set", setting)
    file.write_bytes(first)
    assert states(sweep(2, "--set", setting)) == ["complete", "stopped", "complete"]


@pytest.mark.parametrize(
    ("name", "expected"), [("best.yaml", "already holds"), ("study.db", "not a database")]
)
def test_an_existing_file_is_never_overwritten(name, expected):
    config(RATES)
    Path(name).write_text("mine" * 100)
    assert expected in refusal("--out", ".")
    assert Path(name).read_text() == "mine" * 100


def test_a_full_disk_ends_the_sweep_and_costs_no_trial(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    config(RATES)
    with monkeypatch.context() as patch:
        patch.setattr("netcli.checkpoints.run_folder.sync", full)
        assert "No space left" in refusal()
    assert states(sweep(1)) == ["stopped", "complete"]


def test_a_missing_optuna_names_the_extra(monkeypatch):
    config(RATES)
    monkeypatch.setitem(sys.modules, "optuna", None)
    for name in ("netcli.sweep.worker", "netcli.sweep.study"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    assert 'pip install "netcli[sweep]"' in refusal()
    netcli("check", "config.yaml")
