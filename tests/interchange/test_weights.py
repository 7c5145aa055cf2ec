"""`init_from` with safetensors files, name maps, PyTorch's layout and the hub."""

import json
import struct
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from netcli.backends import load_backend
from netcli.errors import InputError
from netcli.interchange.names import NameMap
from netcli.spec import load_config
from netcli.training.project import Project
from tests.interchange.pytorch_fixtures import FIXTURE_FILE, seeded
from tests.support import ROOT, assert_close, config_file, netcli, netcli_json, saved_arrays

DATA = "data: {train: {random: {rows: 12, shape: 2, classes: 3}}}\n"
SMALL = DATA + "model: [dense: 2, batch_norm, head]\ntrain: {steps: 2}\n"
QUICKLY = ["--device", "reference"]
ADDRESS = "hf://someone/small@v1/folder/w.safetensors"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def project(start, text=SMALL):
    return Project.load(load_config(Path(config_file(text)), [f"train.init_from={start}"]))


def error_output(start, text=SMALL):
    return netcli("check", config_file(text), "--set", f"train.init_from={start}", status=2).stderr


def outputs(loaded, x):
    program = loaded.model.prediction_program(len(x)).program
    (executable,) = load_backend("reference").compile([program])
    return executable.run(
        loaded.warm_start.arrays | {"batch/inputs/x": x, "settings/seed": np.array(0)}
    )[0]


def like_pytorch(**changes):
    """Write weights for `SMALL` in PyTorch's layout, and return the `init_from` that loads them."""
    shapes = {"fc1.weight": (2, 2), "fc1.bias": 2, "out.weight": (3, 2), "out.bias": 3}
    shapes |= {f"bn.{name}": 2 for name in ("weight", "bias", "running_mean", "running_var")}
    arrays = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    arrays |= {name.replace("__", "."): array for name, array in changes.items()}
    save_file({name: x for name, x in arrays.items() if x is not None}, "w.safetensors")
    names = {"dense_$n": "fc$n", "batch_norm_1": "bn", "head_1": "out"}
    return {"path": "w.safetensors", "layout": "pytorch", "names": names}


def test_a_file_in_netclis_names_needs_no_map():
    netcli("train", config_file(SMALL), "--out", "old", *QUICKLY)
    weights = {n: x for n, x in saved_arrays("old/best.npz").items() if n.startswith("weights/")}
    save_file({n.removeprefix("weights/"): x for n, x in weights.items()}, "w.safetensors")
    start = project("w.safetensors").warm_start
    np.testing.assert_equal(start.arrays, weights)
    assert start.warnings == []
    renamed = SMALL.replace("dense: 2", "{dense: 2, as: first}")
    arrays = project({"path": "old", "names": {"first": "dense_1"}}, renamed).warm_start.arrays
    np.testing.assert_equal(arrays["weights/first/weight"], weights["weights/dense_1/weight"])
    assert "its layout is netcli's" in error_output({"path": "old", "layout": "pytorch"})


CONFIGS = {
    "images": """
data: {train: {random: {rows: 12, shape: [4, 3, 4], classes: 3}}}
model:
  - {conv2d: {filters: 4, kernel: [3, 2], groups: 2}, as: conv}
  - {group_norm: 2, as: group}
  - tanh
  - {batch_norm: {}, as: bn}
  - {conv_transpose2d: {filters: 4, kernel: 2, stride: 2}, as: up}
  - {instance_norm: {}, as: instance}
  - permute_dims: [2, 0, 1]
  - flatten
  - {dense: {units: 3, activation: tanh}, as: square}
  - {head: {}, as: fc}
""",
    "sequences": """
data: {train: {random: {rows: 12, shape: [3, 4], classes: 3}}}
model:
  - {conv1d: {filters: 4, kernel: 2}, as: conv}
  - {conv_transpose1d: {filters: 4, kernel: 2, groups: 2}, as: up}
  - {position_embedding: {}, as: positions}
  - {layer_norm: {}, as: norm}
  - attention: 2
  - {rms_norm: {}, as: rms}
  - lstm: {units: 2, layers: 2, bidirectional: true, sequence: true}
  - gru: {units: 2, layers: 2, bidirectional: true, sequence: true}
  - rnn: 4
  - {head: {}, as: fc}
""",
    "tokens": """
data: {train: {random: {rows: 12, shape: 3, classes: 3}}}
model:
  - expr: where(x > 0, 1, 0)
  - {embedding: {units: 2, vocabulary: 2}, as: table}
  - flatten
  - {head: {}, as: fc}
""",
}
NAMES = {
    "images": {"bn": "batch"},
    "sequences": {f"{kind}_1": kind for kind in ("attention", "lstm", "gru", "rnn")},
}


