import sys
from pathlib import Path

import pytest

from netcli.graph import registry
from tests.support import ROOT, config_file, in_new_process, netcli, netcli_json

PENGUINS = ROOT / "configs/penguins.yaml"


def imported_by(*arguments):
    script = (
        "import sys; from netcli.cli import main\n"
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    return set(in_new_process("-c", script, *arguments).splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert imported_by("--help") & {"click", "numpy", "numba", "pydantic", "yaml"} == {"click"}


def test_check_never_imports_numba():
    assert imported_by("check", PENGUINS) & {"numpy", "numba"} == {"numpy"}


def test_check():
    assert netcli_json("check", PENGUINS, "--set", "model.0.dense.units=10") == {
        "parameters": 193,
        "rows": {"train": 241, "validation": 34, "test": 69},
        "layers": [
            {"name": "dense_1", "shape": [10], "parameters": 160},
            {"name": "head_1", "shape": [3], "parameters": 33},
        ],
    }


@pytest.mark.parametrize(
    ("name", "parameters"), [("tabular", 11_266), ("mlp", 235_146), ("cnn", 3_274_634)]
)
def test_the_benchmark_models_have_their_sizes(name, parameters):
    assert (
        netcli_json("check", ROOT / f"benchmarks/models/yardsticks/{name}.yaml")["parameters"]
        == parameters
    )


@pytest.mark.parametrize("config", [PENGUINS, ROOT / "benchmarks/models/yardsticks/tabular.yaml"])
def test_bench_times_predictions(config, monkeypatch):
    monkeypatch.setattr(sys.modules["netcli.cli.bench"], "MEASURED_SECONDS", 0)
    times = netcli_json("bench", config, "--predict")["predict_ms"]
    assert list(times) == ["1", "256"] and min(times.values()) > 0
    assert "rows a second" in netcli("bench", config, "--predict").stdout


def test_bench(monkeypatch):
    monkeypatch.setattr(sys.modules["netcli.cli.bench"], "MEASURED_SECONDS", 0)
    result = netcli_json("bench", PENGUINS, "--threads", 1)
    assert result.keys() == {"step_ms", "compile_s", "parameters", "threads"}
    assert (result["parameters"], result["threads"]) == (611, 1)
    rows = [line.split()[0] for line in netcli("bench", PENGUINS).stdout.splitlines() if line]
    assert rows[:-2] == ["layer", "batch", "dense_1", "head_1", "loss", "step"]


def test_the_error_format():
    Path("bad.yaml").write_text("data: {train: a.csv}\nmodel:\n  - dense: {unit: 32}\n")
    assert netcli("train", "bad.yaml", status=2).stderr.splitlines() == [
        "error: dense has no argument `unit`",
        " --> bad.yaml:3:13",
        "  |",
        "3 |   - dense: {unit: 32}",
        "  |             ^^^^ dense takes units, activation, bias and init",
        "  |",
        "  = help: did you mean `units`?",
    ]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("rest", "place", "words"),
    [
        (
            "model: [flatten, conv2d: 3]",
            "2:18",
            "conv2d_1 needs rows of shape (height, width, channels), but flatten_1 gives (48)",
        ),
        (
            "model: [head]",
            "2:9",
            "head_1 needs rows of shape (features), but the data gives (4, 4, 3)",
        ),
        (
            "model: [conv2d: {filters: 1, kernel: 5}]",
            "2:9",
            "conv2d_1: conv2d's window of (5, 5) does not fit in an image of (4, 4)",
        ),
        (
            "model: [flatten, dense: 7]",
            "2:18",
            "dense_1 gives rows of shape (7), but the target y needs (2)",
        ),
        ("model: [flatten, dense: 2, softmax]", "2:28", "remove the softmax"),
        ("model: [flatten, head, relu]", "2:18", "must be the last layer"),
        ("loss: mse\nmodel: [flatten, head]", "2:7", "data.task: regression"),
        ("train: {monitor: r2}\nmodel: [flatten, head]", "2:18", "choose loss, accuracy, roc_auc"),
    ],
)
def test_a_model_that_does_not_fit(rest, place, words):
    Path("c.yaml").write_text(
        "data: {train: {random: {rows: 9, shape: [4, 4, 3], classes: 2}}}\n" + rest
    )
    message = netcli("check", "c.yaml", status=2).stderr
    assert f"c.yaml:{place}\n" in message
    assert words in message


def test_a_missing_config():
    assert "cannot read nowhere.yaml" in netcli("check", "nowhere.yaml", status=2).stderr


def test_a_bounded_final_activation_gets_a_warning():
    Path("c.yaml").write_text(
        "data: {train: {random: {rows: 30, shape: [4]}}}\nmodel: [dense: 1, relu]"
    )
    assert "relu_1 ends the model in relu" in netcli("check", "c.yaml").stderr


def test_ops():
    listed = {each["name"]: each["differentiable"] for each in netcli_json("ops")["ops"]}
    assert (len(listed), listed["conv2d"], listed["argmax"]) == (len(registry), True, False)
    assert set(listed) <= set(netcli("ops").stdout.replace("*", " ").split())
    both = netcli("ops", "conv2d").stdout
    assert "op conv2d(x, kernel, bias=None, stride=1, padding='valid'" in both
    assert "  filters: Channels of the output." in both
    assert "did you mean `softmax`?" in netcli("ops", "sofmax", status=2).stderr


@pytest.mark.parametrize("code", ["x = 1\nimport nothing_of_the_kind", "x = 1\ndef ("])
def test_a_plugin_that_fails_is_named_with_its_line(code):
    Path("broken.py").write_text(code)
    assert "broken.py:2" in netcli("ops", "--plugin", "broken.py", status=2).stderr


def test_a_layer_may_give_one_number_for_each_row():
    Path("layers.py").write_text(
        "from netcli import Node\nfrom netcli.extend import Scope, layer\n"
        "@layer\ndef score(scope: Scope, x: Node, /) -> Node:\n"
        "    return (x @ scope.parameter('weight', (x.shape[-1], 1)))[:, 0]\n"
        "@layer\ndef column(scope: Scope, x: Node, /) -> Node:\n    return x[:, None]\n"
    )
    flags = "--set", "model=[score, column, head]", "--plugin", "layers.py"
    output = in_new_process("-m", "netcli", "check", PENGUINS, *flags)
    assert "score, column, head 3: " in output


def test_a_plugin_may_take_a_built_in_name():
    Path("layers.py").write_text(
        "from netcli import Node\nfrom netcli.extend import Scope, layer\n"
        "@layer\ndef lstm(scope: Scope, x: Node, /, units: int) -> Node:\n"
        "    return x @ scope.parameter('weight', (x.shape[-1], units))\n"
    )
    flags = "--set", "model=[lstm: 3]", "--plugin", "layers.py"
    assert "lstm 3: 45 parameters" in in_new_process("-m", "netcli", "check", PENGUINS, *flags)


@pytest.mark.parametrize("guess", ["mine", "runs"])
def test_a_wrong_path_near_a_run_suggests_the_run(guess):
    config = config_file("data: {train: {random: {rows: 20, shape: 2}}}", "mine.yaml")
    netcli("train", config, "--set", "train.steps=1", "--device", "reference")
    assert f"did you mean `{Path('runs/mine')}`?" in netcli("eval", guess, status=2).stderr
