"""Every shipped config, exported both ways, against `netcli predict`."""

import csv
import gzip
import itertools
from pathlib import Path

import numpy as np
import pytest

from netcli.backends import load_backend
from netcli.checkpoints.trained import TrainedModel
from netcli.model.batch import seed_arrays
from netcli.readers.table import column_name
from netcli.spec import load_config
from netcli.training.project import Project
from tests.export.support import REFERENCE, assert_both_match, predicted, write_table
from tests.support import ROOT, netcli, netcli_json

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))
ROWS = 7
BRIEFLY = ["train.steps=3", "train.batch_size=4", "data.validation=0", "data.test=null"]
BRIEFLY += ["ensemble=null"]
OFFLINE = ["train.init_from=null", "data.shape=[32, 32]", "train.optimizer={sgd: 0.001}"]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_a_config_exports_what_it_predicts(path):
    briefly = BRIEFLY + OFFLINE * bool(load_config(path).spec.train.init_from)
    settings = [word for setting in briefly for word in ("--set", setting)]
    netcli("train", path, "--out", "run", *settings, *REFERENCE)
    trained = TrainedModel.read(Path("run"))
    preprocessor, data = trained.model.preprocessor, load_config(path).spec.data
    if preprocessor.text:
        assert_both_match(*_of_text(trained, (data.root / data.train.path).read_text()))
    elif preprocessor.layout and (data.root / data.train.path).is_file():
        assert_both_match(*_of_table(preprocessor, data.root / data.train.path))
    else:
        split = Project.load(load_config(path, briefly)).dataset.train
        pixels = split.inputs["x"].at(split.positions[:ROWS])
        np.save("new.npy", pixels)
        assert_both_match({"x": pixels}, predicted("new.npy"))


def _of_table(preprocessor, path):
    layout, window = preprocessor.layout, preprocessor.window
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = list(itertools.islice(csv.reader(file, skipinitialspace=True), 1, 200))
    ahead = window.lead if preprocessor.known_columns else 0
    rows = rows[-(window.length + ROWS - 1 + ahead) :] if window else rows[:40]
    names = [column_name(layout.header, position) for position in range(layout.width)]
    cells = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    if ahead:
        cells[preprocessor.targets[0].name][-ahead:] = ""
    if layout.header:
        write_table("new.csv", cells)
    else:
        np.savetxt("new.csv", rows, "%s", ",")
    if window:
        view = np.lib.stride_tricks.sliding_window_view
        steps = {n: window.length + ahead * (n in preprocessor.known_columns) for n in cells}
        expected = predicted("new.csv", "--history")
        if len(window.horizons) > 1:
            expected = {name: x.reshape(ROWS, -1) for name, x in expected.items()}
        return {n: view(x, steps[n])[:ROWS] for n, x in cells.items()}, expected
    for name, fitted in preprocessor.inputs.items():
        if fitted.kind == "tensor":
            tensor = np.array(rows)[:, layout.inputs[name]]
            cells[name] = tensor.astype(np.float32).reshape(-1, *fitted.shape)
    return cells, predicted("new.csv")


def _of_text(trained, text):
    """`predict` gives a text's last position, and the program behind it gives the others."""
    fitted, (target,) = trained.model.preprocessor.text, trained.model.preprocessor.targets
    samples = fitted.encode(text[:9999])[: 3 * fitted.context].reshape(3, 1, -1)
    program = trained.model.next_token_program()
    (executable,) = load_backend("reference").compile([program])
    arrays = trained.weights_for(program) | seed_arrays(0, 0)
    logits = np.concatenate([executable.run(arrays | {"batch/inputs/x": x})[0] for x in samples])
    vocabulary = np.array(fitted.vocabulary)
    expected = {
        "prediction": vocabulary[logits.argmax(-1)],
        "probabilities": target.probabilities(logits),
    }
    for number, sample in enumerate(samples):
        Path("new.txt").write_text(fitted.decode(sample[0].tolist()))
        found = netcli_json("predict", trained.path, "new.txt", *REFERENCE)
        (row,) = found["predictions"]
        expected["prediction"][number, -1], *shares = row.values()
        expected["probabilities"][number, -1] = shares
    return {"x": vocabulary[samples[:, 0]]}, expected
