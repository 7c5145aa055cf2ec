import pytest

from netcli.spec import load_config
from netcli.training.project import Project
from netcli.training.trainer import Trainer
from tests.support import ROOT


def trainer(backend, batch_size):
    config = load_config(ROOT / "configs/penguins.yaml", [f"train.batch_size={batch_size}"])
    return Trainer(Project.load(config), backend)


def test_scores_do_not_depend_on_the_batch_size(reference):
    trainers = [trainer(reference, batch_size) for batch_size in (1, 2, 64, 9999)]
    first, *rest = (
        t.scorer.score(t.checkpoint(0).arrays, t.project.dataset.test).metrics for t in trainers
    )
    assert rest == [pytest.approx(first)] * 3


def test_an_epoch_sees_every_row_and_pads_its_last_batch_with_its_first_rows(reference):
    running, orders = trainer(reference, 32), []
    for epoch in (1, 2):
        running.shuffle(epoch)
        orders.append(running.arrays["data/order"].ravel().tolist())
    assert sorted(orders[0][:241]) == sorted(set(running.project.dataset.train.positions))
    assert orders[0][241:] == orders[0][:15]
    assert orders[0] != orders[1]
