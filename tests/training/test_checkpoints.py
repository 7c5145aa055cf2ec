import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from netcli.checkpoints.checkpoint import CHECKPOINT, Checkpoint
from netcli.checkpoints.migrations import is_same_split
from netcli.data import load_dataset
from netcli.documents.document import as_yaml
from netcli.spec.data import DataSpec
from tests.support import ROOT, epochs, netcli, netcli_json

# Written by the release of that format. Never regenerate these: each must always open.
FORMAT_1 = Path(__file__).with_name("format_1.npz")
ROWS = Path(__file__).with_name("format_2.csv")
DATA = ["--data", ROOT / "data/penguins.csv"]
REFERENCE = ["--device", "reference"]
# By format: some data, and the predictions for its first and sixth rows.
PREDICTIONS = {
    1: (
        DATA[1],
        [["Adelie", 0.4951918, 0.3064278, 0.1983804], ["Adelie", 0.5527145, 0.3278196, 0.1194659]],
    ),
    2: (
        ROWS,
        [
            ["000", "a", 0.8969243, 0.1030758, 104.07044],
            ["005", "a", 0.6471919, 0.3528081, 125.22658],
        ],
    ),
    3: (
        ROWS,
        [
            ["000", "a", 0.5594295, 0.4405705, 125.25986],
            ["005", "b", 0.4492795, 0.5507205, 128.8753],
        ],
    ),
    4: (
        ROWS.with_name("format_4.csv"),
        [
            ["000", "a", 0.8797768, 0.1202232, 106.5991],
            ["005", "a", 0.7421191, 0.2578809, 123.2316],
        ],
    ),
    5: (
        ROWS,
        [
            ["000", "a", 0.9402508, 0.05974923, 107.35924],
            ["005", "b", 0.7689225, 0.2310775, 126.03581],  # `b` weighs four times as much
        ],
    ),
    6: (
        ROWS,
        [
            ["000", "a", 0.9998381, 0.0001619074, 98.274916],
            ["005", "a", 0.7561951, 0.2438049, 123.87131],
        ],
    ),
    7: (
        ROWS,
        [
            ["000", "a", 0.616589, 0.383411, 121.328655],
            ["005", "a", 0.7357809, 0.2642191, 119.596022],
        ],
    ),
}
HELD_OUT_DIGESTS = {
    "table": (
        {"target": "label", "features": ["city", "kind"]},
        "d50de11e42405977de53ea8971549798e033ac44e11201bb828d40d3031f580d",
    ),
    "lone": (
        {"target": "label", "features": ["city"]},
        "1e93c691ff76f148c2cf6c5b9ba751795f02ec8349d1ea0ae32326b17080d5d6",
    ),
    "series": (
        {"target": "label", "features": ["city"], "window": {"length": 3, "known": ["kind"]}},
        "db7e964160cf8cd5d23e47f4bb01eedf1a5cb3636caa134c270ea22a458fbe7e",
    ),
}


def arrays():
    with np.load(FORMAT_1, allow_pickle=False) as checkpoint:
        return dict(checkpoint)


def changed_meta(**changes):
    return {"meta": json.dumps(json.loads(str(arrays()["meta"])) | changes)}


def test_format_1_opens_and_scores_as_it_did():
    result = netcli_json("eval", FORMAT_1, *DATA)
    assert result["rows"] == 344
    assert result["metrics"] == pytest.approx({"loss": 0.6621634, "accuracy": 0.7906977}, rel=1e-5)


def test_format_1_finds_its_own_test_split():
    assert netcli_json("eval", FORMAT_1)["rows"] == 69


@pytest.mark.parametrize("version", range(1, CHECKPOINT.version + 1))
def test_each_format_predicts_as_it_did(version):
    data, expected = PREDICTIONS[version]
    path = FORMAT_1.with_name(f"format_{version}.npz")
    rows = netcli_json("predict", path, data, *REFERENCE)["predictions"]
    for number, row in zip((0, 5), expected, strict=True):
        close = [x if isinstance(x, str) else pytest.approx(x, rel=1e-5) for x in row]
        assert list(rows[number].values()) == close


