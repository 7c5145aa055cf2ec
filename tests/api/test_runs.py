"""`netcli.train` and `netcli.load`, compared with the commands."""

import datetime
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import netcli
from netcli.backends.reference import backend as reference_backend
from netcli.training.trainer import Trainer
from tests import support
from tests.support import ROOT, config_file, in_new_process, needs_links, netcli_json, saved_arrays

PENGUINS = ROOT / "data/penguins.csv"
QUICKLY = {"device": "reference"}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(**data):
    model = [{"dense": {"units": 3, "bias": False}, "as": "code"}, "head"]
    return {"data": data, "model": model, "train": {"steps": 3}}


def trained(rows, **data):
    return netcli.train(config(**data), rows, **QUICKLY)


def assert_same_run(found, expected):
    np.testing.assert_equal(saved_arrays(found.checkpoint), saved_arrays(expected.checkpoint))
    np.testing.assert_equal(found.metrics, expected.metrics)
    with np.load(found.checkpoint) as one, np.load(expected.checkpoint) as other:
        metas = [json.loads(str(each["meta"])) for each in (one, other)]
    for meta in metas:
        (meta["encoders"]["layout"] or {}).pop("encoding", None)  # which only a file has
    for key in ("encoders", "data_fingerprint"):
        assert metas[0][key] == metas[1][key]


def awkward(rows=40):
    random = np.random.default_rng(0)

    def drawn(*choices):
        return [choices[at] for at in random.integers(len(choices), size=rows)]

    days = pd.date_range("2024-01-01", periods=rows, freq="37h")
    columns = {
        "id": [f"{number:03}" for number in range(rows)],
        "real": drawn(0.1, 1e-9, 2.0, np.nan),
        "single": random.random(rows, np.float32),
        "sparse": pd.arrays.SparseArray(drawn(0.5, 3.0, np.nan)),
        "count": pd.array(drawn(1, 2**53, pd.NA), "Int64"),
        "word": pd.Series(drawn("a", " b", "é", None, np.nan, pd.NA), dtype=object),
        "text": pd.array(drawn("x", "y", None), "string"),
        "kind": pd.Categorical(drawn("007", "x", None), ["unseen", "x", "007"]),
        "grade": pd.Categorical(drawn(1, 2, None)),
        "mixed": pd.Series(drawn(1, 2.5, Decimal("3.25")), dtype=object),
        "flag": pd.array(drawn(True, False, None), "boolean"),
        "moment": days.as_unit("s").where(np.arange(rows) != 3),
        "day": days.normalize(),
        "zoned": days.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
        "date": days.date,
        7: random.integers(100, size=rows),
        "label": drawn(True, False),
    }
    return pd.DataFrame(columns).set_axis(random.permutation(rows) + 100)


def test_train_does_what_the_command_does():
    file = ROOT / "configs/penguins.yaml"
    command = netcli_json("train", file, "--set", "train.steps=5", "--device", "reference")
    model = netcli.train(file, pd.read_csv(PENGUINS), overrides={"train.steps": 5}, **QUICKLY)
    assert (model.run, model.checkpoint) == (Path("runs/penguins-2"), model.run / "best.npz")
    assert (model.metrics, model.baseline) == (command["metrics"], command["baseline"])
    for name in ("best.npz", "last.npz"):
        expected = saved_arrays(Path(command["run"], name))
        np.testing.assert_equal(saved_arrays(model.run / name), expected)
    assert support.epochs(model.run) == support.epochs(command["run"])
    assert "came from Python" in support.netcli("eval", model.run, status=2).stderr
    support.netcli("predict", model.run, PENGUINS, "-o", "p.csv", "--device", "reference")
    found = netcli.load(model.run).predict(PENGUINS, **QUICKLY).to_pandas()
    pd.testing.assert_frame_equal(found, pd.read_csv("p.csv"), check_dtype=False)


