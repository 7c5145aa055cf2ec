"""Every command on a table that is a folder or a glob."""

from pathlib import Path

import numpy as np
import pytest

import netcli as api
from tests.readers.test_joined import sales, write
from tests.support import config_file, in_new_process, netcli, netcli_json, saved_arrays

REFERENCE = ("--device", "reference")
CONFIG = """
data: {{train: "{}", test: "{}", target: sold}}
model: [{{dense: 4}}, relu, {{dense: 2}}]
train: {{epochs: 2}}
"""


@pytest.fixture(autouse=True)
def _files():
    frame = sales(150)
    write({"all.csv": frame[:120].write_csv(), "new.csv": frame[120:].write_csv()})
    write({f"parts/part-{at}.csv": frame[10 * at : 10 * at + 10].write_csv() for at in range(12)})
    write({"new/1.csv": frame[120:140].write_csv(), "new/2.csv": frame[140:].write_csv()})
    write({"parts/_SUCCESS": "", "parts/_metadata": ""})


def test_a_run_on_several_files_equals_one_on_a_single_file():
    for run, sources in (("one", ("all.csv", "new.csv")), ("many", ("parts", "new/*.csv"))):
        config = config_file(CONFIG.format(*sources))
        result = netcli("train", config, "--out", run, *REFERENCE)
    assert "12 files as one table (`part-0.csv` to `part-11.csv`)" in result.output
    np.testing.assert_equal(saved_arrays("many/last.npz"), saved_arrays("one/last.npz"))
    expected = netcli("predict", "one", "new.csv", *REFERENCE).stdout
    assert netcli("predict", "many", "new", *REFERENCE).stdout == expected
    assert netcli_json("eval", "many", "--data", "new/*.csv", *REFERENCE)["rows"] == 30
    netcli("train", config, "--out", "many", "--resume", "--set", "train.epochs=3", *REFERENCE)
    netcli("report", "many", "-o", "report.html", *REFERENCE)
    assert " of 1.csv" in Path("report.html").read_text("utf-8")
    for taken in ("parts/part-3.csv", "new/2.csv"):
        refused = netcli("predict", "many", "all.csv", "-o", taken, *REFERENCE, status=2)
        assert "an input of this command or of its run" in refused.output
    netcli("export", "many", "-o", "model.py")
    assert len(in_new_process("model.py", "new").splitlines()) == 31


@pytest.mark.parametrize("source", ["parts", "parts/part-*.csv"])
def test_init_and_check(source):
    netcli("init", source, "--target", "size")
    assert source in Path("config.yaml").read_text("utf-8")
    assert "regression" in netcli("check", "config.yaml").output


@pytest.mark.filterwarnings("ignore:`size` gives the target away")
def test_from_python():
    config = config_file(CONFIG.format("parts/*.csv", "new"))
    run = api.train(config, device="reference")
    assert len(run.predict("new/*.csv")["prediction"]) == 30


def test_init_refuses_a_folder_of_splits():
    write({f"both/{name}.csv": sales(20).write_csv() for name in ("train", "test")})
    assert "name one split's file" in netcli("init", "both", status=2).output


def test_a_run_inside_its_folder_of_tables_is_not_read_as_data(monkeypatch):
    Path("own").mkdir()
    monkeypatch.chdir("own")
    for number in range(2):
        rows = (f"{at % 17},{at % 5},{at + number}" for at in range(60))
        Path(f"part-{number}.csv").write_text("\n".join(["a,b,y", *rows]))
    config = config_file("data: {train: ., target: y}\nmodel: [head]\ntrain: {epochs: 1}")
    netcli("train", config, "--device", "reference")
    netcli("train", config, "--device", "reference", "--resume", "--set", "train.epochs=2")