def test_format_4_knows_its_split_and_the_rows_that_it_saw(monkeypatch):
    monkeypatch.chdir(ROWS.parent)
    result = netcli_json("eval", "format_4.npz", *REFERENCE)
    assert (result["rows"], result["metrics"]["loss"]) == (9, pytest.approx(1.059421, rel=1e-5))
    assert (
        netcli_json("eval", "format_4.npz", "--data", "format_4.csv", *REFERENCE)["seen_rows"] == 32
    )


def test_format_6_bounds_and_explains_as_it_did():
    options = "--explain", "--interval", 0.8, *REFERENCE
    row = netcli_json("predict", ROWS.with_name("format_6.npz"), ROWS, *options)["predictions"][0]
    assert row["label_prediction_set"] == "a"
    assert (row["price_lower"], row["price_base_value"]) == pytest.approx(
        (91.68215, 128.6595), 1e-5
    )


def make_run_folder(version, folder):
    """Put a released checkpoint in a run folder, and return the command that resumes it."""
    (folder / "run").mkdir()
    shutil.copy(ROWS, folder)
    path = shutil.copy(FORMAT_1.with_name(f"format_{version}.npz"), folder / "run/best.npz")
    (folder / "config.yaml").write_text(as_yaml(Checkpoint.read(path).config.resolved()))
    return ["train", folder / "config.yaml", "--resume", "--out", folder / "run", *REFERENCE]


def test_a_format_1_run_can_be_extended_on_the_same_data_alone(tmp_path):
    command = [*make_run_folder(1, tmp_path), "--set", "train.steps=null"]
    epoch = Checkpoint.read(FORMAT_1).epoch
    command += [
        "--set",
        f"train.epochs={epoch + 1}",
        "--set",
        f"data.train.path={tmp_path / 'a.csv'}",
    ]
    (tmp_path / "a.csv").write_text(DATA[1].read_text().replace("39.1", "39.2"))
    assert "has changed since the run began" in netcli(*command, status=2).stderr
    shutil.copy(DATA[1], tmp_path / "a.csv")
    netcli(*command)
    assert [row["epoch"] for row in epochs(tmp_path / "run")] == [epoch + 1]


def test_an_older_run_keeps_its_encoders_under_newer_defaults(tmp_path):
    netcli(*make_run_folder(2, tmp_path), "--set", "train.steps=24")
    old, new = (Checkpoint.read(x) for x in (ROWS.with_suffix(".npz"), tmp_path / "run/last.npz"))
    assert (new.version, new.preprocessor) == (CHECKPOINT.version, old.preprocessor)
    assert "size" in new.preprocessor.columns_of("x")  # which a new run leaves out, as a copy


@pytest.mark.parametrize("version", range(1, CHECKPOINT.version + 1))
def test_each_format_exports(version, tmp_path):
    data, (expected, _) = PREDICTIONS[version]
    netcli("export", path := FORMAT_1.with_name(f"format_{version}.npz"), "-o", tmp_path / "a.onnx")
    netcli("export", path, "-o", tmp_path / "a.py")
    written = subprocess.check_output([sys.executable, tmp_path / "a.py", data], text=True)
    for cell, wanted in zip(written.splitlines()[1].split(","), expected, strict=True):
        assert (
            cell == wanted
            if isinstance(wanted, str)
            else float(cell) == pytest.approx(wanted, rel=1e-4)
        )


def test_older_spellings_are_converted_as_a_checkpoint_is_read(tmp_path):
    with np.load(FORMAT_1.with_name("format_3.npz")) as file:
        stored = dict(file)
    meta = json.loads(str(stored["meta"]))
    meta["spec"]["train"] |= {"metrics": ["top_k", "top_2_accuracy"], "monitor": "label.top_k"}
    (date,) = (x for x in meta["encoders"]["inputs"]["x"]["columns"] if x["kind"] == "date")
    date["format"] = "%F %T.%f %%f"
    np.savez(tmp_path / "old.npz", **stored | {"meta": json.dumps(meta)})
    saved = Checkpoint.read(tmp_path / "old.npz")
    settings = saved.config.spec.train
    assert (settings.metrics, settings.monitor) == (("top_5", "top_2"), "label.top_5")
    formats = [x.format for x in saved.preprocessor.inputs["x"].encoders if x.kind == "date"]
    assert formats == ["%F %T.%N %%f"]