def test_a_pandas_frame_matches_its_file():
    frame, data = awkward(), {"target": "label", "id": "id", "positive": True}
    frame.to_csv("rows.csv", index=False)
    model, before = trained(frame, **data), frame.copy()
    assert_same_run(model, trained("rows.csv", **data))
    expected = model.predict("rows.csv", **QUICKLY)
    np.testing.assert_equal(model.predict(frame, **QUICKLY), expected)
    assert (expected["id"][7], expected["prediction"].dtype) == ("007", bool)
    for row in (3, 7):
        one = frame.iloc[[row], ::-1].drop(columns="label")
        found = model.predict(one, **QUICKLY)
        assert list(found) == list(expected)
        for name, x in expected.items():  # one row has a program of its own, which rounds otherwise
            wanted = pytest.approx(x[row], rel=1e-6) if x.dtype.kind == "f" else x[row]
            assert found[name].item() == wanted
        assert found.to_pandas().index.equals(one.index)
    np.testing.assert_equal(model.predict(frame.set_index("id"), **QUICKLY), expected)
    pd.testing.assert_frame_equal(frame, before)


def test_a_polars_frame_matches_its_file():
    awkward().to_csv("rows.csv", index=False)
    frame = pl.read_csv("rows.csv", schema_overrides={"id": pl.String}, try_parse_dates=True)
    frame = frame.cast({"kind": pl.Categorical})
    frame.write_parquet("rows.parquet")
    model = trained(frame, target="label", id="id")
    assert_same_run(model, trained("rows.parquet", target="label", id="id"))
    expected = model.predict("rows.parquet", **QUICKLY).to_polars()
    assert model.predict(frame.lazy(), **QUICKLY).to_polars().equals(expected)


def test_numbered_columns_match_a_file_with_no_header():
    frame = pd.read_csv(ROOT / "data/digits.csv", header=None, nrows=60)
    frame.to_csv("rows.csv", header=False, index=False)
    model, from_file = trained(frame, target=-1), trained("rows.csv", target=-1)
    # The calibration is named after the target, which each source numbers in its own way.
    np.testing.assert_equal(*([*saved_arrays(x.checkpoint).values()] for x in (model, from_file)))
    expected = from_file.predict("rows.csv", **QUICKLY)
    assert expected["prediction"].dtype == np.int64
    for rows in (frame, frame.drop(columns=64), frame.to_numpy()[:, :64]):
        np.testing.assert_equal(from_file.predict(rows, **QUICKLY), expected)
        np.testing.assert_equal(model.predict(rows, **QUICKLY), expected)


def test_arrays_match_their_files():
    random = np.random.default_rng(0)
    x, y = random.random((30, 4)), random.choice(["cat", "dog"], 30)
    np.savez("rows.npz", x=x, y=y)
    np.save("x.npy", x)
    expected, before = trained("rows.npz", test="rows.npz"), x.copy()
    for rows in (
        (np.asfortranarray(x), pd.Series(y)),
        {"x": x, "y": y},
        {"inputs": x, "targets": y},
    ):
        assert_same_run(trained(rows, test=rows), expected)
    for rows in (x, x.tolist(), {"x": x}, {"inputs": Path("x.npy")}):
        np.testing.assert_equal(
            expected.predict(rows, **QUICKLY), expected.predict("x.npy", **QUICKLY)
        )
    np.testing.assert_equal(x, before)
    renamed = trained({"inputs": x, "targets": y, "labels": {"cat": "lion"}})
    assert "probability_lion" in renamed.predict(x, **QUICKLY)


def test_a_frames_images_are_found_from_the_working_folder():
    paths = sorted((ROOT / "data/eurosat/train").glob("*/*_1.jpg"))[:4]
    names = [Path(shutil.copy(path, ".")) for path in paths]
    frame = pd.DataFrame({"photo": names, "kind": list("abab")})
    data = {"target": "kind", "shape": [4, 4], "validation": 0}
    model = netcli.train(config(**data) | {"model": ["flatten", "head"]}, frame, **QUICKLY)
    assert model.predict(frame, **QUICKLY)["photo"].tolist() == [path.name for path in paths]


