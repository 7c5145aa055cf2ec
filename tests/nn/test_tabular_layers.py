import numpy as np
import pytest

from netcli import ops
from netcli.graph import ShapeError
from netcli.nn import LAYERS, Scope, VariableRegistry
from netcli.nn.scope import TableFeatures
from netcli.ops.streams import random_stream
from tests.nn.test_layers import BuiltLayer, assert_near, normal
from tests.support import Inputs, assert_close, config_file, netcli, netcli_json

X = normal(7, 3)


def test_tabm_averages_the_submodels_that_it_trains_in_turn():
    arguments = {"units": 4, "depth": 2, "submodels": 3, "dropout": 0.0}
    scored = BuiltLayer("tabm", X[:1], is_training=False, **arguments)
    trained = BuiltLayer("tabm", np.repeat(X[:1], 3, 0), **arguments)
    trained.weights = trained.initial | scored.weights
    by_submodel = trained.value()
    assert np.ptp(by_submodel, axis=0).max() > 0.01
    assert_near(scored.value(), by_submodel.mean(0, keepdims=True))


@pytest.mark.parametrize("name", ["realmlp", "tabm"])
def test_dropout_keeps_the_mean_at_a_rate_that_is_read_at_run_time(name):
    x = np.repeat(X[:1], 4000, 0)
    arguments = {"units": 4, "depth": 1, "activation": "tanh"}
    arguments |= {"submodels": 1} if name == "tabm" else {}
    built = BuiltLayer(name, x, dropout=0.5, **arguments)
    built.weights = dict(built.initial)
    dropped = built.value()
    built.weights["settings/kept"] = np.ones(())
    assert np.mean(dropped == 0) == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(dropped.mean(0), built.value()[0], rtol=0.1)


def test_a_piecewise_linear_embedding_projects_each_columns_bins(reference):
    inputs, scope = Inputs(np.float64), Scope(VariableRegistry(), np.dtype(float))
    plain, bins = inputs.normal(7, 2), inputs.normal(7, 3, 4)
    x = ops.concat([plain, ops.reshape(bins, (7, 12))], -1)
    with pytest.raises(ShapeError, match="put it first"):
        LAYERS["piecewise_linear_embedding"](scope, x)
    scope.variables.tables[x] = TableFeatures(plain, bins, [plain])
    with random_stream(inputs.of(0, np.int64), False):
        output = LAYERS["piecewise_linear_embedding"](scope, x, 5)
    inputs |= scope.variables.initial_arrays(0)
    mixed = np.einsum("rcb,cub->rcu", inputs["input 1"] - 0.5, inputs["weight"])
    assert_close(inputs.run(reference, output)[0], np.c_[inputs["input 0"], mixed.reshape(7, 15)])


@pytest.mark.parametrize(
    "model",
    [
        "[periodic_embedding: {scale: 1}, realmlp: {units: 16, depth: 2, dropout: 0}, head]",
        "[piecewise_linear_embedding, tabm: {units: 16, depth: 2, submodels: 3}, head]",
    ],
)
def test_they_learn_a_sharp_bend_with_right_gradients_and_export(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).uniform(-3, 3, (600, 2))
    np.savetxt("t.csv", np.c_[x, np.sin(3 * x[:, 0])], "%.4f", ",", header="a,b,y", comments="")
    config = config_file(
        "data: {train: t.csv, target: y, test: 0.2, numbers: {bins: 16}}\n"
        f"model: {model}\ntrain: {{steps: 400, optimizer: {{adam: 0.02}}, schedule: cosine}}"
    )
    assert netcli_json("train", config, "--out", "run")["metrics"]["test"]["r2"] > 0.9
    netcli("gradcheck", config, "--device", "reference")
    assert netcli_json("export", "run", "-o", "model.onnx")["checked_with"]