@pytest.mark.parametrize("name", ["table", "lone", "series"])
def test_a_held_out_file_is_known_by_its_digest_in_format_3(name):
    """The digests are those that the release of format 3 stored for these sections."""
    keys, digest = HELD_OUT_DIGESTS[name]
    data = DataSpec.model_validate({"train": ROWS, "validation": ROWS} | keys)
    dataset = load_dataset(data, seed=0)
    assert is_same_split(digest, dataset.validation, dataset.preprocessor)
    assert not is_same_split(digest[::-1], dataset.validation, dataset.preprocessor)


def test_a_format_2_run_can_be_extended(tmp_path):
    assert netcli_json(*make_run_folder(2, tmp_path), "--set", "train.steps=24")["steps"] == 24
    assert [row["epoch"] for row in epochs(tmp_path / "run")] == [11, 12]


def test_a_format_7_run_can_be_extended_without_its_published_model(tmp_path):
    netcli(*make_run_folder(7, tmp_path), "--set", "train.steps=24")
    assert Checkpoint.read(tmp_path / "run/last.npz").step == 24


def test_format_4_is_calibrated_only_once_it_is_resumed_with_the_new_default(tmp_path):
    command = make_run_folder(4, tmp_path)
    shutil.copy(ROWS.with_name("format_4.csv"), tmp_path)
    released = (best := tmp_path / "run/best.npz").read_bytes()
    netcli(*command)
    assert best.read_bytes() == released
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("  calibrate: false\n", ""))
    assert "Calibrated" in netcli(*command).stderr
    assert [*Checkpoint.read(best).calibration] == [
        "calibration/label/scale",
        "calibration/label/bias",
    ]


@pytest.mark.parametrize("version", [5, 6])
def test_a_recent_run_can_be_extended(version, tmp_path):
    netcli(*make_run_folder(version, tmp_path), "--set", "train.epochs=4")
    assert [row["epoch"] for row in epochs(tmp_path / "run")] == [4]


def test_format_3_resumes_mid_epoch(tmp_path):
    command = make_run_folder(3, tmp_path)
    (tmp_path / "run/best.npz").rename(tmp_path / "run/last.npz")
    netcli(*command)
    losses = [row["train_loss"] for row in epochs(tmp_path / "run")]
    assert losses == pytest.approx([1.9707197, 1.3890291, 1.1839436, 1.0548494], rel=1e-4)


def test_a_new_checkpoint_has_the_documented_layout(tmp_path):
    netcli("train", ROOT / "configs/penguins.yaml", "--set", "train.steps=3", "--out", tmp_path)
    with np.load(tmp_path / "last.npz", allow_pickle=False) as checkpoint:
        added = {"split/trained", "split/validated", "split/held_out"}
        added |= {"calibration/species/scale", "calibration/species/bias"}
        assert set(checkpoint) == {*arrays(), *added}
        assert checkpoint["weights/dense_1/weight"].shape == (15, 32)
        meta = json.loads(str(checkpoint["meta"]))
    assert meta.keys() == {"underway", "split", *json.loads(str(arrays()["meta"]))}
    assert (meta["format_version"], meta["step"]) == (7, 3)
    assert meta["classes"] == ["Adelie", "Chinstrap", "Gentoo"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: changed_meta(format_version=99), "upgrade netcli"),
        (lambda: changed_meta(encoders={}), "damaged at meta.encoders"),
        (lambda: {"meta": None}, "not a netcli checkpoint"),
        (lambda: {"meta": np.array([{}], object)}, "other than plain arrays"),
        (lambda: {"weights/head_1/bias": np.full(3, np.nan, "float32")}, "is not finite"),
        (lambda: {"weights/head_1/bias": None}, "lacks weights/head_1/bias"),
        (lambda: {"weights/head_1/bias": np.zeros(2, "float32")}, "of shape (3,)"),
    ],
)
def test_a_damaged_checkpoint_is_refused(change, words, tmp_path):
    kept = {name: array for name, array in (arrays() | change()).items() if array is not None}
    np.savez(tmp_path / "bad.npz", **kept)
    assert words in netcli("eval", tmp_path / "bad.npz", *DATA, status=2).stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [(FORMAT_1.read_bytes()[:3000], "cut short"), (b"a,b\n", "not an npz"), (None, "cannot read")],
    ids=["cut", "foreign", "absent"],
)
def test_a_file_that_is_not_a_checkpoint_is_refused(content, words, tmp_path):
    if content:
        (tmp_path / "best.npz").write_bytes(content)
    assert words in netcli("eval", tmp_path, status=2).stderr
