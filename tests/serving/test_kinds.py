"""Each kind of data is answered as `predict` answers it."""

import base64
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import netcli
from netcli.backends import load_backend
from netcli.checkpoints.trained import TrainedModel
from netcli.inference.options import PLAIN, PredictOptions
from netcli.serving import instances
from netcli.serving.openapi import describe_api
from netcli.serving.service import Service
from tests.inference.support import REFERENCE, customers, fit, fit_series, series
from tests.serving.support import serving
from tests.support import ROOT, netcli_json

ON_REFERENCE = ["--device", "reference"]


def service_of(run):
    service = Service(TrainedModel.read(Path(run)), load_backend("reference"))
    json.dumps(describe_api("model", service))
    return service


def ask(service, rows, options=PLAIN):
    return json.loads(service.answer(json.dumps({"instances": rows}).encode(), options))[
        "predictions"
    ]


def predictions(run, data, *options, without=""):
    rows = netcli_json("predict", run, data, *options, *ON_REFERENCE)["predictions"]
    return [pytest.approx({k: x for k, x in row.items() if k != without}, abs=1e-4) for row in rows]


def train(data, model, source=None):
    return netcli.train(
        {"data": data, "model": model, "train": {"steps": 2}}, source, **REFERENCE
    ).run


def encoded(path):
    return {"b64": base64.b64encode(Path(path).read_bytes()).decode()}


@pytest.fixture
def images():
    random, paths = (
        np.random.default_rng(0),
        [Path(f"pets/{'ab'[x % 2]}/{x}.png") for x in range(24)],
    )
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(9, 7, 3), dtype=np.uint8)).save(path)
    return paths


def test_images_come_as_content_and_never_by_name(images):
    run = train({"train": "pets", "shape": [6, 6]}, ["flatten", "head"])
    (wanted,) = predictions(run, images[0], without="path")
    with serving(run, *ON_REFERENCE) as server:
        content = encoded(images[0])
        url = f"data:image/png;base64,{content['b64']}"
        assert server.post([content, {"image": content}, {"path": content}, url]) == [wanted] * 4
        for name in (str(images[0]), str(images[0].resolve()), "pets", None):
            error = server.post([content, {"path": name}], status=400)
            assert error.startswith("row 2 (instances[1]): the image in `path` is ")
        cut = base64.b64encode(images[0].read_bytes()[:80]).decode()
        assert "row 1 (instances[0]): the image in `path` is cut short" in server.post(
            [cut], status=400
        )


def test_a_table_with_images(images, monkeypatch):
    frame = customers(24).select("a", "value", photo=pl.Series(map(str, images)))
    frame.write_csv("rows.csv")
    data = {"train": "rows.csv", "target": "value", "inputs": {"photo": {"columns": ["photo"]}}}
    model = [{"flatten": {}, "from": "photo"}, {"concat": {"axis": -1}, "from": ["_", "x"]}, "head"]
    service = service_of(run := train(data, model))
    rows = [row | {"photo": encoded(row["photo"])} for row in frame.to_dicts()]
    wanted = predictions(run, "rows.csv", "--explain", without="photo")
    assert ask(service, rows, PredictOptions(explain=True)) == wanted
    monkeypatch.setattr(instances, "MAX_PIXELS", 100)
    with pytest.raises(instances.TooLargeError, match="100 pixels"):
        ask(service, rows)


def test_a_series_with_rows_of_the_future():
    run, rows = fit_series(series()).run, series(30, seed=1).to_dicts()
    for row in rows[-3:]:
        del row["sales"]
    Path("rows.json").write_text(json.dumps(rows))
    with serving(run) as server:
        wanted = predictions(run, "rows.json", "--interval", 0.8)
        assert server.post(rows, "interval=0.8") == wanted and len(wanted) == 2
        assert [x["time"] for x in server.post(rows[-5:])] == ["27", "29"]
        assert "it lacks `sales`" in server.post(rows[-3:], status=400)
        assert "row 27 (instances[26]): a forecast needs `sale`" in server.post(
            rows[:-1], status=400
        )


def test_texts_and_dates():
    frame = customers(120).with_columns(
        note=pl.format("plan {} is {} number {}", "plan", "left", pl.int_range(pl.len())),
        day=np.datetime64("2024-01-01") + np.arange(120) * 7 % 50,
    )
    frame.write_csv("rows.csv")
    run = fit(frame, "band", features=["note", "day"], train={"steps": 5}).run
    rows = frame.with_columns(pl.col("day").cast(str)).to_dicts()
    assert ask(service_of(run), rows) == predictions(run, "rows.csv")


def test_a_table_with_no_header():
    customers(60).select("a", "plan", "value", "b").write_csv("rows.csv", include_header=False)
    service = service_of(run := train({"train": "rows.csv", "target": 2}, ["head"]))
    rows = customers(60).select("a", "plan", "b").rows()
    named = [dict(zip(["column 0", "column 1", "column 3"], row, strict=True)) for row in rows]
    assert ask(service, rows) == ask(service, named) == predictions(run, "rows.csv")


def test_arrays():
    x = np.random.default_rng(0).integers(256, size=(30, 4, 5), dtype=np.uint8)
    service = service_of(run := train({}, ["flatten", "head"], (x, np.arange(30) % 2)))
    np.save("x.npy", x)
    assert (
        ask(service, x.tolist())
        == ask(service, [{"x": x} for x in x.tolist()])
        == predictions(run, "x.npy")
    )
    for row, cause in (([1, 2], "20 numbers"), ([[1], [2, 3]], "finite"), ([None] * 20, "finite")):
        with pytest.raises(netcli.InputError, match=f":2: `x` must .*{cause}"):
            ask(service, [x[0].tolist(), row])


def test_a_language_model():
    Path("text.txt").write_text((ROOT / "data/shakespeare.txt").read_text()[:5000])
    service = service_of(
        run := train({"train": "text.txt", "context": 8}, [{"embedding": 4}, "head"])
    )
    Path("prompt.txt").write_text(prompt := "First Citizen: we")
    assert ask(service, [{"text": prompt}, prompt]) == predictions(run, "prompt.txt") * 2
    for text, cause in (("", "not empty"), ("é", "never saw the character")):
        with pytest.raises(netcli.InputError, match=f":2: .*{cause}"):
            ask(service, [prompt, text])


@pytest.mark.parametrize("name", ["format_2", "format_3", "format_5"])
def test_an_older_checkpoint(name):
    run, rows = (ROOT / "tests/training" / x for x in (f"{name}.npz", "format_2.csv"))
    service, records = service_of(run), pl.read_csv(rows, infer_schema=False).to_dicts()
    assert ask(service, records) == predictions(run, rows)
    with pytest.raises(netcli.InputError, match="an earlier netcli"):
        ask(service, records, PredictOptions(explain=True))
