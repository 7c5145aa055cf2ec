"""A folder or a glob of files as one table."""

import gzip
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from netcli.errors import InputError
from netcli.readers.column import NumberCells
from netcli.readers.formats import open_table
from netcli.readers.table import TableOptions, concatenate
from netcli.readers.table_folders import table_files
from tests.data.support import assert_same_rows, decisions, load, load_error, read_cells


def write(files):
    for name, content in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def names(path):
    return [file.as_posix() for file in table_files(Path(path))]


def read(path):
    opened = open_table(Path(path), TableOptions())
    return concatenate(opened.read(range(opened.width), ()))


def sales(count):
    random = np.random.default_rng(0)
    size = random.normal(size=count).round(5)
    return pl.DataFrame(
        {
            "size": size,
            "count": random.integers(0, 2000, count),
            "zip": random.choice(["01234", "20095", "80331"], count),
            "city": random.choice(["Oslo", "Bern", "Riga"], count),
            "sold": (size > 0).astype(int),
        }
    )


def test_files_come_in_natural_order_without_the_writers_own():
    data = ["p/a/part-1.csv", "p/Part-2.csv", "p/part-10.csv.gz"]
    others = ["_SUCCESS", "_metadata", "_common_metadata", ".a.csv.crc", "_temporary/a.csv"]
    write(dict.fromkeys([*data, *(f"p/{x}" for x in (*others, "README.md"))], ""))
    assert names("p") == names("p/*") == names("p/**") == names("p/**/*.csv*") == data
    assert names("p/*2.csv") == names("p/**.csv") == ["p/Part-2.csv"]
    assert names("p/Part-2.csv") == names("absent") == []


def test_a_name_that_exists_is_not_a_pattern():
    write({"a[1].csv": "x,y\n1,2\n", "a1.csv": "x,y\n3,4\n", "d[1]/b.csv": "", "d1/c.csv": ""})
    assert read_cells("a[1].csv") == {"x": ["1"], "y": ["2"]}
    assert names("d[1]/*.csv") == names("d[1]") == ["d[1]/b.csv"]
    assert names("d[0-9]/*.csv") == ["d1/c.csv"]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_link_that_leads_back_adds_no_rows():
    write({"p/a/1.csv": ""})
    Path("p/a/up").symlink_to(Path("p").absolute())
    assert names("p") == ["p/a/1.csv"]


def test_folders_of_images_or_texts_are_not_tables():
    write({f"t/{x}/{n}.txt": "some words" for x in "ab" for n in (1, 2)})
    write({"t/labels.csv": "x,y\n1,2\n", "i/labels.csv": "x,y\n1,2\n", "i/a/.keep": ""})
    Image.new("L", (4, 4)).save("i/a/1.png")
    assert names("t") == names("i") == []
    assert names("i/*.csv") == ["i/labels.csv"]


def test_untidy_parts_are_joined_by_name():
    write(
        {
            "p/0.csv": "x,Y\n",
            "p/1.csv": "x,Y\n1,a\n",
            "p/2.csv": "",
            "p/3.tsv": "y\tx\nb\t2\n",
            "p/4.csv.gz": gzip.compress(b"x,Y\n3,c\n"),
            "p/5.csv": "4,d\n",
            "p/6.csv": "x,Y\n",
        }
    )
    assert read_cells("p") == {"x": ["1", "2", "3", "4"], "Y": ["a", "b", "c", "d"]}


def test_headerless_files_may_end_in_an_empty_column():
    write({"p/1.csv": "1,2,\n3,4,\n", "p/2.csv": "5,6,7\n", "p/3.csv": "8,9,\n"})
    assert list(read_cells("p").values())[1:] == [["2", "4", "6", "9"], ["", "", "7", ""]]


