from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, netcli, netcli_json

COMMAND = "train", ROOT / "configs/penguins.yaml", "--set=train.epochs=3", "--device=reference"


def test_every_row_is_scored_once_and_the_scores_are_aggregated():
    result = netcli_json(*COMMAND, "--folds", 3, "--set", "data.test=0")
    losses = [fold["metrics"]["validation"]["loss"] for fold in result["folds"]]
    assert result["metrics"]["validation"]["loss"] == pytest.approx(np.mean(losses))
    assert result["spread"]["validation"]["loss"] == pytest.approx(np.std(losses, ddof=1))
    again = [netcli_json("eval", fold["run"], "--device=reference") for fold in result["folds"]]
    assert [each["metrics"]["loss"] for each in again] == losses
    assert sum(each["rows"] for each in again) == 344
    assert str(Path("runs/penguins/fold_1")) in netcli("eval", "runs/penguins", status=2).stderr
    assert "already holds" in netcli(*COMMAND, "--out", "runs/penguins", status=2).stderr


def test_the_table_shows_the_spread():
    lines = netcli(*COMMAND, "--folds", 2).stdout.splitlines()
    assert [line.count("+/-") for line in lines[1:4]] == [0, 2, 2]
