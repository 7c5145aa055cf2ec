"""Training a model, and running its exports as their users would."""

import csv
import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime

from tests.support import config_file, netcli, saved_arrays

REFERENCE = ("--device", "reference")
TOLERANCE = 1e-4


def write_table(name, columns):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def train(config, *options):
    """A few large steps, so that the outputs depend on the inputs."""
    text = json.dumps({"train": {"steps": 4, "batch_size": 8, "optimizer": {"adam": 0.1}}} | config)
    netcli("train", config_file(text), "--out", "run", *REFERENCE, *options)


def predicted(data, *options):
    """What `netcli predict` gives, with each target's probabilities as one array."""
    netcli("predict", "run", data, "-o", "expected.npz", *REFERENCE, *options)
    found = {}
    for name, column in saved_arrays("expected.npz").items():
        prefix, is_share, _ = name.partition("probability_")
        if is_share:
            found.setdefault(f"{prefix}probabilities", []).append(column)
        else:
            found[name] = column
    return {name: np.stack(x, -1) if isinstance(x, list) else x for name, x in found.items()}


class Onnx:
    def __init__(self, *options):
        netcli("export", "run", "-o", "model.onnx", *options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession("model.onnx", settings)
        self.metadata = self.session.get_modelmeta().custom_metadata_map

    def __call__(self, columns):
        feeds = {x.name: _typed(columns[x.name], x.type) for x in self.session.get_inputs()}
        names = [x.name for x in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feeds), strict=True))


def _typed(cells, kind):
    if kind == "tensor(string)":
        return np.array(cells, str).astype(object)
    cells = np.array(cells, object)
    dtypes = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    return np.where((cells == "") | (cells == "NA"), np.nan, cells).astype(dtypes[kind])


def python(*options):
    """The exported file's `predict`."""
    netcli("export", "run", "-o", "model.py", *options)
    return runpy.run_path("model.py")["predict"]


def assert_matches(found, expected, rows=slice(None)):
    """To 1e-4, which is relative only for numbers beyond 1, such as a mass in grams."""
    assert found
    for name, values in found.items():
        wanted = expected[name][rows]
        assert values.shape == wanted.shape, name
        if wanted.dtype.kind == "U":
            assert values.tolist() == wanted.tolist()
        else:
            assert np.isfinite(wanted).all()
            assert np.all(abs(values - wanted) <= TOLERANCE * np.maximum(abs(wanted), 1)), name


def assert_both_match(columns, expected, *options):
    """For all the rows, and for one."""
    models = Onnx(*options), python(*options)
    for model in models:
        for rows in (slice(None), slice(1, 2)):
            assert_matches(model({name: x[rows] for name, x in columns.items()}), expected, rows)
    return models