def pytorch_case(case):
    with np.load(FIXTURE_FILE) as saved:
        own = {n.partition("/")[2]: saved[n] for n in saved if n.startswith(f"{case}/")}
        save_file(own, "w.safetensors")
        return {"path": "w.safetensors", "layout": "pytorch", "names": NAMES.get(case, {})}, saved[
            case
        ]


@pytest.mark.parametrize("case", CONFIGS)
def test_every_converted_layer_matches_pytorch(case):
    start, expected = pytorch_case(case)
    loaded = project(start, CONFIGS[case])
    assert loaded.warm_start.warnings == []
    assert_close(outputs(loaded, seeded(*loaded.dataset.preprocessor.inputs["x"].shape)), expected)


def test_what_cannot_be_converted_is_refused():
    unpermuted = CONFIGS["images"].replace("  - permute_dims: [2, 0, 1]\n", "")
    start, _ = pytorch_case("images")
    assert "put `permute_dims: [2, 0, 1]` before it" in error_output(start, unpermuted)
    assert project(start | {"fresh": ["square", "fc"]}, unpermuted).warm_start.arrays
    embedded = f"data: {{train: {ROOT}/data/penguins.csv, target: sex, "
    embedded += "columns: {island: {type: category, embedding: 2}}}"
    assert "x.columns has no PyTorch equivalent" in error_output(start | {"names": {}}, embedded)


def test_the_layout_is_never_guessed():
    start = like_pytorch()
    del start["layout"]
    assert "add `layout: pytorch`" in error_output(start)
    assert "add `layout: pytorch`" in error_output("w.safetensors")


def test_all_mismatches_are_reported_together_with_suggestions():
    start = like_pytorch(bn__bias=np.ones(5, np.float32))
    start["names"] = {"dense1": "fc1", "batch_norm_1": "bn", "head_1": "out"}
    text = error_output(start)
    assert "did you mean `dense_1`?" in text
    assert "has no dense_1.weight or dense_1.bias" in text
    assert "if it is fc1.weight there" in text
    assert "bn.bias in the shape (5,), but this model needs (2,)" in text
    assert "Found 3 errors" in text


def test_unused_weights_are_named_in_a_warning():
    start = like_pytorch(extra__weight=np.ones(1), fc1__gain=np.ones(1), bn__count=np.array(3))
    (warning,) = project(start).warm_start.warnings
    assert "has weights for extra and fc1.gain, which" in warning


@pytest.mark.parametrize(
    ("bias", "expected"),
    [
        (np.array([1, np.nan], np.float32), "not finite"),
        (np.array([1, 1e300]), "not finite in float32"),
        (np.ones(2, np.int8), "fc1.bias as I8"),
    ],
)
def test_unusable_values(bias, expected):
    assert expected in error_output(like_pytorch(fc1__bias=bias))


