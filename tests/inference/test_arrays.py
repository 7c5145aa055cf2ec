"""The fast path for arrays gives the same predictions and messages as the general one."""

import warnings

import numpy as np
import pytest

import netcli
from netcli.backends import load_backend
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.inference.array_predictor import ArrayPredictor
from netcli.inference.batch_sizes import BatchSizes
from netcli.spec import load_config
from netcli.training.project import Project
from netcli.training.trainer import Trainer
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:the model does not beat")

RANDOM = np.random.default_rng(0)
KINDS = {  # the shape of a row, its dtype, and the targets
    "features": ((5,), np.float32, np.arange(600) % 3),
    "two classes": ((5,), np.float32, np.where(np.arange(600) % 4, "no", "yes")),
    "wide": ((300,), np.float32, RANDOM.normal(size=600)),
    "images": ((6, 6), np.uint8, np.arange(600) % 2),
    "channels first": ((3, 8, 8), np.float32, np.arange(600) % 2 == 0),
}


def rows_of(kind, count, shift=0.0, scale=1.0, seed=1):
    shape, dtype, _ = KINDS[kind]
    values = np.random.default_rng(seed).normal(100 + 10 * shift, 10 * scale, (count, *shape))
    return values.clip(0, 255).astype(dtype)


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory):
    config = {"model": ["flatten", "head"], "train": {"steps": 3, "batch_size": 32}}
    data = rows_of(request.param, 600, seed=0), KINDS[request.param][2]
    out = tmp_path_factory.mktemp("arrays") / "run"
    return request.param, netcli.train(config, data, out=out, device="reference")


def outcome(model, data, device):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = dict(model.predict(data, device=device))
        except InputError as error:
            return {}, [str(error)]
    return found, [str(each.message) for each in caught]


def assert_same_on_both_paths(model, x, device="reference"):
    """Return the messages. Only a plain array takes the fast path."""
    (found, messages), (expected, wanted) = (
        outcome(model, data, device) for data in (x, {"inputs": x})
    )
    assert messages == wanted
    assert [(k, v.dtype.kind, v.shape) for k, v in found.items()] == [
        (k, v.dtype.kind, v.shape) for k, v in expected.items()
    ]
    for name, column in expected.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(found[name], column, rtol=1e-4, atol=1e-4)
        else:
            np.testing.assert_array_equal(found[name], column)
    return messages


def test_any_number_of_rows_gives_the_same_columns(trained, monkeypatch):
    kind, model = trained
    for count in (1, 2, 7, 16, 300, 1):
        assert not assert_same_on_both_paths(model, rows_of(kind, count), "cpu")
    monkeypatch.delattr("netcli.inference.predictor.Predictor.predict")
    monkeypatch.delattr(ArrayPredictor, "_warnings")
    assert len(model.predict(rows_of(kind, 256)[::-2])["prediction"]) == 128


def test_the_screen_misses_no_warning(trained):
    (kind, model), random, warned = trained, np.random.default_rng(2), []
    for seed in range(60):
        count, shift = random.choice([1, 2, 5, 7, 20, 70, 400]), 10 ** random.uniform(-2.5, 1.2)
        x = rows_of(kind, count, shift * random.choice([-1, 1]), random.choice([0.5, 1, 1]), seed)
        warned.append(bool(assert_same_on_both_paths(model, x)))
    assert 10 < sum(warned) < 55


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e39, 3e38])
def test_an_unusable_value_gets_the_same_message(trained, value):
    kind, model = trained
    x = rows_of(kind, 20).astype(np.float64)
    x[17] = value
    messages = assert_same_on_both_paths(model, x)
    assert messages or value == 3e38


def test_another_shape_or_dtype_gets_the_same_answer(trained):
    kind, model = trained
    x = rows_of(kind, 3)
    others = x.reshape(3, -1), x[..., :2], x[:0], x[0], x.astype(np.int64), x.astype(">f4")
    for other in (*others, x.astype(np.uint8), x.astype(np.float64)):
        assert_same_on_both_paths(model, other)


def test_a_result_outlives_later_calls(trained):
    kind, model = trained
    first = model.predict(rows_of(kind, 1))
    kept = {name: column.copy() for name, column in first.items()}
    model.predict(rows_of(kind, 1, seed=5))
    np.testing.assert_equal(dict(first), kept)


def test_a_model_that_names_its_batch_size_keeps_it(tmp_path):
    layers = [{"expr": "reshape(reshape(x, [40]), [8, 5])"}, "head"]
    config = {"model": layers, "train": {"steps": 1, "batch_size": 8}}
    data = rows_of("features", 600), KINDS["features"][2]
    model = netcli.train(config, data, out=tmp_path / "run", device="reference")
    assert not assert_same_on_both_paths(model, rows_of("features", 1))


@pytest.mark.parametrize("mixing", ["_ - mean(_, 0)", "_ * flip(_, 0)"])
def test_a_model_that_mixes_rows_keeps_its_batch_size(mixing, tmp_path):
    config = {
        "model": [{"dense": 8}, {"expr": mixing}, "head"],
        "train": {"steps": 1, "batch_size": 32},
    }
    x = rows_of("features", 600)
    model = netcli.train(config, (x, x[:, 0]), out=tmp_path / "run", device="reference")
    few, many = (model.predict(x[:count], device="reference")["prediction"] for count in (32, 256))
    np.testing.assert_array_equal(few, many[:32])


@pytest.mark.parametrize("name", ["tabular", "lenet", "gru", "vit", "embeddings", "conv1d"])
def test_an_ordinary_model_predicts_a_lone_row_alone(name):
    (path,) = ROOT.glob(f"benchmarks/models/*/{name}.yaml")
    trainer = Trainer(Project.load(load_config(path)), load_backend("reference"))
    assert BatchSizes(TrainedModel.of(trainer.checkpoint(0)), has_lone_rows=True).for_rows(1) == 1


def test_the_callers_array_can_still_be_resized():
    x = np.ones(4, np.float32)
    double = netcli.jit(lambda x: 2 * x)
    double(x)
    x.resize(1 << 20, refcheck=False)
    x.resize(4, refcheck=False)
    np.testing.assert_array_equal(double(x), [2] * 4)
