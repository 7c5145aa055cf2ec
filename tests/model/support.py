"""Small models, built from a config's text and run on the reference backend."""

import itertools
from pathlib import Path

import numpy as np

from netcli.backends import load_backend
from netcli.graph import Program
from netcli.model.batch import batch_arrays
from netcli.spec import load_config
from netcli.training.project import Project
from tests.support import config_file, netcli, netcli_json, saved_arrays

CLASSES = "data: {train: {random: {rows: 40, shape: [6], classes: 3}}, validation: 0.2}\n"
NUMBERS = "data: {train: {random: {rows: 40, shape: [6]}}, validation: 0.2}\n"

_runs = itertools.count()


def project(text, *overrides):
    return Project.load(load_config(Path(config_file(text)), overrides))


def layers(text):
    return {x["name"]: (x["shape"], x["parameters"]) for x in checked(text)["layers"]}


def checked(text):
    return netcli_json("check", config_file(text))


def refusal(text):
    """Return the error output of `netcli check` for an invalid config."""
    return netcli("check", config_file(text), status=2).stderr


def values(text, rows=5):
    """Return each layer's output on the first training rows, plus `x`, `y` and initial weights."""
    built = project(text + "\ndtype: float64")
    split = built.dataset.train
    with built.model.forward(split, rows) as forward:
        nodes = {x.name: x.output for x in forward.layers} | forward.inputs
        nodes |= forward.targets
    arrays = forward.scope.variables.initial_arrays(0) | batch_arrays(split, 0, rows)
    arrays["settings/seed"] = np.array(0)
    (executable,) = load_backend("reference").compile([Program(list(nodes.values()))])
    return dict(zip(nodes, executable.run(arrays), strict=True)) | arrays


def trained(text, *overrides, device="reference"):
    """Train, and return the command's JSON with the arrays of `last.npz` under `arrays`."""
    sets = [word for each in overrides for word in ("--set", each)]
    out = f"run{next(_runs)}"
    result = netcli_json("train", config_file(text), *sets, "--device", device, "--out", out)
    return result | {"arrays": saved_arrays(f"{out}/last.npz")}