def test_hive_partitions_are_columns():
    keys = ["year=2023/city=S%C3%A3o", "year=2024/city=__HIVE_DEFAULT_PARTITION__"]
    write({f"p/{x}/0.parquet": pl.DataFrame({"x": [at]}) for at, x in enumerate(keys)})
    expected = {"x": ["0", "1"], "year": ["2023", "2024"], "city": ["São", ""]}
    assert read_cells("p") == read_cells("p/year=202*") == expected
    write({"q/year=2023/0.parquet": pl.DataFrame({"year": [2023], "x": [1]})})
    assert read_cells("q") == {"year": ["2023"], "x": ["1"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2.csv", "x,y\n1,2\n", "unlike `1.csv`, this file lacks the column `z`"),
        ("2.csv", "x,y,z,w\n1,2,3,4\n", "unlike `1.csv`, this file has the column `w`"),
        ("2.csv", "1,2\n3,4\n", "this file has 2 columns, but `1.csv` has 3"),
        ("k=1/2.csv", "x,y,z\n1,2,3\n", "unlike `1.csv`, this file has the partition `k`"),
    ],
)
def test_a_file_with_other_columns_is_named(name, content, message):
    write({"p/1.csv": "x,y,z\n1,2,3\n", f"p/{name}": content})
    problem = load_error("p")
    assert (problem.message, Path(problem.place.file)) == (message, Path("p", name))


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        ("train.csv test.csv", "p", "different splits"),
        ("train.csv test.csv", "p/*.csv", "different splits"),
        ("train/1.csv test/1.csv", "p", "different splits"),
        ("split=train/1.csv split=val/1.csv", "p", "different splits"),
        ("houses.csv sample_submission.csv", "p", "different splits"),
        ("a.csv a.parquet", "p", "two formats"),
        ("a.csv _delta_log/0.json", "p", "Delta Lake"),
        ("a.csv", "p/*.tsv", "no table matches"),
        ("train-1.csv train-2.csv", "p", "no rows are in"),
    ],
)
def test_what_cannot_be_joined(files, source, cause):
    write({f"p/{name}": "x,y\n" for name in files.split()})
    with pytest.raises(InputError, match=cause):
        load(source)


@pytest.mark.parametrize("count", [300, 40_000])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_several_files_load_as_one_does(suffix, count):
    frame, cuts = sales(count), [0, 2, 100, count - 1, count]
    parts = {f"p/{x}.{suffix}": frame[x:y] for x, y in pairwise(cuts)}
    files = {f"all.{suffix}": frame, **parts}
    write({name: x.write_csv() if suffix == "csv" else x for name, x in files.items()})
    one, several = (load(x, target="sold", validation=0.2) for x in (f"all.{suffix}", "p"))
    assert (one.preprocessor, one.fingerprint) == (several.preprocessor, several.fingerprint)
    assert_same_rows(one.validation, several.validation)
    assert decisions(several)[-1].startswith("4 files as one table")


def test_small_and_empty_parts_leave_numbers_as_numbers():
    write(
        {
            "p/1.csv": "size,count,zip,city,sold\n,123,20095,,1\n",
            "p/2.csv": sales(40_000).with_columns(size=None).write_csv(),
            "p/3.csv": sales(40_000).write_csv(),
            "p/4.csv": "size,count,zip,city,sold\n1.234,NA,01234,,\n",
        }
    )
    table = read("p")
    assert [isinstance(x, NumberCells) for x in table.cells.values()] == [1, 1, 0, 0, 1]
    assert table.column(2, "", "").is_as_written
    assert (np.diff(table.lines) > 0).all()


def test_parquet_types_may_differ():
    columns = [[None, None], [1, 2], [0.5], pl.Series([None], dtype=pl.String)]
    write({f"p/{at}.parquet": pl.DataFrame({"x": x}) for at, x in enumerate(columns)})
    np.testing.assert_array_equal(read("p").cells[0].values, [np.nan, np.nan, 1, 2, 0.5, np.nan])


def test_messages_name_the_file_and_its_line():
    rows = "".join(f"{at},{at % 2},1\n" for at in range(30))
    write({"p/1.csv": f"x,y,w\n{rows}", "p/2.csv": "x,y,w\n1,,1\n2,1,-1\n", "p/3.csv": "3,0,-2\n"})
    assert "no target (line 2 of 2.csv)" in load("p", target="y").warnings[0]
    problem = load_error("p", target="y", weight="w")
    assert (Path(problem.place.file), problem.place.line) == (Path("p/2.csv"), 3)
    assert problem.message.endswith("and on line 1 of 3.csv")


def test_images_are_found_from_the_folder_above_the_pattern():
    write({f"p/{x}/list.csv": f"file,y\n{x}/1.png,{x}\n" for x in "ab"})
    for name in "ab":
        Image.new("L", (4, 4)).save(f"p/{name}/1.png")
    assert load("p/*/list.csv", target="y").preprocessor.image_inputs
