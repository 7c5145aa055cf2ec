"""An exported script reads whatever training reads, and predicts what `netcli predict` does."""

import gzip
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
from PIL import Image

from tests.export.support import REFERENCE, train, write_table
from tests.export.test_command import assert_script_predicts, script
from tests.support import netcli

ROWS = 48
CELLS = {
    "quarter": ["Q1 1950", "Q3 1960", "Q4 1975"],
    "zoned": ["2024-01-31T18:30:00+01:00", "2024-06-01T02:00:00Z", "2023-11-05T12:00:00-05:00"],
    "spaced": ["1 000", "2 500", "12", "999"],
    "swiss": ["1'000.50", "2'250.75", "3.5"],
    "minus": ["\N{MINUS SIGN}0.5", "0.25", "NA", "1", "2"],
    "percent": ["55%", "7.5%", "100%"],
    "owed": ["(1200.50)", "$7", "$ -", "3.25-"],
    "took": ["1:30:00", "0:05:00", "26:00:00", ""],
    "town": ["Zürich", "São Paulo", "Besançon", "Málaga", "?"],
    "flag": ["yes", "no", "no"],
    "y": ["größer", "kleiner"],
}


def columns(rows=ROWS):
    return {name: np.resize(cells, rows).tolist() for name, cells in CELLS.items()}


def export(data, model=("head",)):
    train({"data": data, "model": list(model)})
    netcli("export", "run", "-o", "model.py")


def assert_predicts_with_libraries(data):
    found = subprocess.run(
        [sys.executable, "model.py", data], capture_output=True, check=True
    ).stdout
    expected = netcli("predict", "run", data, *REFERENCE).stdout.encode()
    pl.testing.assert_frame_equal(pl.read_csv(found), pl.read_csv(expected), abs_tol=1e-4)


def test_a_table_as_people_save_it_needs_only_numpy():
    export({"train": write_table("rows.csv", columns()), "target": "y"})
    text = Path("rows.csv").read_text("utf-8")
    variants = {
        "title.csv": f"Report\n\n{text}".encode("utf-8-sig"),
        "wide.txt": text.replace(",", "\t").encode("utf-16"),
        "western.csv": text.replace("\N{MINUS SIGN}", "-").replace(",", ";").encode("cp1252"),
        "packed.csv.gz": gzip.compress(text.encode()),
        "rows.json": pl.DataFrame(columns()).write_json().encode(),
        "packed.csv.xz": lzma.compress(text.encode()),
        "sheet.csv": f"{text.replace('town', 'TOWN')}\nSource: made up\n".encode(),
        "rows.jsonl": pl.DataFrame(columns()).write_ndjson().encode(),
    }
    for name, content in variants.items():
        Path(name).write_bytes(content)
    write_table("long.csv", columns(12_000))  # beyond the first block, netcli itself uses Polars
    for name in ("rows.csv", "long.csv", *variants):
        assert_script_predicts(name)


def test_the_training_code_page_and_options_are_used():
    towns = ["Москва", "Казань", "Новосибирск", "Екатеринбург"]
    rows = "".join(f"{town} {row % 2}\n" for row, town in enumerate(towns * 9 + towns[1:]))
    Path("rows.csv").write_text(f"town y\n{rows}", "cp1251")
    export({"train": {"path": "rows.csv", "separator": " ", "encoding": "cp1251"}, "target": "y"})
    Path("new.csv").write_text(f"town\n{towns[1]}\n", "cp1251")
    assert not assert_script_predicts("new.csv")
    assert len(script("rows.csv", "separator= ", "header=true").stdout.splitlines()) == 40
    for option in ("colour=red", "separator=ab", "header=maybe", "encoding=none", "skip=x"):
        assert f"cannot use the option `{option}`" in script("rows.csv", option, status=2).stderr


def test_typed_formats_need_their_libraries():
    export({"train": write_table("rows.csv", columns()), "target": "y"})
    frame = pl.DataFrame(columns())
    frame.write_parquet("rows.parquet")
    pd.DataFrame(columns()).to_excel("rows.xlsx", index=False)
    assert_predicts_with_libraries("rows.parquet")
    assert_predicts_with_libraries("rows.xlsx")
    assert "pip install polars" in script("rows.parquet", status=2).stderr


def test_series_are_forecast():
    days = np.arange("2024-01-01", "2024-02-20", dtype="M8[D]")
    sales = np.random.default_rng(0).normal(size=2 * len(days)).round(2).astype(object)
    sales[[7, 48, 49, 98, 99]] = ""
    rows = {"shop": np.repeat(["a", "b"], len(days)), "day": np.tile(days, 2), "y": sales}
    write_table("rows.csv", rows | {"open": np.resize(["yes", "no", "yes"], len(sales))})
    window = {"length": 3, "horizon": [1, 2], "time": "day", "series": "shop", "known": "open"}
    export(
        {"train": "rows.csv", "target": "y", "window": window, "validation": 0}, ["flatten", "head"]
    )
    assert_script_predicts("rows.csv")


def test_images_arrays_and_texts():
    random = np.random.default_rng(0)
    for number in range(12):
        (folder := Path("images", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(6, 8, 3), dtype=np.uint8)).save(
            folder / f"{number}.png"
        )
    export({"train": "images"}, ["flatten", "head"])
    assert_predicts_with_libraries("images")
    assert "pip install pillow" in script("images", status=2).stderr

    Path("run").rename("images_run")
    np.savez("rows.npz", x=random.normal(size=(30, 4)), y=random.normal(size=30))
    export({"train": "rows.npz"})
    assert_script_predicts("rows.npz")

    Path("run").rename("arrays_run")
    Path("text.txt").write_text("the cat sat on the mat. " * 20)
    export({"train": "text.txt", "context": 6}, [{"embedding": 4}, "head"])
    for prompt in ("the", "on the mat. the c"):
        Path("prompt.txt").write_text(prompt)
        assert_script_predicts("prompt.txt")
