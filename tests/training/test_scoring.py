import math

import numpy as np
import pytest

from netcli.datasets import ClassTarget, NumberTarget
from netcli.spec import load_config
from netcli.training.metrics import baseline, measure
from netcli.training.project import Project
from netcli.training.trainer import Trainer
from tests.support import ROOT


def test_regression_metrics_are_in_the_users_units():
    target = NumberTarget(name="y", mean=100, std=10)
    expected = np.array([[-1.0], [0], [0], [0], [1]])
    outputs = expected + np.array([[0], [0], [0], [0], [0.5]])
    assert measure(target, outputs, (outputs - expected) ** 2, expected) == pytest.approx(
        {"loss": 0.05, "rmse": math.sqrt(5), "mae": 1, "r2": 1 - 0.25 / 2}
    )
    assert baseline(target, expected) == pytest.approx(
        {"loss": 0.4, "rmse": math.sqrt(40), "mae": 4, "r2": 0}
    )


def test_the_baseline_uses_the_training_frequencies():
    target = ClassTarget(name="y", classes=("a", "b"), frequencies=(0.2, 0.8))
    assert baseline(target, np.array([0, 0, 0, 1])) == pytest.approx(
        {"accuracy": 0.25, "loss": -(3 * math.log(0.2) + math.log(0.8)) / 4}
    )


def trainer(backend, batch_size):
    config = load_config(ROOT / "configs/penguins.yaml", [f"train.batch_size={batch_size}"])
    return Trainer(Project.load(config), backend)


def test_scores_do_not_depend_on_the_batch_size(reference):
    trainers = [trainer(reference, batch_size) for batch_size in (1, 2, 64, 9999)]
    first, *rest = (t.scorer.score(t.arrays, t.project.dataset.test).metrics for t in trainers)
    assert rest == [pytest.approx(first)] * 3


def test_an_epoch_sees_every_row_and_tops_up_from_its_start(reference):
    running, orders = trainer(reference, 32), []
    for epoch in (1, 2):
        running.start_epoch(epoch)
        orders.append(running.arrays["data/order"].ravel().tolist())
    assert sorted(orders[0][:241]) == list(range(241))
    assert orders[0][241:] == orders[0][:15]
    assert orders[0] != orders[1]
