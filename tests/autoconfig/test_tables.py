"""`netcli init` on tables whose rows stand alone."""

import operator
import sys
from pathlib import Path

import numpy as np
import pytest

from netcli.autoconfig.budget import default_recipe, estimate_seconds, recipe_within
from netcli.autoconfig.ensemble import TableShape
from netcli.spec import load_config
from tests.autoconfig.support import ROWS, days, init, noise, pictures, table, train
from tests.support import ROOT, in_new_process, netcli, netcli_json

PENGUINS = ROOT / "data/penguins.csv"
AWKWARD = ["no", "null", "a: b", "#", "two\nlines", "007", "7", "1e3", "größe", "[x]", "a, b"]
AWKWARD += ["*star", 'it\'s "so"', "back\\slash", "{rows}", "line\u2028break", "~", "<<"]


def test_the_config_learns_untouched():
    report, data = init(PENGUINS, "--target", "species")
    assert report["rows"] == {"train": 275, "test": 69}
    assert data.missing is None
    assert len(Path("config.yaml").read_text().splitlines()) < 40
    assert train(steps=60)["accuracy"] > 0.9


def test_it_says_what_it_left_out_and_why():
    price = noise(0)
    columns = {
        "customer_id": np.arange(ROWS) * 7,
        "country": ["NZ"] * ROWS,
        "size": ["" if row % 4 == 0 else value for row, value in enumerate(noise(1))],
        "cents": (100 * price).round(1),
        "price": price,
    }
    printed = netcli("init", table(columns)).stdout
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert "size number 25.0% input" in lines
    assert "country category none ignore: the same in every row" in lines
    assert "cents number none ignore: a copy of the target `price`" in lines
    assert "The target is the last column, `price`" in printed
    _, data = init("table.csv", "--force")
    assert (data.id, data.ignore) == (("customer_id",), ("country", "cents"))


@pytest.mark.parametrize("name", AWKWARD)
def test_names_stay_text(name):
    target = noise(0)
    file = table({"size": noise(1), f"{name} again": target, name: target})
    _, data = init(f"{{path: {file}, header: true}}")
    assert (data.target, data.ignore) == (name, (f"{name} again",))


@pytest.mark.parametrize("file", ["no", "007", "a: b #1.csv", "größe/[x].csv", "two\nlines.csv"])
@pytest.mark.parametrize("output", ["config.yaml", "far/away/config.yaml"])
def test_paths_work_from_the_configs_folder(file, output, tmp_path, monkeypatch):
    if sys.platform == "win32" and {":", "\n"} & set(file):
        pytest.skip("Windows allows no such name")
    _, data = init(table({"size": noise(1), "price": noise(0)}, file), "-o", output)
    assert not data.train.path.is_absolute()
    monkeypatch.chdir(ROOT)
    assert netcli_json("check", tmp_path / output)["rows"]["test"] == ROWS / 5


def test_a_bare_integer_is_a_position_and_a_quoted_one_a_name():
    file = table({"size": noise(0), "price": noise(1), "0": noise(2)})
    source = f"{{path: {file}, header: true}}"
    assert init(source, "--target", "0")[1].target == "size"
    assert init(source, "--target", '"0"', "--force")[1].target == "0"


def test_a_table_with_no_header_goes_by_position():
    columns = {"a": noise(0), "b": [1] * ROWS, "c": days()[np.argsort(noise(2))], "d": noise(1)}
    report, data = init(table(columns, header=False))
    assert (data.target, data.ignore, report["columns"][2]["type"]) == (3, (1,), "date")


def test_texts_dates_and_several_targets():
    reviews = [f"item {row} was really {'good' if row % 2 else 'bad'}" for row in range(ROWS)]
    columns = {"review": reviews, "day": days(), "liked": ["no", "yes"] * 100, "price": noise(0)}
    report, _ = init(table(columns), "--target", "liked", "--target", "price")
    assert [column["type"] for column in report["columns"]][:2] == ["text", "date"]
    assert train().keys() >= {"liked", "price"}


@pytest.mark.parametrize(("task", "metric"), [(None, "accuracy"), ("regression", "rmse")])
def test_the_task_of_a_few_whole_numbers(task, metric):
    init(table({"size": noise(0), "stars": np.arange(ROWS) % 5}), *["--task", task] * bool(task))
    assert metric in train()


def test_labels():
    columns = {"size": noise(0), "red": (noise(1) > 0) * 1, "round": (noise(2) > 0) * 1}
    init(table(columns), "--target", "red", "--target", "round", "--task", "multilabel")
    assert netcli_json("check", "config.yaml")["layers"][-1]["shape"] == [2]


