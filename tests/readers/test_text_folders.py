"""Folders of text files by class."""

import codecs
import csv
import io
import json
import shutil
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pytest

import netcli as api
from netcli.backends import load_backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data.cache import cache_entry
from netcli.inference.options import PLAIN
from netcli.readers.text_folders import read_text_folder
from netcli.serving.service import Service
from tests.autoconfig.support import init, pictures, table
from tests.data.support import load, load_error, spec
from tests.support import config_file, in_new_process, netcli, netcli_json

REFERENCE = ("--device", "reference")
WORDS = {"pos": ["great", "lovely", "superb"], "neg": ["awful", "dull", "poor"]}
FILLER = ["the", "film", "plot", "was", "and", "cast", "very", "quite", "a", "story"]
CONFIG = "{data: {train: %s}, model: [head], train: {epochs: 15, optimizer: {adam: 0.1}}}"


def put(name, content="some words of text"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def reviews(folder="reviews", count=30, suffix=".txt", seed=0):
    random = np.random.default_rng(seed)
    for number in range(count):
        for label, words in WORDS.items():
            text = " ".join([*random.choice(FILLER, 6), *random.choice(words, 3)])
            put(f"{folder}/{label}/{number}{suffix}", f"{text}\n")
    return folder


def read(folder="all", encoding=None):
    found = read_text_folder(Path(folder), True, encoding, None)
    return dict(zip(*(x.texts() for x in found.columns[:2]), strict=True)), found


def predictions(data):
    return netcli_json("predict", "run", data, *REFERENCE)["predictions"]


def train(data="reviews", *options, status=0):
    config = config_file(CONFIG % data)
    return netcli("train", config, "--out", "run", *REFERENCE, *options, status=status)


@pytest.mark.parametrize("suffix", [".txt", ".TXT", ".md", ".eml", "", ".7c53336b37003a9286aba55d"])
def test_each_file_is_a_row(suffix):
    dataset = load(reviews(count=3, suffix=suffix))
    (encoder,) = dataset.preprocessor.inputs["x"].encoders
    assert (len(dataset.train), encoder.name, encoder.kind) == (6, "text", "text")
    assert dataset.preprocessor.targets[0].classes == ("neg", "pos")
    assert (dataset.preprocessor.ids, dataset.warnings) == (["path"], [])


def test_texts_that_look_like_numbers_or_dates_are_still_texts():
    for form in ("{}", "2020-01-{:02}", "word{}"):
        for number in range(1, 25):
            put(f"all/{number % 2}/{number}.txt", form.format(number))
        preprocessor = load("all").preprocessor
        assert preprocessor.inputs["x"].encoders[0].kind == "text"
        assert preprocessor.targets[0].classes == ("0", "1")


def test_files_are_decoded_however_they_were_saved():
    text = "Un café très réussi,\nà côté du théâtre."
    saved = {name: text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")}
    saved["big-endian"] = codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    saved["crlf"] = (text.replace("\n", "\r\n") + "\r\n").encode()
    saved["padded"] = text.encode() + b"\0"
    for name, content in saved.items():
        put(f"all/fr/{name}.txt", content)
    russian = ["Это очень хороший фильм, советую посмотреть всем", "Да", "Скучная и долгая история"]
    for number, line in enumerate(russian):
        put(f"all/ru/{number}.txt", line.encode("cp1251"))
    texts, found = read()
    assert list(texts.values()) == [text] * len(saved) + russian
    assert "3 files as cp1251" in found.decisions[0]


def test_an_email_is_its_subject_and_decoded_body():
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.com", "Café"
    message.set_content("Déjà vu", cte="base64")
    message.add_attachment(b"\0\1", "application", "octet-stream")
    put("all/ham/1.eml", message.as_bytes())
    put("all/spam/1.eml", "no headers at all")
    assert list(read()[0].values()) == ["Café\n\nDéjà vu", "no headers at all"]


def test_what_is_skipped_is_said():
    reviews("all", 6)
    for name in ("README.md", "pos/README", "pos/.hidden", "urls.txt", "unsup/1.txt", "neg/a.csv"):
        put(f"all/{name}")
    put("all/pos/a.pdf")
    put("all/neg/empty.txt", "")
    put("all/neg/blank.txt", " \r\n")
    put("all/neg/core", np.random.default_rng(0).bytes(2000))
    put("all/other/empty.txt", "")
    texts, found = read()
    assert len(texts) == 12
    assert [x.split(":")[0] for x in found.warnings] == [
        "skipped 1 document in other formats",
        "skipped 3 empty files",
        "skipped 1 binary file",
        "skipped 1 class folder with no texts",
    ]
    said = " ".join(found.decisions)
    assert all(f"`{x}`" in said for x in ("README.md", "pos/README", "unsup", "urls.txt"))


def test_folders_that_are_not_by_class_are_explained():
    reviews()
    assert "no folders of texts" in load_error("reviews/pos").message
    assert "no folders of texts" in netcli("init", "reviews/pos", status=2).stderr
    assert "--horizon does not apply" in netcli("init", "reviews", "--horizon", 1, status=2).stderr
    assert "has no column `label`" in load_error("reviews", target="label").message


def test_captions_beside_images_leave_a_folder_one_of_images():
    for path in pictures("all"):
        put(path.with_suffix(".txt"))
    assert load("all").preprocessor.image_inputs == ["x"]


def test_a_changed_file_gives_a_folder_another_cache_entry():
    before = cache_entry(data := spec(reviews()))
    assert cache_entry(data) == before
    next(Path("reviews").rglob("*.txt")).write_text("changed")
    assert cache_entry(data) != before


def test_init_finds_the_splits():
    reviews("imdb/train")
    reviews("imdb/test", 10, seed=1)
    for name in ("README", "imdb.vocab", "imdbEr.txt", "train/urls_pos.txt", "train/unsup/1.txt"):
        put(f"imdb/{name}")
    report, data = init("imdb")
    assert (report["kind"], report["rows"]["test"], data.test) == ("table", 20, None)
    assert report["roles"] == {"text": "input", "class": "target"}


def test_a_run_reads_folders_files_and_tables():
    reviews("all/train")
    reviews("all/test", 5, seed=1)
    train("all")
    for data in ([], ["--data", "all"], ["--data", "all/test"]):
        scores = netcli_json("eval", "run", *data, *REFERENCE)
        assert (scores["rows"], scores["metrics"]["accuracy"]) == (10, 1)
    whole = predictions("all/test")
    assert [x["path"].partition("/")[0] for x in whole] == [x["prediction"] for x in whole]
    first = whole[0] | {"path": "0.txt"}
    assert predictions("all/test/neg")[0] == pytest.approx(first)
    assert predictions("all/test/neg/0.txt") == [pytest.approx(first)]
    text = Path("all/test/neg/0.txt").read_text().strip()
    for name in ("new.csv", "new.txt"):
        rows = predictions(table({"text": [text, "great"]}, name))
        assert [x["prediction"] for x in rows] == ["neg", "pos"]
        assert rows[0]["probability_pos"] == pytest.approx(first["probability_pos"])
    assert api.load("run").predict("all/test/pos", device="reference")["path"][0] == "0.txt"
    service = Service(TrainedModel.read(Path("run")), load_backend("reference", 1))
    reply = json.loads(service.answer(json.dumps({"instances": [text]}).encode(), PLAIN))
    assert reply["predictions"][0]["prediction"] == "neg"
    netcli("report", "run", "-o", "report.html", *REFERENCE)
    netcli("export", "run", "-o", "model.py")
    rows = csv.DictReader(io.StringIO(in_new_process("model.py", "all/test")))
    assert [(x["path"], x["prediction"]) for x in rows] == [
        (x["path"], x["prediction"]) for x in whole
    ]
    pictures("photos")
    assert "has no texts" in netcli("predict", "run", "photos", *REFERENCE, status=2).stderr


def test_a_model_of_a_table_reads_a_folder_if_its_only_input_is_a_text():
    paths = sorted(Path(reviews()).rglob("*.txt"))
    columns = {"body": [x.read_text().strip() for x in paths], "y": [x.parent.name for x in paths]}
    train(f"{table(columns)}, target: y")
    assert predictions("reviews/pos")[0]["prediction"] == "pos"
    assert netcli_json("eval", "run", "--data", "reviews", *REFERENCE)["metrics"]["accuracy"] == 1
    shutil.rmtree("run")
    train(f"{table(columns | {'stars': np.arange(60) % 7})}, target: y")
    assert "texts alone" in netcli("predict", "run", "reviews", *REFERENCE, status=2).stderr


def test_resuming_notices_a_changed_text():
    train(reviews())
    train("reviews", "--resume", "--set", "train.epochs=16")
    put("reviews/pos/3.txt")
    assert "changed" in train("reviews", "--resume", "--set", "train.epochs=17", status=2).stderr
