"""The command, its refusals, and the exported files as other programs see them."""

import ast
import csv
import gzip
import io
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from netcli.interchange.onnx_export import operators
from tests.export.support import REFERENCE, assert_both_match, predicted, train, write_table
from tests.support import ROOT, in_new_process, needs_links, netcli, netcli_json, saved_arrays

PENGUINS = ROOT / "data/penguins.csv"
# In which nothing but NumPy and the standard library can be imported.
ALONE = """
import runpy, sys

class Gate:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {"numpy", *sys.stdlib_module_names}:
            raise ModuleNotFoundError(name)

import zoneinfo  # which loads a module that `stdlib_module_names` lacks
sys.meta_path.insert(0, Gate())
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def penguins(*model):
    data = {"train": str(PENGUINS), "target": "species"}
    train({"data": data, "model": [*(model or [{"dense": 4}, "batch_norm"]), "head"]})


def script(*arguments, status=0):
    command = [sys.executable, "-c", ALONE, "model.py", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == status, result.stderr
    return result


def assert_script_predicts(data):
    """Return its warnings."""
    texts = (result := script(data)).stdout, netcli("predict", "run", data, *REFERENCE).stdout
    found, expected = (list(csv.reader(io.StringIO(text))) for text in texts)
    assert (found[0], len(found)) == (expected[0], len(expected))
    for cells, wanted in zip(np.array(found[1:]).T, np.array(expected[1:]).T, strict=True):
        if cells.tolist() != wanted.tolist():
            np.testing.assert_allclose(cells.astype(float), wanted.astype(float), 1e-4, 1e-4)
    return result.stderr


def test_it_lists_the_inputs_and_outputs():
    penguins()
    result = netcli("export", "run")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert lines[0][:4] == ["input", "island", "string", "[batch]"]
    assert lines[-1][:5] == ["output", "probabilities", "float32", "[batch,", "3]"]
    assert "Wrote model.onnx" in result.stderr
    summary = netcli_json("export", "run", "-o", "model.py")
    assert (summary["format"], summary["checked_with"]) == ("py", "numpy")
    assert [(x["name"], x["shape"]) for x in summary["outputs"]] == [
        ("prediction", ["batch"]),
        ("probabilities", ["batch", 3]),
    ]


def test_safetensors_holds_the_weights_and_what_explains_them():
    penguins()
    netcli("export", "run", "-o", "model.safetensors")
    saved = {n: x for n, x in saved_arrays("run/best.npz").items() if n.startswith("weights/")}
    with safe_open("model.safetensors", "np") as file, np.load("run/best.npz") as checkpoint:
        assert {f"weights/{name}" for name in file.keys()} == saved.keys()  # noqa: SIM118
        for name, array in saved.items():
            np.testing.assert_array_equal(file.get_tensor(name.removeprefix("weights/")), array)
        meta = json.loads(checkpoint["meta"].item())
        for key in ("spec", "encoders", "classes"):
            assert json.loads(file.metadata()[key]) == meta[key]


def test_the_script_runs_alone_and_names_stay_text():
    attack = "open('written', 'w')"
    names = [
        f'"""\n{attack}\n"""',
        f"'); {attack} #\\",
        "prediction",
        "prediction_input",
        "/3",
        "é😀",
    ]
    labels = [f"={attack}", '"""\n{code}', "-1"]
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=40) for name in names}
    columns |= {"{packed}": random.choice(labels, 40), "id": [f"@{row}" for row in range(40)]}
    rows = write_table("rows.csv", columns | {"y": random.choice(labels, 40)})
    train({"data": {"train": rows, "target": "y", "id": "id"}, "model": ["head"]})
    renamed = columns | {"prediction_input_input": columns["prediction"]}
    assert_both_match(renamed, predicted(rows))
    assert_script_predicts(rows)
    assert not Path("written").exists()
    source = Path("model.py").read_text("utf-8")
    assert "😀" not in source
    definitions = ast.parse(source).body
    assert max(Counter(x.name for x in definitions if hasattr(x, "name")).values()) == 1


def test_the_script_reads_a_table_with_no_header_as_a_tensor():
    rows = (ROOT / "data/digits.csv").read_text().splitlines()[-150:]
    Path("rows.csv").write_text("\n".join(rows))
    data = {"train": "rows.csv", "target": -1, "shape": [8, 8, 1], "scale": 16, "validation": 0}
    train({"data": data, "model": ["flatten", "head"]})
    netcli("export", "run", "-o", "model.py")
    with gzip.open("new.csv.gz", "wt") as file:
        file.writelines(";".join(row.split(",")[:-1]) + "\n" for row in rows)
    assert_script_predicts("new.csv.gz")
    Path("short.csv").write_text("1,2,3\n")
    assert script("short.csv", status=2).stderr.startswith(
        "error: short.csv: this table has 3 columns, but the training data had 65"
    )


