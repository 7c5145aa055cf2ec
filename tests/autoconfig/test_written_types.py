"""`netcli init` keeps what a column's cells mean."""

import numpy as np

from tests.autoconfig.support import ROWS, init, noise, table
from tests.support import netcli


def cycled(*values):
    return np.resize(values, ROWS).tolist()


def test_booleans_and_codes_get_their_types():
    columns = {
        "flag": cycled("True", "False"),
        "id": cycled("007", "07", "7"),
        "zip": cycled(*(f"0{1000 + i}" for i in range(30))),
        "month": cycled(*(f"{i:02}" for i in range(1, 13))),
        "serial": [f"{i * 3:05}" for i in range(ROWS)],
        "y": noise(0),
    }
    report, data = init(table(columns))
    types = [column["type"] for column in report["columns"]]
    assert types == ["boolean", "category", "category", "number", "id", "number"]
    assert (data.id, data.ignore) == (("serial",), ())


def test_a_missing_marker_among_numbers_deletes_no_word():
    columns = {
        "size": ["NA", "None", *noise(0)[2:]],
        "region": cycled("EU", "NA", "SA", "EU"),
        "y": cycled("None", "Mild", "Severe"),
    }
    for target in ("y", "region"):
        report, data = init(table(columns), "--target", target, "--force")
        assert (data.missing, sum(report["rows"].values())) == (None, ROWS)


def test_an_inferred_marker_is_noted_and_is_never_a_class():
    file = table({"job": cycled("?", "cook", "vet"), "y": noise(0)})
    assert "`?` is read as a missing value" in netcli("init", file).stdout
    assert init(file, "--target", "job", "--force")[1].missing is None
