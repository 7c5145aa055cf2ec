"""Headers of several rows, and names that differ only in their spelling."""

import pandas as pd
import pytest

from netcli.readers.names import match_names, numbered_repeats
from tests.data.support import decisions, load, read_cells, write

BODY = "u,1,2.5,p\nv,3,4.5,q\nu,5,6.5,p\nv,7,8.5,q\n"
JOINED = ["kind", "size / w", "size / h", "y"]


@pytest.mark.parametrize("title", ["", "Report,,,\n", "Report,,,\n\n"])
@pytest.mark.parametrize("target", ["y", -1])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("kind,size,,y\n,w,h,", JOINED),
        ("kind,size,size,y\nkind,w,h,y", JOINED),
        (",size,size,\nkind,w,h,y", JOINED),
        (",size,,out\nkind,w,h,y", [*JOINED[:3], "out / y"]),
        ("kind,size,,y\n,2023,2024,", ["kind", "size / 2023", "size / 2024", "y"]),
        ("kind,w,h,y\n,cm,cm,", ["kind", "w / cm", "h / cm", "y"]),
        ("kind,w,h,y\n-,(cm),[%],-", ["kind", "w / cm", "h / %", "y"]),
        ("kind,size,,y\n,w,h,\n,cm,m,", ["kind", "size / w / cm", "size / h / m", "y"]),
        ("kind,w,h,y\n,-,-,", ["kind", "w", "h", "y"]),
        ("A,B,C,D\nkind,w,h,y", ["A / kind", "B / w", "C / h", "D / y"]),
    ],
)
def test_the_rows_of_a_header_are_joined(header, names, title, target):
    cells = read_cells(path := write(f"{title}{header}\n{BODY}"), target=target)
    assert (list(cells), cells[names[1]]) == (names, ["1", "3", "5", "7"])
    assert any("rows as the header" in line for line in decisions(load(path, target=target)))


@pytest.mark.parametrize(("index", "name"), [(False, None), (True, None), (True, "row")])
def test_a_pandas_multi_index_is_read_from_its_csv(index, name):
    columns = pd.MultiIndex.from_tuples([("size", "w"), ("size", "h"), ("y", "")])
    frame = pd.DataFrame([[1, 2, "p"], [3, 4, "q"], [5, 6, "p"]], columns=columns)
    frame.rename_axis(name).to_csv("a.csv", index=index)
    cells = read_cells("a.csv", target="y")
    assert list(cells) == [name or "column 0"] * index + JOINED[1:]
    assert cells["y"] == ["p", "q", "p"]


@pytest.mark.parametrize(
    "first",
    ["u,unknown,unknown,p", "w,,,r", "w,oops,4,r", "w,NA,?,r", "w,oops,oops,r", "w,5%,$4,r"],
)
def test_an_odd_first_row_is_data(first):
    cells = read_cells(write(f"kind,w,h,y\n{first}\n{BODY}"), target="y")
    assert (list(cells), len(cells["y"])) == (["kind", "w", "h", "y"], 5)


@pytest.mark.parametrize(
    "title", [",Sales,,", "By,Jo,,", "Printed:,,Monday,", "Sales,,,2024-01-31"]
)
def test_a_title_names_no_columns(title):
    assert list(read_cells(write(f"{title}\nkind,w,h,y\n{BODY}"), target="y"))[1] == "w"


def test_the_option_sets_the_number_of_rows():
    path = write(f"kind,w,h,y\na,1,2,b\n{BODY}")
    assert list(read_cells({"path": path, "header": 2}, target="y"))[1] == "w / 1"
    path = write(f"kind,w,h,y\n,cm,cm,\n{BODY}")
    assert read_cells({"path": path, "header": True}, target="y")["w"][0] == "cm"


@pytest.mark.parametrize(
    "text",
    [
        "land,2023,2024\nA,1,2\nB,3,4\n",
        "a,b\n5%,$1\n6%,$2\n",
        "a,b,spam\n1,2,spam\n3,4,ham\n",
        "0,1,2,y\n5,6,7,0\n7,8,9,1\n",
    ],
)
def test_an_unusual_header_is_recognised(text):
    assert list(read_cells(write(text), target=-1)) == text.split()[0].split(",")


def test_a_config_may_spell_names_its_own_way():
    path = write("First Name,Unit Price,Y\n" + "Jo,1,1\nAl,2,2\n" * 3)
    keys = {"ignore": "first_name", "columns": {"unitprice": "category"}}
    fitted = load(path, target="y", task={"y": "regression"}, **keys).preprocessor
    assert (fitted.columns_of("x"), fitted.targets[0].kind) == (["Unit Price"], "number")


@pytest.mark.parametrize(
    ("wanted", "header", "found"),
    [
        (["a", "A"], ["A", "a"], {"a": 1, "A": 0}),
        (["a b", "A_B"], ["ab"], {}),
        (["ab"], ["a b", "a_b"], {}),
        (["1.5", "-1", "cost ($)"], ["15", "1", "cost (%)"], {}),
        (["size_w"], ["size / w"], {"size_w": 0}),
        (["size"], ["size / w", "size / h"], {}),
        (["mass / kg"], ["mass / lb"], {}),
    ],
)
def test_a_name_matches_one_column_or_none(wanted, header, found):
    assert match_names(wanted, header) == found


def test_numbered_names_are_distinct():
    assert numbered_repeats(["x", "x", "x.1", "x"]) == ("x", "x.2", "x.1", "x.3")


def test_a_word_above_codes_is_a_name():
    rows = "".join(f"AK-{i},R+{i}\n" for i in range(12))
    assert list(read_cells(write(f"district,lean\n{rows}"), target=-1)) == ["district", "lean"]
