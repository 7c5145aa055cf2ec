"""`netcli init` on images, texts and arrays."""

from pathlib import Path

import numpy as np
import pytest

from tests.autoconfig.support import ROWS, init, noise, pictures, table, train
from tests.support import ROOT, netcli


@pytest.mark.parametrize("side", [2, 12, 100])
def test_a_folder_of_images(side):
    pictures("photos", side=side)
    report, data = init("photos")
    assert (report["kind"], report["rows"]["test"], bool(data.augment)) == ("images", 4, True)
    assert data.shape == ((64, 64) if side > 64 else None)
    assert "accuracy" in train()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["photos", "--target", "dark"], "does not apply"), (["photos/dark"], "no folders of images")],
)
def test_images_take_their_classes_from_folders(arguments, message):
    pictures("photos")
    assert message in netcli("init", *arguments, status=2).stderr
    assert not Path("config.yaml").exists()


def test_a_gpt_grows_with_its_text():
    play = (ROOT / "data/shakespeare.txt").read_text()
    Path("long.txt").write_text(play[:30_000])
    Path("short.md").write_text(play[:400])
    long, _ = init("long.txt", "-o", "long.yaml")
    short, _ = init("short.md", "--kind", "text")
    assert long["kind"] == short["kind"] == "text"
    assert long["parameters"] > short["parameters"]
    assert train()["loss"] < 5


def test_a_text_that_is_too_short():
    Path("note.txt").write_text("Back in five minutes.")
    assert "too few to learn from" in netcli("init", "note.txt", status=2).stderr


def test_a_target_makes_a_txt_file_a_table():
    file = table({"size": noise(0), "price": noise(1)}, "table.txt")
    assert init(file, "--target", "price")[0]["kind"] == "table"


@pytest.mark.parametrize(
    "source",
    [
        "matrix.npy",
        "plain.npz",
        "named.npz",
        "{inputs: pixels.npy, targets: classes.npy}",
        "{random: {rows: 50, shape: [3, 2], classes: 2}}",
    ],
)
def test_arrays(source):
    classes, matrix = np.arange(ROWS) % 2, noise(0, 3 * ROWS).reshape(ROWS, 3)
    np.save("matrix.npy", np.column_stack([matrix, classes]))
    np.savez("plain.npz", x=matrix, y=classes)
    np.savez("named.npz", left=matrix, right=matrix[:, :2], y=classes)
    np.save("pixels.npy", np.arange(ROWS * 16).astype(np.uint8).reshape(ROWS, 4, 4))
    np.save("classes.npy", classes)
    assert init(source)[0]["kind"] == "arrays"
    assert "accuracy" in train()