@pytest.mark.parametrize("others", [[], ["size"], ["back", "size"]])
def test_image_paths(others):
    paths = pictures("photos")
    extra = {"back": paths[::-1], "size": noise(0, 20)}
    columns = {"front": paths, **{name: extra[name] for name in others}, "price": noise(1, 20)}
    _, data = init(table(columns))
    assert len(data.inputs) == 1 + ("back" in others)
    assert "rmse" in train()


def test_it_overwrites_only_by_force_and_never_the_data():
    file = table({"size": noise(0), "price": noise(1)})
    Path("config.yaml").write_text("mine")
    assert "--force" in netcli("init", file, status=2).stderr
    assert Path("config.yaml").read_text() == "mine"
    assert "an input" in netcli("init", file, "-o", file, "--force", status=2).stderr
    assert init(file, "--force")[1].target == "price"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table.csv", "--target", "prise"], "did you mean `price`?"),
        (["table.csv", "--target", "9"], "no column at position 9"),
        (["table.csv", "--target", "same"], "nothing to learn"),
        (["table.csv"], "no column is left"),
        (["table.csv", "--kind", "table", "--horizon", "2"], "--horizon does not apply"),
        (["tables.csv"], "does not exist"),
    ],
)
def test_bad_input_writes_nothing(arguments, message):
    table({"same": [1] * ROWS, "price": noise(0)})
    assert message in netcli("init", *arguments, status=2).stderr
    assert not Path("config.yaml").exists()


def test_a_stray_cell_is_read_as_missing():
    file = table({"size": [*noise(0)[1:], "big"], "price": noise(1)})
    assert "numbers in `size`, with 1 cell such as `big` missing" in netcli("init", file).stdout


def test_cells_with_two_readings_leave_a_config_to_fix():
    file = table({"size": ["1,25", "2.5", "3.75", "17"] * (ROWS // 4), "price": noise(1)})
    errors = netcli("init", file, status=2).stderr
    assert "Wrote config.yaml, but" in errors
    assert "table.csv:2" in errors
    setting = "data.columns={size: category}"
    assert netcli_json("check", "config.yaml", "--set", setting)["parameters"]


def test_it_never_imports_numba():
    run = f"main(['init', {str(PENGUINS)!r}], standalone_mode=False)"
    script = f"import sys; from netcli.cli import main; {run}; print('numba' in sys.modules)"
    assert in_new_process("-c", script).endswith("False\n")


@pytest.mark.parametrize(("counts", "loss"), [(True, "poisson"), (False, None)])
def test_a_long_tailed_target_gets_a_member_with_a_log_link(counts, loss):
    target = np.exp(noise(0) + noise(1)).round(1) if counts else noise(0) + noise(1)
    init(table({"x": noise(0), "y": target}))
    members = load_config(Path("config.yaml")).members
    assert (members["tabm"].spec.loss, members["realmlp"].spec.loss) == (loss, None)
    assert train(steps=20)["r2"] > 0


def test_a_class_of_one_or_two_rows_does_not_stop_the_folds():
    classes = ["one", "two", "two", *np.where(noise(0)[3:] > 0, "high", "low")]
    init(table({"x": noise(0), "z": noise(1), "y": classes}))
    assert train(steps=40)["accuracy"] > 0.8


def test_a_time_limit_is_for_tables():
    report, _ = init(PENGUINS, "--target", "species", "--time-limit", 600)
    assert "at most about" in report["notes"][0]
    assert len(load_config(Path("config.yaml")).members) == 8
    pictures("images")
    printed = netcli("init", "images", "-o", "other.yaml", "--time-limit", 60, status=2).stderr
    assert "--time-limit sizes the ensemble for a table" in printed
    assert not Path("other.yaml").exists()


@pytest.mark.parametrize("rows", [300, 5000, 50_000, 1_000_000])
@pytest.mark.parametrize("cores", [1, 8])
def test_more_time_buys_more_work_within_the_limit(rows, cores):
    shape = TableShape(rows, 12, 8, 20, 2, has_classes=True, is_skewed=False)
    limits = [15, 60, 300, 3600]
    seconds = [estimate_seconds(recipe_within(shape, limit, cores), cores) for limit in limits]
    assert all(map(operator.le, seconds, limits))
    assert seconds == sorted(seconds)
    assert seconds[-1] > 4 * seconds[0]
    assert estimate_seconds(default_recipe(shape), 1) <= 300