@pytest.mark.parametrize(
    ("features", "text", "warnings"),
    [
        (["sex", "year"], "sex,year\nmale,2007\nNA,2008\n,\n", []),
        (["sex", "year"], "sex,year\nmale,2007\n,\n \nother,2008\n", ["line 3 and 4", "`other`"]),
        (["year"], "year\n2007\n\n2009\n\n\n", ["filled with the training mean"]),
    ],
)
def test_the_script_treats_empty_rows_and_unseen_values_as_predict_does(features, text, warnings):
    train({"data": {"train": str(PENGUINS), "target": "species", "features": features}})
    netcli("export", "run", "-o", "model.py")
    Path("new.csv").write_text(text)
    lines = assert_script_predicts("new.csv").splitlines()
    assert all(part in line for part, line in zip(warnings, lines, strict=True))


def test_the_script_names_the_file_the_line_and_the_cause():
    data = {"train": str(PENGUINS), "target": "species", "features": ["sex", "year"]}
    train({"data": data | {"missing": ["NA"]}})
    assert "one of 2 categories" in netcli("export", "run", "-o", "model.py").stdout
    good = "male,2007\n" * 5
    for text, words in [
        (
            f"sex,year\n{good}\nmale,soon\n{good}male,late\n",
            "new.csv:8: `year` is a column of numbers",
        ),
        (f"sex,year\n{good}male,2007,1\n", "new.csv:7: this row has 3 cells, where most have 2"),
        (f"sex,when\n{good}", "new.csv: this file lacks `year`"),
        ("", "new.csv: this file is empty"),
    ]:
        Path("new.csv").write_text(text, "latin-1")
        assert words in script("new.csv", status=2).stderr


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x - mean(x, axis=0)", "depends on the rest of its batch"),
        ("x * batch", "depends on the rest of its batch"),
        ("reshape(x, [8, -1])", "only works with some batch sizes"),
    ],
)
def test_a_model_that_needs_its_batch_is_refused(formula, message):
    penguins({"expr": formula})
    Path("model.onnx").write_text("kept")
    assert message in netcli("export", "run", "--force", status=2).stderr
    assert Path("model.onnx").read_text() == "kept"


def test_a_wrong_export_is_caught(monkeypatch):
    penguins({"dense": {"units": 4, "activation": "relu"}})
    monkeypatch.setitem(operators.RULES, "relu", lambda node, x: abs(x))
    for name in ("model.onnx", "model.py"):
        assert "differs from netcli's own" in netcli("export", "run", "-o", name, status=2).stderr
        assert not Path(name).exists()


def test_it_says_when_it_could_not_check():
    np.savez("rows.npz", x=np.arange(20.0)[:, None] % 3 + 10, y=np.arange(20) % 2)
    model = [{"expr": "x - 10"}, {"embedding": {"units": 2, "vocabulary": 3}}, "flatten", "head"]
    train({"data": {"train": "rows.npz"}, "model": model})
    assert "takes no made-up rows" in netcli("export", "run").stderr
    assert_both_match({"x": np.load("rows.npz")["x"]}, predicted("rows.npz"))


@needs_links
def test_bad_requests():
    penguins()
    Path("link.onnx").symlink_to("run/best.npz")
    Path("mine.py").write_text("")
    for options, message in [
        (["-o", "model.pt"], ".onnx, .safetensors or .py"),
        (["-o", "link.onnx"], "would overwrite"),
        (["-o", "mine.py", "--plugin", "mine.py"], "would overwrite"),
        (["-o", "absent/model.py"], "cannot write absent/model.py"),
        (["-o", "model.safetensors", "--output", "x"], "holds only weights"),
        (["--output", "nothing"], "--output: "),
    ]:
        assert message in netcli("export", "run", *options, status=2).stderr


def test_only_onnx_and_safetensors_need_their_extras(monkeypatch):
    penguins()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert netcli_json("export", "run")["checked_with"] == "numpy"
    monkeypatch.delitem(sys.modules, "netcli.interchange.onnx_export.writer")
    for module in ("onnx", "safetensors.numpy"):
        monkeypatch.setitem(sys.modules, module, None)
        extra = module.partition(".")[0]
        assert f"netcli[{extra}]" in netcli("export", "run", "-o", f"m.{extra}", status=2).stderr
    netcli("export", "run", "-o", "model.py")


PLUGIN = """
import sys
sys.modules["onnx"] = None

import numpy as np
from netcli.extend import elementwise

elementwise(
    name="softsign",
    summary="",
    meaning=lambda x: x / (1 + np.abs(x)),
    derivative=lambda x, result: (1 - abs(result)) ** 2,
    kernel="{x} / (1 + absolute({x}))",
)
"""


def test_a_plugins_op_is_exported_by_its_kernel():
    Path("plugin.py").write_text(PLUGIN)
    config = {"data": {"train": str(PENGUINS), "target": "species"}, "model": ["softsign", "head"]}
    Path("config.yaml").write_text(json.dumps(config | {"train": {"steps": 2}}))
    commands = [
        ["train", "config.yaml", "--out", "run", *REFERENCE, "--plugin", "plugin.py"],
        ["export", "run", "-o", "model.py", "--json"],
    ]
    code = f"from netcli.cli import main\nfor x in {commands}: main(x, standalone_mode=False)"
    assert json.loads(in_new_process("-c", code).splitlines()[-1])["checked_with"] == "numpy"
