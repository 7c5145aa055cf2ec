"""Every shipped config is checked and stepped."""

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.spec import load_config
from netcli.training.project import Project
from netcli.training.trainer import Trainer
from tests.support import ROOT, config_file, in_new_process, netcli, netcli_json, slow

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))
QUICK = ["digits", "linear_regression", "penguins"]
QUICK += map(slow, ["adult", "fashion_cnn", "logistic_regression"])
# The rest share their kinds of kernel.
COMPILED = ["forecaster", "two_targets", slow("gpt"), slow("wgan_gp")]
# Here these run narrow, and with no download. tests/interchange loads their weights.
PRETRAINED = {
    "resnet18": [
        *("train.init_from=null", "data.shape=[32, 32]", "data.test=null"),
        *(f"model.{item}.stage=8" for item in (4, 5, 6)),
    ]
}


def loss_of_three_steps(path, device):
    overrides = ["train.batch_size=4", "train.steps=200", *PRETRAINED.get(path.stem, ())]
    project = Project.load(load_config(path, overrides))
    assert [warning for warning in project.warnings if "target" not in warning] == []
    trainer = Trainer(project, load_backend(device))
    first = {name: array.copy() for name, array in trainer.weights.items()}
    trainer.shuffle(1)
    trainer.run(3)
    matrices = [name for name in first if name.endswith("weight")]
    assert all((trainer.weights[name] != first[name]).any() for name in matrices)
    return trainer.loss_total


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_a_config_is_short_commented_and_steps(path):
    lines = path.read_text().splitlines()
    assert lines[0].startswith("# ")
    assert len(lines) <= (45 if path.stem in PRETRAINED else 30)
    assert np.isfinite(loss_of_three_steps(path, "reference"))


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_steps_match_the_reference(name):
    path = ROOT / f"configs/{name}.yaml"
    expected = loss_of_three_steps(path, "reference")
    assert loss_of_three_steps(path, "cpu") == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", QUICK)
def test_a_quick_config_learns(name):
    result = netcli_json("train", ROOT / f"configs/{name}.yaml", "--set", "train.steps=60")
    assert result["metrics"]["test"]["loss"] < 0.8 * result["baseline"]["test"]["loss"]


@pytest.mark.parametrize(
    ("name", "device"),
    [*((name, "reference") for name in ("forecaster", "vae", "wgan_gp")), ("two_targets", "cpu")],
)
def test_gradcheck_of_a_whole_model(name, device):
    result = netcli_json("gradcheck", ROOT / f"configs/{name}.yaml", "--device", device)
    project = Project.load(load_config(ROOT / f"configs/{name}.yaml"))
    assert result["passed"]
    assert len(result["results"]) == len(project.training.variables.parameters)


WRONG = """
from netcli import Node
from netcli.extend import composite

@composite(pullback=lambda cotangent, result, x: [2.001 * cotangent])
def double(x: Node, /) -> Node:
    return x + x
"""


def test_gradcheck_names_the_parameters_behind_a_wrong_derivative(tmp_path):
    (tmp_path / "wrong.py").write_text(WRONG)
    text = "data: {train: {random: {rows: 9, shape: [4]}}}\n"
    text += "model: [dense: 3, double, expr: _ + stop_gradient(_), head]"
    command = ["gradcheck", config_file(text), "--device", "reference"]
    output = in_new_process("-m", "netcli", *command, "--plugin", "wrong.py", status=1)
    verdicts = dict(line.split()[:2] for line in output.splitlines() if "e-" in line[-5:])
    assert verdicts == {
        "dense_1.weight": "FAILED",
        "dense_1.bias": "FAILED",
        "head_1.weight": "passed",
        "head_1.bias": "passed",
    }
    assert "--shape is for ops" in netcli(*command, "--shape", 2, status=2).stderr