def test_pixel_arrays_match_their_image_files():
    pixels = np.random.default_rng(0).integers(256, size=(4, 9, 7, 3), dtype=np.uint8)
    for number, image in enumerate(pixels):
        (folder := Path("images", "ab"[number // 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    settings = config(shape=[4, 4], validation=0) | {"model": ["flatten", "head"]}
    model = netcli.train(settings, "images", **QUICKLY)
    expected = model.predict("images", **QUICKLY)
    del expected["path"]
    np.testing.assert_equal(model.predict(pixels, **QUICKLY), expected)
    for wrong in (pixels / 255, pixels[0], pixels.transpose(0, 3, 1, 2)):
        with pytest.raises(netcli.InputError, match="uint8 pixels of shape"):
            model.predict(wrong, **QUICKLY)


def test_the_options_of_predict():
    model, frame = trained(PENGUINS, target="sex", missing="NA"), pd.read_csv(PENGUINS)
    codes = model.predict(frame, outputs="code", **QUICKLY)
    assert codes["code"].shape == (344, 3)
    for rows in (frame.to_numpy(), frame.to_dict("list")):
        np.testing.assert_equal(model.predict(rows, outputs=["code"], **QUICKLY), codes)
    assert list(codes.to_pandas()) == codes.to_polars().columns == ["code_0", "code_1", "code_2"]
    low, high = (set(model.predict(frame, threshold=x, **QUICKLY)["prediction"]) for x in (0, 1))
    assert (low, high) == ({"female"}, {"male"})
    days = pd.date_range("2024-01-01", periods=40, name="day")
    series = pd.DataFrame({"sales": np.sin(np.arange(40))}, days)
    data = {"target": "sales", "window": {"length": 3, "time": "day"}}
    forecaster = netcli.train(config(**data) | {"model": ["flatten", "head"]}, series, **QUICKLY)
    assert forecaster.predict(series, **QUICKLY).to_pandas()["time"].tolist() == ["2024-02-10"]
    assert len(forecaster.predict(series, history=True, **QUICKLY).to_pandas()) == 38


def test_each_batch_size_is_compiled_once(monkeypatch):
    model, compiled = trained(PENGUINS, target="sex"), []
    kind = type(reference_backend.create(None))
    compile = kind.compile
    monkeypatch.setattr(kind, "compile", lambda *given: compiled.append(1) or compile(*given))
    for rows in (1, 250, 2, 240, 1):
        model.predict(pd.read_csv(PENGUINS, nrows=rows), **QUICKLY)
    assert compiled == [1, 1]


def test_threads_may_train_and_predict_at_once():
    x = np.random.default_rng(0).random((32, 2))
    settings = {"data": {"validation": 0}, "train": {"steps": 20, "optimizer": "sgd"}}
    with ThreadPoolExecutor(3) as pool:
        model, other = pool.map(lambda _: netcli.train(settings, (x, x.sum(1))), range(2))
        found = list(pool.map(lambda row: model.predict(row[None])["prediction"], x))
    assert model.run != other.run
    np.testing.assert_allclose(
        np.concatenate(found), other.predict(x, **QUICKLY)["prediction"], 1e-4
    )


def test_an_interrupted_run_resumes_with_the_same_frame(monkeypatch):
    frame, run = pd.read_csv(PENGUINS), Trainer.run
    settings = config(target="sex") | {"train": {"epochs": 2}}

    def stopping(trainer, steps):
        if trainer.steps_done:
            raise KeyboardInterrupt
        return run(trainer, steps)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run", stopping)
        netcli.train(settings, frame, **QUICKLY)
    with pytest.raises(netcli.InputError, match="has changed since the run began"):
        netcli.train(settings, frame[1:], resume=True, **QUICKLY)
    resumed = netcli.train(settings, frame, resume=True, **QUICKLY)
    assert resumed.run == Path("runs/run")
    assert_same_run(resumed, netcli.train(settings, frame, **QUICKLY))


def test_scoring_a_run_whose_rows_were_in_memory_asks_for_them():
    run = trained(pd.read_csv(PENGUINS), target="sex").run
    printed = support.netcli("eval", run, status=2).stderr
    assert "never in a file" in printed
    assert "help: name the rows to score with `--data`" in printed


def test_an_override_reaches_a_source_in_memory():
    frame = pd.read_csv(PENGUINS)[::2]
    changes = {"data.train.labels": {"Adelie": "A"}, "data.test.path": PENGUINS}
    settings = config(target="species", test=frame.drop(columns="species"))
    model = netcli.train(settings, frame, overrides=changes, **QUICKLY)
    assert "probability_A" in model.predict(frame, **QUICKLY)
    assert netcli_json("eval", model.run, "--device", "reference")["rows"] == 172  # the new ones


def test_a_dict_config_matches_its_yaml():
    text = f"data: {{train: {PENGUINS}, target: sex}}\n"
    text += "blocks: {b: [dense: {units: 2, bias: false}]}\n"
    file = config_file(text + "model: [b, head]\ntrain: {steps: 2, optimizer: {sgd: 1e-5}}")
    settings = {
        "data": {"train": PENGUINS, "target": "sex"},
        "blocks": {"b": [{"dense": {"units": np.int64(2), "bias": False}}]},
        "model": ("b", "head"),
        "train": {"steps": 2, "optimizer": {"sgd": 1e-5}},
    }
    runs = [netcli.train(each, **QUICKLY).run for each in (file, settings)]
    assert len({(run / "config.yaml").read_text() for run in runs}) == 1


def test_warnings_point_at_the_caller(capsys):
    with pytest.warns(UserWarning, match="left out 11 rows") as in_training:
        model = trained(PENGUINS, target="sex", missing="NA")
    with pytest.warns(UserWarning, match="Atlantis") as in_predicting:
        model.predict(pd.read_csv(PENGUINS).assign(island="Atlantis"), **QUICKLY)
    assert {each.filename for each in (*in_training, *in_predicting)} == {__file__}
    assert capsys.readouterr() == ("", "")


def test_invalid_input_raises_input_error():
    frame = pd.read_csv(PENGUINS)
    model, x = trained(frame, target="sex"), np.ones((4, 2))
    wild = {"train.optimizer": {"sgd": 1e30}}
    mistakes = {
        "config.data.targte: data has no key.*\nhelp: did you mean": lambda: trained(x, targte=1),
        "a path or a dict": lambda: netcli.train(3),
        "config.model.0: expected text": lambda: netcli.train({"model": [object()]}),
        "a data frame cannot be one part of a source": lambda: trained((frame, frame["sex"])),
        "a tuple is": lambda: trained((x, x, x)),
        "all in files or all in memory": lambda: trained({"inputs": x, "targets": "y.npy"}),
        "3 rows of inputs|4 rows of inputs": lambda: trained((x, x[:3])),
        "reads a text file": lambda: trained(x, context=2),
        "diverged": lambda: netcli.train(config(target=2), frame, overrides=wild, **QUICKLY),
        "already holds": lambda: netcli.train(config(), frame, out=model.run),
        "cannot read|does not exist": lambda: netcli.load("absent"),
        "lacks `island`": lambda: model.predict(frame.drop(columns="island")),
        "no rows": lambda: model.predict(frame[:0]),
        "hold lists": lambda: model.predict(frame.assign(island=[[1]] * len(frame))),
        "at positions": lambda: model.predict(pd.concat([frame, frame], axis=1)),
        "<data>:3: ": lambda: model.predict(frame[:3].assign(body_mass_g=[1, 2, "heavy"])),
        "have different shapes": lambda: model.predict([[1], [1, 2]]),
        "records and dates": lambda: model.predict(frame.to_dict("records")),
        "masked": lambda: model.predict(np.ma.masked_equal(x, 1)),
        "must be a path": lambda: model.predict(None),
        "from 0 to 1": lambda: model.predict(frame, threshold=np.nan),
        "above 0": lambda: model.predict(frame, threads=0),
        "the device is cpu, .* or reference": lambda: model.predict(frame, device="gpu"),
    }
    for expected, mistake in mistakes.items():
        with pytest.raises(netcli.InputError, match=re.compile(expected, re.DOTALL)):
            mistake()


@needs_links
def test_the_guide(capsys):
    Path("data").symlink_to(PENGUINS.parent)
    (example,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["predictions"]["prediction"].tolist() == ["Adelie"] * 5
    assert "probability_Gentoo" in capsys.readouterr().out


def test_importing_is_instant():
    heavy = "{'numpy', 'polars', 'pandas', 'pydantic', 'numba'} & set(sys.modules)"
    code = f"import sys, netcli; print({heavy}, 'train' in dir(netcli))"
    assert in_new_process("-c", code) == "set() True\n"


def test_errors_name_arguments_and_not_options():
    frame = pd.read_csv(PENGUINS)
    model = trained(frame, target="species")
    mistakes = {
        "`resume=True`.* `out`": lambda: netcli.train(config(), frame, out=model.run),
        "`history` is for": lambda: model.predict(frame, history=True),
        "`threshold` moves": lambda: model.predict(frame, threshold=0.3),
        "`outputs`: nothing is named": lambda: model.predict(frame, outputs="absent"),
        'overrides={"train.optimizer': lambda: netcli.train(
            {**config(), "train": {"lr": 1}}, frame
        ),
        "read --out.npz": lambda: netcli.load("--out.npz"),
    }
    for expected, mistake in mistakes.items():
        with pytest.raises(netcli.InputError, match=expected):
            mistake()
