"""The losses with a log link: `poisson` and `tweedie`."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance

from netcli import ops
from netcli.encoders import NumberTarget
from netcli.graph import Origin
from netcli.graph.autodiff import gradients
from netcli.model import Prediction
from netcli.nn import losses
from tests.model.support import refusal, trained
from tests.support import Inputs, config_file, netcli, netcli_json

TARGET = NumberTarget(name="y", mean=3.0, std=7.0, extremes=(0.0, 50.0))
DATA = "data: {train: t.csv, target: y, task: regression}\n"
LINEAR = "model: [head]\ntrain: {steps: 150, batch_size: 4000, optimizer: {adam: 0.05}}\n"


def write_table(name="t.csv", **columns):
    rows = np.column_stack([*columns.values()])
    np.savetxt(name, rows, "%.7g", ",", header=",".join(columns), comments="")


def row_losses(inputs, loss, output, actual):
    expected = inputs.of((np.reshape(actual, (-1, 1)) - TARGET.mean) / TARGET.std)
    return Prediction(TARGET, output, loss, Origin("head")).row_losses(output, expected)


@pytest.mark.parametrize("power", [1, 1.001, 1.5, 1.999, 2])
def test_the_deviance_is_scikit_learns_in_units_of_the_mean(power, backend):
    actual, predicted = (
        np.array([0, 0.5, 3, 50])[power == 2 :],
        np.array([2, 4, 3, 9])[power == 2 :],
    )
    output = (inputs := Inputs()).of((predicted[:, None] - TARGET.mean) / TARGET.std)
    (found,) = inputs.run(backend, row_losses(inputs, losses.tweedie(power), output, actual))
    pairs = zip(actual / TARGET.mean, predicted / TARGET.mean, strict=True)
    expected = [mean_tweedie_deviance([y], [mean], power=power) for y, mean in pairs]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_a_wild_output_is_bounded_and_is_still_pulled_back(power, backend):
    loss, inputs = losses.tweedie(power), Inputs()
    output = TARGET.inverse_link(raw := inputs.of([[-200], [200], [1], [1]]), loss)
    rows = row_losses(inputs, loss, output, [3, 3, 0, 50])
    found, values, derivatives = inputs.run(
        backend, output, rows, *gradients([ops.sum(rows)], [raw])
    )
    low, high, usual, _ = TARGET.inverse_transform(found).ravel()
    assert 0 < low < 1e-3
    assert 50 < high < 100
    assert usual == pytest.approx(3 * np.e)
    assert np.isfinite(values).all()
    assert np.sign(derivatives).ravel().tolist() == [-1, 1, 1, -1]


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "{tweedie: 2}"])
def test_the_model_predicts_the_mean_of_a_skewed_target(loss):
    random = np.random.default_rng(0)
    mean = 100 * np.exp(x := random.uniform(-1.5, 1.5, 4000))
    write_table(x=x, y=mean * random.exponential(2, 4000) * (random.random(4000) < 0.5))
    write_table("new.csv", x=[-1, 0, 1, 1000])
    run = trained(DATA + LINEAR + f"loss: {loss}", "data.validation=0")["run"]
    rows = netcli_json("predict", run, "new.csv", "--device", "reference")["predictions"]
    *found, far = (row["prediction"] for row in rows)
    assert found == pytest.approx(100 * np.exp([-1, 0, 1]), rel=0.1)  # the median is 0
    assert far < 2 * np.loadtxt("t.csv", delimiter=",", skiprows=1)[:, 1].max()
    for file in ("a.onnx", "a.py"):
        assert "it matches netcli" in netcli("export", run, "-o", file).stderr


def test_a_series_with_zero_counts_has_a_finite_baseline():
    write_table(y=np.random.default_rng(0).poisson(0.5, 300))
    data = DATA.replace("regression", "regression, window: {length: 4}")
    result = trained(data + "model: [flatten, head]\nloss: poisson", "train.steps=5")
    assert 0.5 < result["baseline"]["validation"]["loss"] < 5


def test_a_formula_reads_the_linked_output_of_a_head():
    write_table(x=np.arange(50) % 7, y=np.arange(50) ** 2)
    text = DATA + "model: [head: {loss: poisson}]\nloss: mean((_ - y)**2)"
    scores = trained(text, "train.steps=2")["metrics"]["validation"]
    assert scores["loss"] == pytest.approx((scores["rmse"] / np.std(np.arange(50) ** 2)) ** 2, 0.2)


@pytest.mark.parametrize(
    ("rest", "line"), [("model: [head]\nloss: poisson", 3), ("model: [head: {loss: tweedie}]", 2)]
)
def test_a_negative_target_is_refused_at_the_loss(rest, line):
    write_table(x=np.arange(50) % 7, y=np.arange(50) % 9 - 2)
    message = refusal(DATA + rest)
    assert "`y` goes down to -2" in message
    assert f"config.yaml:{line}:" in message


def test_a_negative_held_out_target_is_refused():
    write_table(x=np.arange(50) % 7, y=np.arange(50) % 9)
    Path("test.csv").write_text("x,y\n0.5,0\n1.5,-4\n")
    text = DATA.replace("target", "test: test.csv, target") + "model: [head]\nloss: poisson"
    assert "goes down to -4" in netcli("train", config_file(text), status=2).stderr


def test_the_power_is_from_1_to_2():
    assert "power" in refusal(DATA + "model: [head]\nloss: {tweedie: 2.5}")