def test_half_precision():
    values = np.array([1.5, -0.375], np.float32)
    start = like_pytorch(
        fc1__bias=values.astype(np.float16), bn__bias=values.view("<u2")[1::2].copy()
    )
    content = Path("w.safetensors").read_bytes()
    end = 8 + struct.unpack("<Q", content[:8])[0]
    header = content[8:end].replace(b'"U16"', b'"BF16"')
    Path("w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + content[end:])
    arrays = project(start).warm_start.arrays
    for layer in ("dense_1", "batch_norm_1"):
        np.testing.assert_array_equal(arrays[f"weights/{layer}/bias"], values, strict=True)


def test_damaged_files():
    start, whole = like_pytorch(), Path("w.safetensors").read_bytes()
    vast = json.dumps({"a": {"dtype": "F32", "shape": [0, 2**62], "data_offsets": [0, 0]}}).encode()
    damaged = [b"", whole[:20], whole[:-1], whole + b"0", b"\xff" * 8 + whole[8:]]
    for content in (*damaged, struct.pack("<Q", len(vast)) + vast):
        Path("w.safetensors").write_bytes(content)
        assert "is not a valid safetensors file" in error_output(start)
    assert "there is no file" in error_output("absent.safetensors")
    assert "may run code" in error_output("model.pth")


def test_a_name_map_reads_each_part_once():
    rules = {"a": "b", "b": "a", "a.c": "", "n_$n": "m.$n-1", "n_3": "last", "scale": "gamma"}
    mapped = {"a.b.ab": "b.a.ab", "a.c.scale": "gamma", "n_12.n_3.n_": "m.11.last.n_"}
    assert {name: NameMap(rules)(name) for name in mapped} == mapped
    for names in ({"a": "b$n"}, {"a$n.b$n": "c"}):
        assert "stands for one number" in error_output({"path": "w.safetensors", "names": names})


def test_the_hub_is_used_only_when_a_run_starts(monkeypatch):
    start, asked = like_pytorch() | {"path": ADDRESS}, []

    def download(*arguments, revision):
        asked.append((*arguments, revision))
        return "w.safetensors"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    netcli(
        "train", config_file(SMALL), "--set", f"train.init_from={start}", "--out", "run", *QUICKLY
    )
    Path("w.safetensors").unlink()
    longer = ["run/config.yaml", "--resume", "--set", "train.steps=4"]
    assert netcli_json("train", *longer, *QUICKLY)["steps"] == 4
    netcli("eval", "run", *QUICKLY)
    netcli("predict", "run", "{random: {rows: 1, shape: 2}}", *QUICKLY)
    assert asked == [("someone/small", "folder/w.safetensors", "v1")]
    assert ADDRESS in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("LocalEntryNotFoundError", "the hub cannot be reached"),
        ("RepositoryNotFoundError", "has no model someone/small"),
        ("GatedRepoError", "set HF_TOKEN"),
        ("RevisionNotFoundError", "no such revision"),
        ("EntryNotFoundError", "no such file"),
        ("HfHubHTTPError", "try again"),
    ],
)
def test_hub_errors_are_explained(monkeypatch, kind, expected):
    def download(*arguments, revision):
        error = getattr(huggingface_hub.errors, kind)
        raise error.__new__(error)  # their arguments vary by release

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert expected in error_output(ADDRESS)


def test_a_mirrors_403_is_not_reported_as_no_connection(monkeypatch):
    def download(*arguments, revision):
        (answer := OSError()).response = SimpleNamespace(status_code=403)
        raise huggingface_hub.errors.LocalEntryNotFoundError("") from answer

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert "answered with status 403" in error_output(ADDRESS)


@pytest.mark.parametrize("address", ["hf://a/b", "hf://a/b/c.bin", "hf://a/b/../c.safetensors"])
def test_a_bad_address(address):
    assert "hf://OWNER/MODEL/FILE.safetensors" in error_output(address)


@pytest.mark.parametrize(
    ("package", "start", "extra"),
    [("safetensors", "w.safetensors", "safetensors"), ("huggingface_hub", ADDRESS, "hub")],
)
def test_a_missing_extra(monkeypatch, package, start, extra):
    monkeypatch.setitem(sys.modules, package, None)
    assert f"netcli[{extra}]" in error_output(start)


def test_the_shipped_resnet18_gives_timms_logits():
    data = "data={train: {random: {rows: 1000, shape: [8, 8, 3], classes: 1000}}, validation: 0}"
    try:
        small = Project.load(load_config(ROOT / "configs/resnet18.yaml", [data]))
    except InputError as error:
        if "the hub cannot be reached" not in str(error):
            raise
        pytest.skip(str(error))
    assert small.warm_start.warnings == []
    # No weight depends on the images' size, and 1,000 large ones would be slow to make.
    preprocessor = small.model.preprocessor
    inputs = {"x": preprocessor.inputs["x"].model_copy(update={"shape": (64, 64, 3)})}
    model = replace(small.model, preprocessor=preprocessor.model_copy(update={"inputs": inputs}))
    with np.load(FIXTURE_FILE) as saved:
        assert_close(outputs(replace(small, model=model), seeded(64, 64, 3)), saved["resnet18"])
