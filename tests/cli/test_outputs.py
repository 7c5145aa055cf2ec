"""`-o` never overwrites an input, a checkpoint or a user's file, under any name."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli import InputError, save_graph
from netcli.backends.reference.backend import ReferenceBackend
from tests.reliability.support import files_of
from tests.support import ROOT, config_file, needs_links, netcli, posix_only

REFERENCE = "--device", "reference"
TABLE = """
data: {train: train.csv, test: test.csv, target: y}
model: [{dense: 2, as: code}, head]
train: {epochs: 1}
"""
IMAGES = """
data: {train: pictures, validation: 0}
model: [flatten, {dense: 2, as: code}, dense: 4, sigmoid]
loss: mean(_)
generate: {code: "random_normal([batch, 2])"}
train: {steps: 1}
"""
TEXT = "{data: {train: book.txt, context: 2}, model: [embedding: 2, head], train: {steps: 1}}"
PREDICT = "predict", "run", "new.csv", *REFERENCE
COMMANDS = {
    ".csv": PREDICT,
    ".py": ("export", "run", "--force"),
    ".html": ("report", "run", "--no-timing", *REFERENCE),
}


def train(text, out="run"):
    netcli("train", config_file(text), "--out", out, *REFERENCE)


@pytest.fixture
def table():
    for name, first in [("train.csv", 0), ("test.csv", 40), ("new.csv", 80)]:
        rows = "".join(f"{x},{'pq'[x % 2]}\n" for x in range(first, first + 40))
        Path(name).write_text("a,y\n" + rows)
    Path("script.py").write_text("print('mine')\n")
    train(TABLE)


def assert_refused(*command, because=""):
    before = files_of(".")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(ReferenceBackend, "compile")  # no work is done first
        error = netcli(*command, status=2).stderr
    assert "would overwrite" in error and because in error, error
    assert files_of(".") == before


@pytest.mark.parametrize("link", [pytest.param(os.symlink, marks=needs_links), os.link])
@pytest.mark.parametrize("suffix", COMMANDS)
def test_inputs_and_checkpoints_are_not_overwritten_through_links(table, suffix, link):
    shutil.copytree("run", "other")
    files = ["train.csv", "test.csv", "config.yaml", "run/config.yaml", "run/metrics.csv"]
    for number, file in enumerate([*files, "run/best.npz", "run/last.npz", "other/best.npz"]):
        link(file, name := f"link{number}{suffix}")
        assert_refused(*COMMANDS[suffix], "-o", name)


@pytest.mark.parametrize(
    ("out", "because"),
    [
        ("run/../train.csv", "an input"),
        ("new.csv", "an input"),
        ("run/last.npz", "a checkpoint"),
        ("config.yaml", "earlier predictions"),
        ("script.py", "earlier predictions"),
    ],
)
def test_predict_refuses_to_overwrite_other_files(table, out, because):
    assert_refused(*PREDICT, "-o", out, because=because)


@pytest.mark.parametrize(
    "text",
    ["y,x\n1,2\n", "import my_prediction\nrun()\n", "age,probability_of_rain\n1,0.2\n", "1,2\n"],
)
def test_a_table_that_only_looks_like_predictions_is_kept(table, text):
    Path("mine.csv").write_text(text)
    assert_refused(*PREDICT, "-o", "mine.csv")


def test_the_temporary_file_does_not_overwrite_a_user_file(table):
    shutil.copy("new.csv", "out.csv.partial")
    netcli("predict", "run", "out.csv.partial", *REFERENCE, "-o", "out.csv")
    assert Path("out.csv.partial").read_bytes() == Path("new.csv").read_bytes()


@posix_only
def test_a_private_file_stays_private(table):
    Path("out.csv").touch(0o600)
    netcli(*PREDICT, "-o", "out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_the_data_is_safe_after_it_has_moved(table):
    Path("train.csv").rename("moved.csv")
    assert_refused(*PREDICT, "-o", "moved.csv")


@pytest.mark.parametrize("length", [None, 100])
def test_a_checkpoint_is_recognised_by_its_content(table, length):
    Path("kept.onnx").write_bytes(Path("run/best.npz").read_bytes()[:length])
    assert_refused("export", "run", "--force", "-o", "kept.onnx", because="a checkpoint")
    assert_refused("init", "train.csv", "--force", "-o", "kept.onnx", because="a checkpoint")
    with pytest.raises(InputError, match="a checkpoint"):
        save_graph("kept.onnx", abs, np.ones(2))


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_checkpoint_is_recognised_by_its_content(table, version):
    shutil.copy(ROOT / f"tests/training/format_{version}.npz", "old.npz")
    assert_refused(*PREDICT, "-o", "old.npz", because="a checkpoint")


@pytest.mark.parametrize("out", ["predictions.csv", "predictions.npz", "answers"])
def test_predictions_replace_earlier_ones(table, out):
    Path(out).touch()
    written = []
    for flags in ([], ["--output", "code"], []):
        netcli(*PREDICT, *flags, "-o", out)
        written.append(Path(out).read_bytes())
    assert written[0] == written[2] != written[1]


@pytest.mark.parametrize("targets", ["[y, a]", "[a, y]", "a"])
def test_regression_and_multi_target_predictions_replace_earlier_ones(table, targets):
    for name in ("train.csv", "new.csv"):
        Path(name).write_text(
            "b,a,y\n" + "".join(f"{x},{x / 3},{'pq'[x % 2]}\n" for x in range(40))
        )
    train(f"data: {{train: train.csv, target: {targets}}}\ntrain: {{epochs: 1}}", "other")
    for _ in range(2):
        netcli("predict", "other", "new.csv", *REFERENCE, "-o", "predictions.csv")


def test_predictions_that_are_being_read_are_kept(table):
    netcli(*PREDICT, "-o", "predictions.csv")
    assert_refused("predict", "run", "predictions.csv", "-o", "predictions.csv", because="an input")


@pytest.mark.parametrize("out", ["model.py", "model.onnx", "model.safetensors"])
def test_export_replaces_only_an_export_unless_forced(table, out):
    Path(out).write_text("mine\n")
    assert_refused("export", "run", "-o", out, because="--force")
    netcli("export", "run", "-o", out, "--force")
    assert "Wrote" in netcli("export", "run", "-o", out).stderr


@pytest.mark.parametrize("line", [20, 10**6])
def test_an_edited_exported_script_is_not_overwritten(table, line):
    netcli("export", "run", "-o", "model.py")
    lines = Path("model.py").read_bytes().splitlines(True)
    Path("model.py").write_bytes(b"".join([*lines[:line], b"print('mine')\n", *lines[line:]]))
    assert_refused("export", "run", "-o", "model.py")


def test_force_never_overwrites_a_plugin_or_its_imports(table):
    Path("plugin.py").write_text("import beside_the_plugin\n")
    Path("beside_the_plugin.py").write_text("")
    for out in ("beside_the_plugin.py", "plugin.py"):
        error = netcli("export", "run", "--plugin", "plugin.py", "--force", "-o", out, status=2)
        assert "an input" in error.stderr
    Path("other.py").write_text("from netcli.extend import layer\n")
    assert_refused("export", "run", "--force", "-o", "other.py", because="a plugin")


def test_force_never_overwrites_the_initial_weights(table):
    netcli("export", "run", "-o", "first.safetensors")
    train(TABLE.replace("epochs: 1", "epochs: 1, init_from: first.safetensors"), "tuned")
    assert_refused("export", "tuned", "--force", "-o", "first.safetensors", because="an input")
    shutil.copytree(".", "copy")
    assert_refused("export", "copy/tuned", "-o", "copy/first.safetensors", because="an input")


def test_a_report_replaces_only_a_report(table):
    Path("index.html").write_text("<title>mine</title>")
    assert_refused(*COMMANDS[".html"], "-o", "index.html")
    for _ in range(2):
        netcli(*COMMANDS[".html"])


def test_generated_images_replace_only_earlier_samples():
    Path("pictures").mkdir()
    for name in ("pictures/1.png", "pictures/2.png"):
        Image.new("L", (2, 2), 128).save(name)
    Image.new("L", (2, 2)).save("samples.png")
    train(IMAGES)
    command = "generate", "run", *REFERENCE
    assert_refused(*command, because="samples.png")
    assert_refused(*command, "-o", "pictures/1.png", because="an input")
    assert_refused(*command, "-o", "config.yaml")
    assert_refused("init", "pictures", "--force", "-o", "pictures/1.png", because="an input")
    Path("list.csv").write_text("file\npictures/1.png\npictures\\2.png\n")
    train(IMAGES.replace("train: pictures", "train: list.csv, columns: {file: image}"), "listed")
    assert_refused("generate", "listed", "-o", "pictures/2.png", because="an input")
    assert_refused("init", "list.csv", "--force", "-o", "pictures/1.png", because="an input")
    for out in ("grid.png", "grid.jpg", "grid.npy") * 2:
        netcli(*command, "-o", out)


def test_generated_text_replaces_only_other_text():
    Path("book.txt").write_text("abc" * 99)
    Path("script.py").write_text("print('mine')\n")
    train(TEXT)
    command = "generate", "run", "--length", 3, *REFERENCE
    for out in ("book.txt", "script.py", "config.yaml"):
        assert_refused(*command, "-o", out)
    for _ in range(2):
        netcli(*command, "-o", "story.txt")
    shutil.copytree(".", "copy")
    assert_refused("generate", "copy/run", "-o", "copy/book.txt", because="an input")


def test_a_resumed_run_keeps_a_config_that_the_user_wrote_in_its_folder(table):
    path = Path("run/config.yaml")
    more = "train", path, "--resume", *REFERENCE, "--set"
    netcli(*more, "train.epochs=2")
    assert "epochs: 2" in path.read_text()
    path.write_text(edited := "# a note\n" + path.read_text())
    netcli(*more, "train.epochs=3")
    assert path.read_text() == edited


def test_a_sweep_keeps_its_own_config(table):
    config_file(TABLE + "sweep: {train.batch_size: [4, 8]}", "best.yaml")
    assert_refused("sweep", "best.yaml", "--out", ".")
