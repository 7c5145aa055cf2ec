import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, netcli, netcli_json

# Written by the release of that format. Never make these again: each must open for ever.
FORMAT_1 = Path(__file__).with_name("format_1.npz")
FORMAT_2 = Path(__file__).with_name("format_2.npz")
DATA = ["--data", ROOT / "data/penguins.csv"]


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


def test_format_2_opens_and_predicts_as_it_did():
    rows = netcli_json("predict", FORMAT_2, FORMAT_2.with_suffix(".csv"), "--device", "reference")
    found = [list(rows["predictions"][number].values()) for number in (0, 5)]
    assert [row[:2] for row in found] == [["000", "a"], ["005", "a"]]
    expected = [[0.8969243, 0.1030758, 104.07044], [0.6471919, 0.3528081, 125.22658]]
    np.testing.assert_allclose([row[2:] for row in found], expected, rtol=1e-5)


def test_a_new_checkpoint_has_the_documented_layout(tmp_path):
    netcli("train", ROOT / "configs/penguins.yaml", "--set", "train.steps=3", "--out", tmp_path)
    with np.load(tmp_path / "last.npz", allow_pickle=False) as checkpoint:
        assert set(checkpoint) == set(arrays())
        assert checkpoint["weights/dense_1/weight"].shape == (15, 32)
        meta = json.loads(str(checkpoint["meta"]))
    assert meta.keys() == {"underway", *json.loads(str(arrays()["meta"]))}
    assert (meta["format_version"], meta["step"]) == (3, 3)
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
def test_a_changed_checkpoint_is_refused(change, words, tmp_path):
    kept = {name: array for name, array in (arrays() | change()).items() if array is not None}
    np.savez(tmp_path / "bad.npz", **kept)
    assert words in netcli("eval", tmp_path / "bad.npz", *DATA, status=2).stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [(FORMAT_1.read_bytes()[:3000], "cut short"), (b"a,b\n", "not an npz"), (None, "cannot read")],
    ids=["cut", "foreign", "absent"],
)
def test_a_file_that_is_no_checkpoint(content, words, tmp_path):
    if content:
        (tmp_path / "best.npz").write_bytes(content)
    assert words in netcli("eval", tmp_path, status=2).stderr
